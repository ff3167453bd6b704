"""Comparing modules by structure, whatever their nodes are named."""

from fxir import _native
from fxir._error import expect_flags
from fxir._module import GraphModule, native_of


def structural_hash(
    m: GraphModule, /, *, table: bool = True, values: bool = False, weights: bool = False
) -> int:
    """Equal for modules that are `structurally_equal`, in every process and on every machine."""
    expect_flags(table=table, values=values, weights=weights)
    return _native.structural_hash(native_of(m), table, values, weights)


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
    expect_flags(table=table, values=values, weights=weights)
    return _native.structurally_equal(native_of(a), native_of(b), table, values, weights)


def diff(
    a: GraphModule,
    b: GraphModule,
    *,
    table: bool = True,
    values: bool = False,
    weights: bool = False,
) -> str:
    """What differs, as lines marked `-` and `+`. Empty if the modules are `structurally_equal`."""
    expect_flags(table=table, values=values, weights=weights)
    return _native.diff(native_of(a), native_of(b), table, values, weights)
