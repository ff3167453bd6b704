"""Runs a decomposition that is written in torch on stand-ins, whose calls become nodes."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from fxir import _native, _torch_private
from fxir._error import Error
from fxir._objects.arguments import leaves_of, map_aggregate

_UNARY = "neg pos abs invert"
_COMPARISONS = "eq ne lt le gt ge"
_ITEMS = "getitem setitem"
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


class Operand:
    """A value that differs from call to call."""

    _run: _native.RuleRun
    _arg: _native.Arg

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(getattr(torch.Tensor, name)):
            return functools.partial(_emit, self._run, name, self)
        value = _emit(self._run, getattr, self, name)
        if type(value) is AnyOperand:  # It would get `x.grad_fn is None` wrong.
            raise Error(f"its decomposition reads `{name}`, which is not known", "unsupported")
        return value

    def __len__(self) -> int:
        return operator.index(self.size(0))

    def __iter__(self) -> Iterator[Any]:
        return (operator.getitem(self, index) for index in range(len(self)))

    def __reversed__(self) -> Any:
        return self.flip(0)

    def _refuse(self, *_: Any) -> Any:
        raise Error("its decomposition depends on data or on a symbolic size", "unsupported")

    __bool__ = __index__ = __int__ = __float__ = __round__ = _refuse
    __hash__ = object.__hash__


class AnyOperand(Operand):
    """torch takes it for any parameter, and hands the call over."""

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return _emit(_operands_in((args, kwargs))[0]._run, function, *args, **(kwargs or {}))


class SizeOperand(Operand, torch.SymInt):  # type: ignore[misc]
    """A symbolic integer. `_SizeWatcher` sees the calls that take one.

    With `__torch_function__`, torch would take the `n` of `torch.zeros(n, 2)` for the whole list.
    """

    __init__, __repr__ = object.__init__, object.__repr__  # type: ignore[assignment]
    node = property(Operand._refuse)  # What SymInt's other methods read.


class ConditionOperand(AnyOperand, torch.SymBool):  # type: ignore[misc]
    """A symbolic bool. A rule cannot branch on it, but it can have torch check it."""

    __init__, __repr__ = object.__init__, object.__repr__  # type: ignore[assignment]
    node = property(lambda self: _Condition(self))


class _Condition:
    """What torch asks about a SymBool."""

    def __init__(self, operand: Operand):
        self._operand = operand

    def expect_true(self, file: str, line: int) -> bool:
        message = "a check of a decomposition failed"
        _emit(self._operand._run, _torch_private.ASSERT_SCALAR, self._operand, message)
        return True

    __getattr__ = Operand._refuse


class _SizeWatcher(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if any(isinstance(each, SizeOperand) for each in _operands_in((args, kwargs))):
            return AnyOperand.__torch_function__(function, types, args, kwargs)
        return function(*args, **(kwargs or {}))


class TensorOperand(AnyOperand, torch.Tensor):
    """It derives from Tensor only so that `isinstance` and `torch.is_tensor` answer rightly."""

    __repr__, __format__ = object.__repr__, object.__format__  # type: ignore[assignment]

    def __getattribute__(self, name: str) -> Any:
        return super().__getattribute__(name) if name.startswith("_") else self.__getattr__(name)


def _add_operator(kind: type, word: str, is_reflected: bool = False) -> None:
    function = getattr(operator, f"__{word}__")

    def method(self: Operand, *others: Any) -> Any:
        return _emit(self._run, function, *((*others, self) if is_reflected else (self, *others)))

    setattr(kind, f"__{'r' * is_reflected}{word}__", method)


for _word in f"{_UNARY} {_COMPARISONS} {_ITEMS} {_ARITHMETIC}".split():
    _add_operator(Operand, _word)
for _word in _ARITHMETIC.split():
    _add_operator(Operand, _word, is_reflected=True)
    _add_operator(TensorOperand, f"i{_word}")  # `x += 1` writes, and views of `x` see that.


_SYMBOLIC = {_native.NumberType.INT: SizeOperand, _native.NumberType.BOOL: ConditionOperand}


def _operand(run: _native.RuleRun, arg: _native.Arg, is_tensor: bool, number: Any) -> Operand:
    """`number` is the type of a symbolic one, or None."""
    operand: Operand = _SYMBOLIC.get(number, AnyOperand)()
    if is_tensor:
        with _torch_private.apart_from_callers_modes({}):
            operand = torch.empty(0, device="meta").as_subclass(TensorOperand)
    operand._run, operand._arg = run, arg
    return operand


def _operands_in(nest: Any) -> list[Operand]:
    return [leaf for leaf in leaves_of(nest) if isinstance(leaf, Operand)]


def _run_on_constants(function: Any, args: Any, kwargs: Any) -> Any:
    """For a call that torch runs itself while a rule is traced. Its result becomes a constant."""
    if _operands_in((args, kwargs)):
        raise Error("its decomposition reads a tensor's data, as torch.tensor does", "unsupported")
    if torch.Tag.nondeterministic_seeded in getattr(function, "tags", ()):
        raise Error(
            f"its decomposition calls {function} on constants, which would be drawn only once; "
            "use a function of its arguments, such as rand_like",
            "unsupported",
        )
    return function(*args, **kwargs)


def _lowered(run: _native.RuleRun, value: Any) -> Any:
    def argument(leaf: Any) -> Any:
        if isinstance(leaf, Operand) and leaf._run is not run:
            raise Error("its decomposition uses a value of another call", "invalid_argument")
        return leaf._arg if isinstance(leaf, Operand) else leaf

    return map_aggregate(value, argument)


def _emit(run: _native.RuleRun, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    operand = functools.partial(_operand, run)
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
            arguments = run.arguments(functools.partial(_operand, run))
            has_signature = all(name for name, _ in arguments)
            named = {n: x for n, x in arguments if (n in keywords if has_signature else n)}
            with _torch_private.OperatorWatcher(_run_on_constants), _SizeWatcher():
                result = function(*(x for n, x in arguments if n not in named), **named)
            return _lowered(run, result)
        except Error as error:
            return error

    return rule
