"""What the native module edits an fx.Graph through; see `native/fx_editor.h`."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx

_NodeBase: Any = torch._C._NodeBase
_Hooks = list[Callable[..., object]]


class GraphInternals:
    # Node's own constructor only adds checks to that of its base.
    node_type, base_type = fx.Node, _NodeBase
    NEXT, ERASED = "_next", "_erased"  # Fields of a node.
    no_kwargs: dict[str, Any] = fx.immutable_collections.immutable_dict()

    def __init__(self, graph: fx.Graph):
        self.graph, self.root = graph, graph._root
        self.used_names = graph._graph_namespace._used_names
        self.name_of_node = graph._graph_namespace._obj_to_name

        # A node's methods, unbound.
        self.prepend, self.unlink = _NodeBase._prepend, _NodeBase._remove_from_list
        self.set_arguments = _NodeBase._update_args_kwargs

        # Each is None unless the module has hooks for that event.
        self.on_create = self._if_hooked("_create_node_hooks", _call_each)
        self.on_erase = self._if_hooked("_erase_node_hooks", _call_each)
        self.on_replace = self._if_hooked("_replace_hooks", _report_replaced_inputs)

    def _if_hooked(self, name: str, report: Callable[..., None]) -> Callable[..., None] | None:
        hooks = getattr(self.graph.owning_module, name, None)
        return functools.partial(report, hooks) if hooks else None

    def add_to_count(self, nodes: int) -> None:
        self.graph._len += nodes

    def index_entry(self, node: fx.Node) -> Any:
        index = self.graph._find_nodes_lookup_table
        return index.table[index._key(node)]

    @staticmethod
    def relabel(node: fx.Node, *label: Any) -> None:
        for field, value in zip(("name", "op", "target"), label, strict=True):
            if getattr(node, field) != value:
                setattr(node, field, value)

    @staticmethod
    def set_attributes(node: fx.Node, attributes: dict[str, Any]) -> None:
        for name, value in attributes.items():
            if not hasattr(fx.Node, name):
                vars(node)[name] = value


def _call_each(hooks: _Hooks, node: fx.Node) -> None:
    for hook in hooks:
        hook(node)


def _report_replaced_inputs(hooks: _Hooks, node: fx.Node, *arguments: Any) -> None:
    for old, new in _replaced_inputs(node, arguments):
        for hook in hooks:
            hook(old=old, new=new.name, user=node)


def _replaced_inputs(node: fx.Node, arguments: Any) -> Iterable[tuple[Any, Any]]:
    """Each input that gives way to one of the new `(args, kwargs)`, with that one."""
    old: list[fx.Node] = []
    new: list[fx.Node] = []
    fx.node.map_arg((node.args, node.kwargs), old.append)
    fx.node.map_arg(arguments, new.append)
    if len(old) != len(new):
        # Positions mean nothing then, so the inputs that went pair with those that came.
        kept = set(old) & set(new)
        old, new = ([each for each in side if each not in kept] for side in (old, new))
    pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
    return dict.fromkeys((a, b) for a, b in pairs if a is not b)
