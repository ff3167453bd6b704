"""Runs a decomposition that is written in torch on stand-ins, whose calls become nodes."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

from fxir import _native
from fxir._error import Error
from fxir._objects.arguments import map_aggregate

_ATTRIBUTES = {"shape", "ndim", "dtype", "device", "layout", "T", "mT", "H", "mH", "real", "imag"}
_UNARY = "neg pos abs invert"
_COMPARISONS = "eq ne lt le gt ge getitem"
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


class Operand:
    """A tensor, or a number that differs from call to call."""

    def __init__(self, run: _native.RuleRun, arg: _native.Arg) -> None:
        self._run, self._arg = run, arg

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        leaves: list[Any] = []
        map_aggregate((args, kwargs), leaves.append)
        run = next(leaf._run for leaf in leaves if isinstance(leaf, Operand))
        return _emit(run, function, *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _ATTRIBUTES or name in ("is_cpu", "is_cuda", "requires_grad"):
            return _emit(self._run, getattr, self, name)
        return functools.partial(_emit, self._run, name, self)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unbind())

    def __len__(self) -> int:
        return operator.index(self.size(0))

    def _refuse(self) -> Any:
        raise Error("its decomposition depends on data or on a symbolic size", "unsupported")

    __bool__ = __index__ = __int__ = __float__ = _refuse
    __hash__ = object.__hash__


def _add_operator(word: str, is_reflected: bool = False) -> None:
    function = getattr(operator, f"__{word}__")

    def method(self: Operand, *others: Any) -> Any:
        return _emit(self._run, function, *((*others, self) if is_reflected else (self, *others)))

    setattr(Operand, f"__{'r' * is_reflected}{word}__", method)


for _word in f"{_UNARY} {_COMPARISONS} {_ARITHMETIC}".split():
    _add_operator(_word)
for _word in _ARITHMETIC.split():
    _add_operator(_word, is_reflected=True)


def _lowered(run: _native.RuleRun, value: Any) -> Any:
    def argument(leaf: Any) -> Any:
        if isinstance(leaf, Operand) and leaf._run is not run:
            raise Error("its decomposition uses a value of another call", "invalid_argument")
        return leaf._arg if isinstance(leaf, Operand) else leaf

    return map_aggregate(value, argument)


def _emit(run: _native.RuleRun, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    operand = functools.partial(Operand, run)
    return run.emit(target, _lowered(run, args), _lowered(run, kwargs), operand)


def traced_rule(function: Callable[..., Any]) -> Callable[[_native.RuleRun], Any]:
    """`function` gets the call's arguments in the signature's order, or by keyword if it asks."""
    try:
        parameters = inspect.signature(function).parameters.values()
        keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    except ValueError:  # One of torch's own functions.
        keywords = set()

    def rule(run: _native.RuleRun) -> Any:
        try:
            arguments = run.arguments(functools.partial(Operand, run))
            has_signature = all(name for name, _ in arguments)
            named = {n: x for n, x in arguments if (n in keywords if has_signature else n)}
            return _lowered(run, function(*(x for n, x in arguments if n not in named), **named))
        except Error as error:
            return error

    return rule
