"""Making and placing nodes. Graph.create_node takes five times as long, and chooses names."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import fx

# The fields behind `node.args` and `node.kwargs`, which are properties and so slower to read.
NODE_ARGS, NODE_KWARGS = "_args", "_kwargs"
_NodeBase: Any = torch._C._NodeBase
_set_entries = _NodeBase.meta.__set__


class NodeDescription(NamedTuple):
    name: str
    op: str
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    type: Any
    meta: dict[str, Any]
    attributes: dict[str, Any] | None


def forget_tracer(graph: fx.Graph) -> None:
    """Makes the graph look as if FX's own tracer had made it."""
    graph._tracer_cls = fx.Tracer


def is_traced_constant(target: str) -> bool:
    """Whether a get_attr reads a tensor that was made while the model was being traced."""
    return target.startswith("_tensor_constant")


def printed_argument(value: Any) -> str:
    """A node's argument as FX prints it."""
    return str(value._custom_fx_repr_fn() if hasattr(type(value), "_custom_fx_repr_fn") else value)


def is_provenance(value: Any) -> bool:
    """Whether it is a `from_node`, which export gives every node."""
    return type(value) is list and any(isinstance(item, fx.traceback.NodeSource) for item in value)


def namespace_of(graph: fx.Graph) -> tuple[set[str], dict[str, int]]:
    return graph._graph_namespace._used_names, graph._graph_namespace._base_count


def set_name_counters(graph: fx.Graph, counters: dict[str, int]) -> None:
    graph._graph_namespace._base_count.update(counters)


def _set_attributes(node: fx.Node, attributes: dict[str, Any] | None) -> None:
    for name, value in (attributes or {}).items():
        if not hasattr(fx.Node, name):
            vars(node)[name] = value


def node_appender(graph: fx.Graph) -> Callable[..., fx.Node]:
    """A function that adds a node at the end of `graph`, from the fields of a NodeDescription."""
    # Node's own constructor and `__setattr__` only add checks, which take most of their time.
    new, init, set_arguments = fx.Node.__new__, _NodeBase.__init__, _NodeBase._update_args_kwargs
    prepend = graph._root._prepend
    index, namespace = graph._find_nodes_lookup_table.table, graph._graph_namespace
    use_name, names = namespace._used_names.add, namespace._obj_to_name

    def append(
        name: str,
        op: str,
        target: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        annotation: Any,
        meta: dict[str, Any],
        attributes: dict[str, Any] | None,
    ) -> fx.Node:
        node = new(fx.Node)
        init(node, graph, name, op, target, annotation)
        set_arguments(node, args, kwargs)
        _set_entries(node, meta)
        if attributes:
            _set_attributes(node, attributes)
        prepend(node)
        index[op, target if op == "call_function" else None][node] = None
        use_name(name)
        names[node] = name
        graph._len += 1
        return node

    return append


class GraphEditor:
    """Makes many edits that are known to be sound, without the checks of FX's own methods."""

    def __init__(self, graph: fx.Graph):
        self._graph, self._index = graph, graph._find_nodes_lookup_table.table
        self._by_function: dict[int, tuple[Any, dict[fx.Node, None]]] = {}
        self._on_create, self._on_replace, self._on_erase = (
            getattr(graph.owning_module, f"_{event}_hooks", None) or ()
            for event in ("create_node", "replace", "erase_node")
        )

    def loose_node(self, description: NodeDescription) -> fx.Node:
        """A node that has no arguments and no place yet, so the graph does not know of it."""
        node = fx.Node.__new__(fx.Node)
        _NodeBase.__init__(node, self._graph, *description[:3], description.type)
        return node

    def add(self, node: fx.Node, after: fx.Node | None, description: NodeDescription) -> None:
        """Gives a loose node its place, arguments and metadata."""
        _, op, target, args, kwargs, _, meta, attributes = description
        self._peers(op, target)[node] = None
        self._graph._len += 1
        self.move(node, after)
        self._claim_name(node)
        node._update_args_kwargs(args, kwargs)
        _set_entries(node, meta)
        if attributes:
            _set_attributes(node, attributes)
        for hook in self._on_create:
            hook(node)

    def move(self, node: fx.Node, after: fx.Node | None) -> None:
        following = (self._graph._root if after is None else after)._next
        if following is not node:
            following._prepend(node)

    def set_call(self, node: fx.Node, description: NodeDescription) -> None:
        if (node.name, node.op, node.target) != description[:3]:
            for field, value in zip(("name", "op", "target"), description, strict=False):
                if getattr(node, field) != value:
                    setattr(node, field, value)
            self._claim_name(node)
        for old, new in _replaced_inputs(node, description) if self._on_replace else ():
            for hook in self._on_replace:
                hook(old=old, new=new.name, user=node)
        node._update_args_kwargs(description.args, description.kwargs)

    def set_meta(self, node: fx.Node, description: NodeDescription) -> None:
        node.meta.clear()
        node.meta.update(description.meta)
        if node.type is not description.type:
            node.type = description.type
        if description.attributes:
            _set_attributes(node, description.attributes)

    def erase(self, nodes: Iterable[fx.Node]) -> None:
        """For nodes that only each other use."""
        graph = self._graph
        mark_erased, set_args = _NodeBase._erased.__set__, _NodeBase._args.__set__
        for node in nodes:
            for hook in self._on_erase:
                hook(node)
            del self._peers(node.op, node.target)[node]
            node._remove_from_list()
            mark_erased(node, True)
            graph._len -= 1
            if node._kwargs:
                node._update_args_kwargs((), {})
                continue
            # The same, without making new containers for the collector to walk.
            for used in node._input_nodes:
                del used.users[node]
            node._input_nodes.clear()
            set_args(node, ())

    def _peers(self, op: str, target: Any) -> dict[fx.Node, None]:
        """The entry of the index behind `find_nodes`. An operator is slow to hash."""
        if op != "call_function":
            return self._index[op, None]  # type: ignore[no-any-return]
        if id(target) not in self._by_function:
            self._by_function[id(target)] = target, self._index[op, target]
        return self._by_function[id(target)][1]

    def _claim_name(self, node: fx.Node) -> None:
        namespace = self._graph._graph_namespace
        namespace._used_names.add(node.name)
        namespace._obj_to_name[node] = node.name


def _replaced_inputs(node: fx.Node, description: NodeDescription) -> Iterable[tuple[Any, Any]]:
    """Each input that gives way to another, with that one."""
    old: list[fx.Node] = []
    new: list[fx.Node] = []
    fx.node.map_arg((node.args, node.kwargs), old.append)
    fx.node.map_arg((description.args, description.kwargs), new.append)
    if len(old) != len(new):
        # Positions mean nothing then, so the inputs that went pair with those that came.
        kept = set(old) & set(new)
        old, new = ([each for each in side if each not in kept] for side in (old, new))
    pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
    return dict.fromkeys((a, b) for a, b in pairs if a is not b)


def proxy_of(value: Any) -> fx.Proxy | None:
    """The proxy that a running trace or export has for `value`, if that is a node already."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

    if isinstance(value, fx.Proxy):
        return None if isinstance(value, fx.proxy.Attribute) else value
    mode = get_proxy_mode()
    if mode is None or not isinstance(value, torch.Tensor):
        return None
    return getattr(get_proxy_slot(value, mode.tracer, None), "proxy", None)


def current_module_call(tracer: Any) -> str:
    """The path and number of the innermost module call that is being traced: `stem.0@1`."""
    return str(next(reversed(tracer.module_stack), "")).removeprefix("_export_root.")
