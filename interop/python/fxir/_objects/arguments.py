"""Walking and building a node's arguments as Python objects."""

import sys
from collections.abc import Callable, MutableMapping
from typing import Any

from fxir._error import ArgumentError, expect
from fxir._native import Graph, Node


def map_aggregate(a: Any, fn: Callable[[Any], Any]) -> Any:
    """Applies `fn` to each leaf of a nest of tuples, lists, dicts and slices."""
    if not callable(fn):
        raise _not_a_function(fn)
    return _map_leaves(a, fn)


def _not_a_function(fn: Any) -> ArgumentError:
    return ArgumentError(f"`fn` must be a function, not {type(fn).__name__}")


def _map_leaves(a: Any, fn: Callable[[Any], Any]) -> Any:
    if isinstance(a, tuple):
        items = [_map_leaves(item, fn) for item in a]
        return type(a)(*items) if hasattr(a, "_fields") else tuple(items)
    if isinstance(a, list):
        return frozen([_map_leaves(item, fn) for item in a])
    if isinstance(a, dict):
        return frozen({key: _map_leaves(item, fn) for key, item in a.items()})
    if isinstance(a, slice):
        return slice(*_map_leaves((a.start, a.stop, a.step), fn))
    return fn(a)


def leaves_of(nest: Any) -> list[Any]:
    leaves: list[Any] = []
    _map_leaves(nest, leaves.append)
    return leaves


def map_arg(a: Any, fn: Callable[[Node], Any]) -> Any:
    """Applies `fn` to each node in a nest of tuples, lists, dicts and slices."""
    if not callable(fn):
        raise _not_a_function(fn)
    return _map_leaves(a, lambda leaf: fn(leaf) if isinstance(leaf, Node) else leaf)


def frozen(container: list[Any] | dict[Any, Any]) -> Any:
    """FX's read-only twin of a list or dict, where torch is in use."""
    immutable = sys.modules.get("torch.fx.immutable_collections")
    if immutable is None:
        return container
    kind = immutable.immutable_list if isinstance(container, list) else immutable.immutable_dict
    return kind(container)


def make_range(*bounds: Any) -> range:
    """A range, unless a bound is a node: Python's own ranges hold integers only."""
    if all(isinstance(bound, int) for bound in bounds):
        return range(*bounds)
    raise TypeError(f"Python has no range{bounds}; call builtins.range in a node of its own")


def copy_nodes(
    graph: Graph, source: Graph, copies: MutableMapping[Node, Any], return_output_node: bool
) -> Any:
    """Graph.graph_copy, whose map is the caller's and may hold any argument."""
    expect(MutableMapping, "a dict", val_map=copies)
    for node in list(source.nodes):
        if node in copies:
            continue
        if node.op == "output":
            result = map_arg(node.args[0], copies.__getitem__)
            return (result, node) if return_output_node else result
        copies[node] = graph.node_copy(node, copies.__getitem__)
    return None
