"""What a graph that came from TorchScript calls where torch has no operator that fits.

torch.cond and torch.while_loop take only tensors of fixed shapes and forbid writes to their
operands, so TorchScript's branches and loops need their own. Saved files name these functions:
their names and parameters never change.
"""

from __future__ import annotations

import builtins
import collections
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

__all__ = ["branch", "fail", "format_text", "is_instance", "loop", "named_tuple", "new_object"]

_Block = Callable[..., tuple[Any, ...]]


def branch(
    condition: bool, then: _Block, otherwise: _Block, operands: Sequence[Any]
) -> tuple[Any, ...]:
    """`prim::If`: the results of `then(*operands)` or of `otherwise(*operands)`."""
    return then(*operands) if condition else otherwise(*operands)


def loop(
    body: _Block, max_trips: int, condition: bool, carried: Sequence[Any], operands: Sequence[Any]
) -> tuple[Any, ...]:
    """`prim::Loop`: the carried values after the last trip.

    `body(trip, *carried, *operands)` returns whether to go on, then the next carried values.
    """
    trip = 0
    while condition and trip < max_trips:
        condition, *carried = body(trip, *carried, *operands)
        trip += 1
    return tuple(carried)


def fail(message: str, class_name: str | None = None) -> NoReturn:
    """`prim::RaiseException`: raises the builtin exception of that name, or else RuntimeError."""
    found = getattr(builtins, (class_name or "").removeprefix("builtins."), None)
    is_exception = isinstance(found, type) and issubclass(found, Exception)
    raise (found if found and is_exception else RuntimeError)(message)


def format_text(template: str, *values: Any) -> str:
    """`aten::format`: fills in each `{}`. Other braces are plain text, unlike in `str.format`."""
    first, *rest = template.split("{}")
    return first + "".join(f"{value}{text}" for value, text in zip(values, rest, strict=False))


def is_instance(value: Any, class_names: Sequence[str]) -> bool:
    """`prim::isinstance`, by names such as "Tensor" and "list". A bool is no int there."""
    classes = (bool,) if isinstance(value, bool) else type(value).__mro__
    return any(cls.__name__ in class_names for cls in classes)


def named_tuple(name: str, fields: Sequence[str], values: Sequence[Any]) -> tuple[Any, ...]:
    """An instance of a named tuple that only TorchScript declares."""
    return _named_tuple_class(name, tuple(fields))(*values)


def new_object() -> types.SimpleNamespace:
    """`prim::CreateObject`: something to set attributes on."""
    return types.SimpleNamespace()


@functools.cache
def _named_tuple_class(name: str, fields: tuple[str, ...]) -> Callable[..., tuple[Any, ...]]:
    return collections.namedtuple(name, fields)
