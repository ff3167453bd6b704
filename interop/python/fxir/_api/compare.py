"""Comparing modules by structure, whatever their nodes are named."""

from fxir import _native
from fxir._module import GraphModule


def structural_hash(
    m: GraphModule, /, *, table: bool = True, values: bool = False, weights: bool = False
) -> int:
    """Equal for modules that are `structurally_equal`, in every process and on every machine."""
    return _native.structural_hash(_unwrap(m), table, values, weights)


def structurally_equal(
    a: GraphModule,
    b: GraphModule,
    *,
    table: bool = True,
    values: bool = False,
    weights: bool = False,
) -> bool:
    """Whether the nodes have the same order, opcodes, targets, constants and inputs.

    `table` also compares layers, nested graphs, the weights' shapes and the calling convention;
    `values` the recorded shapes; and `weights` the weights' elements.
    """
    return _native.structurally_equal(_unwrap(a), _unwrap(b), table, values, weights)


def diff(
    a: GraphModule,
    b: GraphModule,
    *,
    table: bool = True,
    values: bool = False,
    weights: bool = False,
) -> str:
    """What differs, as lines marked `-` and `+`. Empty if the modules are `structurally_equal`."""
    return _native.diff(_unwrap(a), _unwrap(b), table, values, weights)


def _unwrap(m: GraphModule) -> _native.GraphModule:
    if not isinstance(m, GraphModule):
        kind = f"{type(m).__module__}.{type(m).__name__}"
        raise TypeError(f"expected a fxir.GraphModule, not a {kind}; fxir.from_fx makes one")
    return m._native
