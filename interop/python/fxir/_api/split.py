"""Moving groups of calls into nested graphs. The pass "inline" undoes it."""

from collections.abc import Callable

from fxir import _native
from fxir._error import expect
from fxir._module import GraphModule, native_of


def split(module: GraphModule, /, partition_of: Callable[[_native.Node], object]) -> GraphModule:
    """Moves the calls with one label into the nested graph `submod_LABEL`, and returns `module`.

    `partition_of` gives each call's label, such as an int or a str, or None to leave it where it
    is. Effects keep their order. Raises Error, naming the nodes, and changes nothing, if two
    partitions would each have to run first.
    """
    expect(Callable, "a function", partition_of=partition_of)

    def label_of(node: _native.Node) -> str:
        label = partition_of(node)
        return "" if label is None else str(label)

    _native.split(native_of(module), label_of)
    return module


def split_supported(
    module: GraphModule, /, is_supported: Callable[[_native.Node], object]
) -> GraphModule:
    """Moves the accepted calls into as few nested graphs as can be, and returns `module`."""
    expect(Callable, "a function", is_supported=is_supported)
    _native.split_supported(native_of(module), lambda node: bool(is_supported(node)))
    return module
