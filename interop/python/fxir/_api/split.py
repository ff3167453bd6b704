"""Moving groups of calls into nested graphs. The pass "inline" undoes it."""

from collections.abc import Callable

from fxir import _native
from fxir._error import expect, expect_flags
from fxir._module import GraphModule, native_of


def split(
    module: GraphModule,
    /,
    partition_of: Callable[[_native.Node], object],
    *,
    own_weights: bool = False,
    only_tensors: bool = False,
) -> GraphModule:
    """Moves the calls with one label into the nested graph `submod_LABEL`, and returns `module`.

    `partition_of` gives each call's label, such as an int or a str, or None to leave it where it
    is. Effects keep their order. Raises Error, naming the nodes, and changes nothing, if two
    partitions would each have to run first.

    With `own_weights` a partition holds the weights that it reads, rather than taking them as
    inputs. With `only_tensors` nothing but tensors and numbers goes in or out.
    """
    expect_flags(own_weights=own_weights, only_tensors=only_tensors)
    expect(Callable, "a function", partition_of=partition_of)

    def label_of(node: _native.Node) -> str:
        label = partition_of(node)
        return "" if label is None else str(label)

    _native.split(native_of(module), label_of, own_weights, only_tensors)
    return module


def split_supported(
    module: GraphModule,
    /,
    is_supported: Callable[[_native.Node], object],
    *,
    own_weights: bool = False,
    only_tensors: bool = False,
) -> GraphModule:
    """Moves the accepted calls into as few nested graphs as can be, and returns `module`.

    The options are those of `split`.
    """
    expect_flags(own_weights=own_weights, only_tensors=only_tensors)
    expect(Callable, "a function", is_supported=is_supported)
    _native.split_supported(
        native_of(module), lambda node: bool(is_supported(node)), own_weights, only_tensors
    )
    return module
