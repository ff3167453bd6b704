"""The value of a call that fxir has no rule for, from torch's fake implementation.

Each run has a shape environment of its own, so a user's learns nothing from it. An answer counts
only if it needed no guard. torch treats sizes of 0 and 1 apart, and would guard against them at
every turn; so symbols are first taken to be 2 or more, and the answer is then checked by a run for
each way in which some of them are less.
"""

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import sympy
import torch

from fxir import _native, _torch_private
from fxir._crossing.decode import Builder
from fxir._crossing.symbolic import FakeContext, Tree
from fxir._objects.arguments import leaves_of
from fxir._objects.resolve import Resolver

# Builds the call's positional and keyword arguments with the given builder.
Arguments = Callable[[Builder], tuple[tuple[Any, ...], dict[str, Any]]]

_MOST_RUNS = 81  # For one call.
_USUAL_SIZE = 2  # And up.


class _NoAnswer(Exception):
    pass


class _Run(Builder):
    """One call of the fake implementation. The symbols in `fixed` are plain numbers in it."""

    def __init__(self, fixed: dict[str, int]):
        super().__init__(_native.Module.create())
        self._context = FakeContext(_torch_private.new_strict_fake_mode())
        self._fixed = fixed
        self.small_values: dict[str, range] = {}  # That each symbol can take, below the usual.

    @property
    def fakes(self) -> FakeContext:
        return self._context

    def symbolic(self, kind: _native.NumberType, tree: Tree) -> Any:
        tree = self._narrowed(tree)
        return super().symbolic(kind, tree) if isinstance(tree, tuple) else tree

    def fake_tensor(self, *description: Any) -> torch.Tensor:
        dtype, sizes, strides, offset, device, _ = description
        sizes, strides = (each and tuple(map(self._narrowed, each)) for each in (sizes, strides))
        return super().fake_tensor(dtype, sizes, strides, self._narrowed(offset), device, False)

    def _narrowed(self, tree: Tree) -> Tree:
        if not isinstance(tree, tuple):
            return tree
        if tree[0] != "Symbol":
            tree = (tree[0], *map(self._narrowed, tree[1:]))
            is_plain = not any(isinstance(operand, tuple) for operand in tree[1:])
            number = _native.evaluate(tree) if is_plain and tree[0] != "Rational" else None
            return tree if number is None else number
        _, name, kind, hint, lower, upper, positive, nonnegative, _ = tree
        if name in self._fixed:
            return self._fixed[name]
        by_sign = 1 if positive else 0 if nonnegative else -math.inf
        is_integer = kind == _native.NumberType.INT
        lower = max(-math.inf if lower is None else lower, by_sign if is_integer else -math.inf)
        most = math.inf if upper is None else upper
        if is_integer and 0 <= lower < _USUAL_SIZE <= most:
            self.small_values[name] = range(int(lower), _USUAL_SIZE)
            lower, positive = _USUAL_SIZE, True
        # With a hint, torch answers each question about the symbol, and leaves a guard to show it.
        hint = min(max(hint or _USUAL_SIZE, lower), most)
        lower = None if lower == -math.inf else lower
        return "Symbol", name, kind, hint, lower, upper, positive, nonnegative, False

    def call(self, function: Any, arguments: Arguments, autocast: dict[str, str]) -> Any:
        dtypes = {device: getattr(torch, name) for device, name in autocast.items()}
        with _torch_private.apart_from_callers_modes(dtypes):
            args, kwargs = arguments(self)
            if not _torch_private.runs_only_on_fakes(function, leaves_of((args, kwargs))):
                raise _NoAnswer
            needed_guards = _torch_private.guard_watcher(self.fakes.mode)
            with self.fakes.mode:
                result = function(*args, **kwargs)
        if needed_guards():
            raise _NoAnswer
        return result


def fake_result(
    target: str, is_method: bool, arguments: Arguments, autocast: dict[str, str]
) -> Any:
    """`...` if there is no telling."""
    function = Resolver().find(f"torch.Tensor.{target}" if is_method else target)
    if not _torch_private.is_dispatched(function):
        return ...
    try:
        with warnings.catch_warnings(), _torch_private.quiet_fake_tensors():
            warnings.simplefilter("ignore")
            return _for_all_sizes(lambda run: run.call(function, arguments, autocast))
    except Exception:  # Anything can go wrong in a fake implementation, or there is none.
        return ...


def _for_all_sizes(call: Callable[[_Run], Any]) -> Any:
    usual = _Run({})
    result = call(usual)
    choices = [[None, *values] for values in usual.small_values.values()]
    if math.prod(map(len, choices)) > _MOST_RUNS:
        raise _NoAnswer
    for choice in itertools.islice(itertools.product(*choices), 1, None):
        pairs = zip(usual.small_values, choice, strict=True)
        fixed = {name: value for name, value in pairs if value is not None}
        if _described(call(_Run(fixed)), {}) != _described(result, fixed):
            raise _NoAnswer
    return result


def _described(result: Any, fixed: dict[str, int]) -> list[Any]:
    """The dtypes, sizes and numbers in a result, with each data-dependent symbol by its place."""
    own: dict[Any, Any] = {}

    def number(value: Any) -> Any:
        if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            return value
        _, expr, shape_env = _torch_private.number_parts(value)
        for symbol in sorted(expr.free_symbols, key=str):
            if _torch_private.symbol_facts(shape_env, symbol)[0] is None:
                own.setdefault(symbol, sympy.Symbol(f"#{len(own)}", integer=True))
        known = {s: sympy.Integer(fixed[s.name]) for s in expr.free_symbols if s.name in fixed}
        return sympy.expand(expr.xreplace(known | own))

    return [
        (leaf.dtype, *map(number, leaf.shape)) if isinstance(leaf, torch.Tensor) else number(leaf)
        for leaf in leaves_of(result)
    ]
