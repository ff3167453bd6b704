"""Symbolic numbers and fake tensors, and the IR's expressions.

An expression crosses as a tree of tuples: a plain number, `(function, *operands)`, or
`("Symbol", name, type, hint, lower, upper, positive, nonnegative, size_like)`.
No text is ever parsed.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

import sympy
import torch

from fxir import _native, _torch_private
from fxir._error import Error
from fxir._native import NumberType

Tree = Any

RELATIONS = {
    sympy.Eq: "Eq",
    sympy.Ne: "Ne",
    sympy.Lt: "Lt",
    sympy.Le: "Le",
    sympy.Gt: "Gt",
    sympy.Ge: "Ge",
}
# sympy's own arithmetic puts these in their canonical form, and that is how they were saved.
CANONICAL = {
    **{kind.__name__: kind for kind in (sympy.Add, sympy.Mul, sympy.Rational, sympy.Piecewise)},
    **{kind.__name__: kind for kind in (sympy.And, sympy.Or, sympy.Not)},
    "ExprCondPair": sympy.functions.elementary.piecewise.ExprCondPair,
    "IntInfinity": lambda: _torch_private.int_infinity(),
    "NegativeIntInfinity": lambda: -_torch_private.int_infinity(),
}
# These are rebuilt as they stand, without simplifying them again.
VERBATIM = {
    **{kind.__name__: kind for kind in (sympy.Pow, sympy.Abs, sympy.floor, sympy.ceiling)},
    **{name: kind for kind, name in RELATIONS.items()},
    **_torch_private.sympy_functions(),
}
PYTHON_TYPES = {NumberType.INT: int, NumberType.FLOAT: float, NumberType.BOOL: bool}
LARGEST_EXPONENT = 1024


def encode_number(number: torch.SymInt | torch.SymFloat | torch.SymBool) -> _native.Arg:
    python_type, expr, shape_env = _torch_private.number_parts(number)
    kind = next(kind for kind, python in PYTHON_TYPES.items() if python is python_type)
    return _native.Arg.symbolic(kind, to_tree(expr, shape_env))


def to_tree(expr: Any, shape_env: Any = None) -> Tree:
    if isinstance(expr, sympy.Symbol):
        hint, lower, upper, size_like = _torch_private.symbol_facts(shape_env, expr)
        kind = NumberType.INT if expr.is_integer else NumberType.FLOAT
        signs = bool(expr.is_positive), bool(expr.is_nonnegative)
        return "Symbol", expr.name, kind, *map(_finite, (hint, lower, upper)), *signs, size_like
    if isinstance(expr, sympy.logic.boolalg.BooleanAtom):
        return bool(expr)
    if isinstance(expr, sympy.Integer):
        return int(expr)
    if isinstance(expr, sympy.Rational):
        return "Rational", expr.p, expr.q
    if isinstance(expr, sympy.Float) or expr in (sympy.oo, -sympy.oo, sympy.nan):
        return float(expr)
    function = RELATIONS.get(type(expr), type(expr).__name__)
    return function, *(to_tree(operand, shape_env) for operand in expr.args)


def _finite(number: Any) -> int | float | None:
    if isinstance(number, sympy.Integer):
        return int(number)
    is_real = isinstance(number, sympy.Float | sympy.Rational) and math.isfinite(number)
    return float(number) if is_real else None


def bounds_of(value_range: Any) -> tuple[int | float | None, int | float | None]:
    """The lower and upper bound. None for one that is infinite."""
    lower, upper = _torch_private.range_bounds(value_range) or (None, None)
    return _finite(lower), _finite(upper)


class Pattern:
    """Makes fake tensors of one type. Working out symbolic sizes is slow, so that is done once."""

    def __init__(self, mode: Any, meta: torch.Tensor, device: torch.device, requires_grad: bool):
        self._meta, self._make = meta, _torch_private.FakeMaker(mode, device)
        self._requires_grad = requires_grad
        self._layout = meta.shape, meta.stride(), meta.storage_offset()

    def __call__(self, base: Any = None) -> torch.Tensor:
        """On the storage of the fake tensor `base`, or else on a new one."""
        if _torch_private.is_fake(base) and base.dtype == self._meta.dtype:
            meta = _torch_private.meta_view(base, *self._layout)
        else:
            with _torch_private.real_tensors():
                meta = _torch_private.with_new_storage(self._meta)
        fake = self._make(meta)
        return fake.requires_grad_() if self._requires_grad else fake


class FakeContext:
    """One fake mode and shape environment, in which values are rebuilt."""

    def __init__(self, fake_mode: Any = None):
        self.mode = fake_mode or _torch_private.new_fake_mode()
        self._env = _torch_private.shape_env_of(self.mode)
        self._symbols = _torch_private.symbols_of(self._env)
        self._exprs: dict[str, Any] = {}
        self._patterns: dict[str, Pattern] = {}
        self._declared: dict[Tree, sympy.Symbol] = {}
        self._inherited = set(self._symbols)  # Their ranges may have narrowed since they were read.

    def agrees_with(self, symbol: Tree) -> bool:
        """Whether the symbol's name is free here, or stands for this very symbol."""
        _, name, _, hint, *_ = symbol
        if name in self._inherited:
            return bool(to_tree(self._symbols[name], self._env)[3] == hint)
        return name not in self._symbols or self._declared.get(symbol) is self._symbols[name]

    def expr(self, tree: Tree) -> Any:
        if isinstance(tree, bool):
            return sympy.true if tree else sympy.false
        if not isinstance(tree, tuple):
            return sympy.Integer(tree) if isinstance(tree, int) else sympy.Float(tree)
        function, *operands = tree
        if function == "Symbol":
            return self._symbol(tree)
        return self.apply(function, [self.expr(operand) for operand in operands])

    def known_symbol(self, name: str) -> Any:
        return self._symbols.get(name)

    def apply(self, function: str, exprs: list[Any]) -> Any:
        if function in CANONICAL:
            return CANONICAL[function](*exprs)
        if function not in VERBATIM:
            raise Error(f"this torch has no symbolic function '{function}'", "unsupported")
        if "Pow" in function and exprs[-1].is_Number and abs(exprs[-1]) > LARGEST_EXPONENT:
            raise Error(f"the exponent {exprs[-1]} is too large for a size", "limit_exceeded")
        return VERBATIM[function](*exprs, evaluate=False)

    def number(self, kind: NumberType, tree: Tree) -> Any:
        key = repr(tree)  # Unlike the tree, it tells 1 from 1.0.
        if key not in self._exprs:
            self._exprs[key] = self.expr(tree), _native.evaluate(tree)
        expr, hint = self._exprs[key]
        python_type = PYTHON_TYPES[kind]
        hint = None if hint is None else python_type(hint)
        return _torch_private.symbolic_number(expr, self._env, python_type, hint)

    def pattern(self, *description: Any) -> Pattern:
        key = repr(description)
        if key not in self._patterns:
            self._patterns[key] = self._new_pattern(*description)
        return self._patterns[key]

    def _new_pattern(
        self,
        dtype: str,
        sizes: tuple[Tree, ...],
        strides: tuple[Tree, ...] | None,
        offset: Tree,
        device: str,
        requires_grad: bool,
    ) -> Pattern:
        trees = (offset, *sizes, *(strides or ()))
        start, *numbers = (n if type(n) is int else self.number(NumberType.INT, n) for n in trees)
        shape, steps = numbers[: len(sizes)], numbers[len(sizes) :]

        options: dict[str, Any] = {"dtype": getattr(torch, dtype), "device": "meta"}
        with _torch_private.real_tensors(), _torch_private.without_guards(self._env):
            if strides is None:
                meta = torch.empty(shape, **options)
            elif offset == 0:
                meta = torch.empty_strided(shape, steps, **options)
            else:
                reach = sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
                whole = torch.empty(torch.sym_max(start + 1 + reach, start), **options)
                meta = whole.as_strided(shape, steps, start)
        return Pattern(self.mode, meta, torch.device(device), requires_grad)

    def _symbol(self, tree: Tree) -> sympy.Symbol:
        if tree in self._declared:
            return self._declared[tree]
        _, name, kind, hint, lower, upper, positive, nonnegative, size_like = tree
        if not self.agrees_with(tree):  # Two graphs were merged, and both had this name.
            names = (f"{name.rstrip('0123456789')}{number}" for number in itertools.count(1000))
            name = next(free for free in names if free not in self._symbols)
        if name not in self._symbols:
            symbol = make_symbol(name, kind == NumberType.INT, positive, nonnegative, hint)
            _torch_private.declare_symbol(self._env, symbol, hint, lower, upper, size_like)
            self._symbols[name] = symbol
        self._declared[tree] = self._symbols[name]
        return self._symbols[name]


class FakeContexts:
    """Chooses the FakeContext of each graph of a module, when its first value is rebuilt.

    A graph that still holds fake tensors stays in their context. Any other shares that of the graph
    around it, as a branch or a partition must. But each export names its symbols anew, so a whole
    export with symbols gets a new context, and so does a graph whose names are taken there.
    """

    def __init__(self, root: _native.Module):
        self._root = root
        self._graphs = [root] if isinstance(root, _native.GraphModule) else []  # Outermost first.
        self._chosen: dict[int, FakeContext] = {}
        self._by_mode: dict[int, FakeContext] = {}
        self._outermost: FakeContext | None = None

    @contextlib.contextmanager
    def within(self, module: _native.Module) -> Iterator[None]:
        outer = self._graphs
        if isinstance(module, _native.GraphModule) and module is not self._root:
            self._graphs = [*outer, module]
        try:
            yield
        finally:
            self._graphs = outer

    def current(self) -> FakeContext:
        return self._context_of(self._graphs)

    def _context_of(self, graphs: list[_native.GraphModule]) -> FakeContext:
        if not graphs:
            if self._outermost is None:
                live = filter(None, (self._live_context(m) for _, m in self._root.modules()))
                self._outermost = next(live, None) or FakeContext()
            return self._outermost
        graph = graphs[-1]
        if graph.key not in self._chosen:
            self._chosen[graph.key] = self._live_context(graph) or self._shared_or_new(graphs)
        return self._chosen[graph.key]

    def _live_context(self, module: _native.Module) -> FakeContext | None:
        if not isinstance(module, _native.GraphModule):
            return None
        fake = module.find_value_origin(_torch_private.is_fake)
        if fake is None:
            return None
        mode = _torch_private.fake_mode_of(fake)
        if id(mode) not in self._by_mode:
            self._by_mode[id(mode)] = FakeContext(mode)
        return self._by_mode[id(mode)]

    def _shared_or_new(self, graphs: list[_native.GraphModule]) -> FakeContext:
        *outer, graph = graphs
        symbols, around = graph.symbols(), self._context_of(outer)
        is_export = bool(outer) and graph.find_attribute("range_constraints") is not None
        if symbols and (is_export or not all(map(around.agrees_with, symbols))):
            return FakeContext()
        return around


def make_symbol(
    name: str, integer: bool, positive: bool, nonnegative: bool, hint: Any = None
) -> sympy.Symbol:
    """With the very assumptions that torch gives it, or sympy would take it for another symbol."""
    facts = {"integer": integer, "real": not integer and hint is not None, "positive": positive}
    facts["nonnegative"] = nonnegative and not positive
    return sympy.Symbol(name, **{fact: True for fact, holds in facts.items() if holds})
