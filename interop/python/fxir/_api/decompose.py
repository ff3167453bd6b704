"""Lowering to core ATen."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from fxir import _native
from fxir._api.operators import spelling_of
from fxir._error import ArgumentError, expect
from fxir._module import GraphModule, native_of


class UndecomposedCall(NamedTuple):
    """A call that is neither core ATen nor kept. `graph` is the path of its graph, or empty."""

    node: _native.Node
    graph: str
    name: str
    reason: str


UndecomposedCall.__module__ = "fxir"


def decompose(m: GraphModule, /, keep: Iterable[Any] = ()) -> list[UndecomposedCall]:
    """Lowers `m` to core ATen in place, and returns the calls that it could not lower.

    `keep` lists the operators that stay whole: names such as "linear" or "softmax.int", operators
    of torch.ops, functions, or layers' classes. A call that writes is left, so run `functionalize`
    first. Inputs with no contract are narrowed to their recorded examples, with a check.
    """
    expect(Iterable, "a list of operators", keep=keep)
    kept = keep.replace(",", " ").split() if isinstance(keep, str) else map(_name_of, keep)
    return [UndecomposedCall(*fields) for fields in _native.decompose(native_of(m), list(kept))]


def _name_of(operator: Any) -> str:
    if not (isinstance(operator, str) or callable(operator)):
        raise ArgumentError(f"`keep` must list operators or their names, not {operator!r}")
    return spelling_of(operator)[0]
