"""Making and placing nodes. Graph.create_node takes five times as long, and chooses names."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import fx

# The fields behind `node.args` and `node.kwargs`, which are properties and so slower to read.
NODE_ARGS, NODE_KWARGS = "_args", "_kwargs"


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


def _claim_name(node: fx.Node) -> None:
    namespace = node.graph._graph_namespace
    namespace._used_names.add(node.name)
    namespace._obj_to_name[node] = node.name


def _set_attributes(node: fx.Node, attributes: dict[str, Any] | None) -> None:
    for name, value in (attributes or {}).items():
        if not hasattr(fx.Node, name):
            vars(node)[name] = value


def node_appender(graph: fx.Graph) -> Callable[..., fx.Node]:
    """A function that adds a node at the end of `graph`, from the fields of a NodeDescription."""
    # Node's own constructor and `__setattr__` only add checks, which take most of their time.
    base: Any = torch._C._NodeBase
    new, init, set_arguments = fx.Node.__new__, base.__init__, base._update_args_kwargs
    set_entries, prepend = base.meta.__set__, graph._root._prepend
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
        set_entries(node, meta)
        if attributes:
            _set_attributes(node, attributes)
        prepend(node)
        index[op, target if op == "call_function" else None][node] = None
        use_name(name)
        names[node] = name
        graph._len += 1
        return node

    return append


def loose_node(graph: fx.Graph, description: NodeDescription) -> fx.Node:
    """A node that has no arguments and no place yet, so the graph does not know of it."""
    return fx.Node(graph, description.name, description.op, description.target, (), {})


def place_node(node: fx.Node, after: fx.Node | None) -> None:
    graph = node.graph
    if node._next is node:
        graph._find_nodes_lookup_table.insert(node)
        graph._len += 1
    anchor = graph._root if after is None else after
    if anchor._next is not node:
        anchor.append(node)


def erase_nodes(graph: fx.Graph, nodes: Iterable[fx.Node]) -> None:
    """Erases nodes that only each other use, in less time than Graph.erase_node."""
    hooks = getattr(graph.owning_module, "_erase_node_hooks", None) or ()
    for node in nodes:
        for hook in hooks:
            hook(node)
        graph._find_nodes_lookup_table.remove(node)
        node._remove_from_list()
        object.__setattr__(node, "_erased", True)
        node._update_args_kwargs((), {})
        graph._len -= 1


def set_call(node: fx.Node, description: NodeDescription) -> None:
    for field in ("name", "op", "target"):
        if getattr(node, field) != (value := getattr(description, field)):
            setattr(node, field, value)
    _claim_name(node)
    if hooks := getattr(node.graph.owning_module, "_replace_hooks", None):
        for old, new in _replaced_inputs(node, description):
            for hook in hooks:
                hook(old=old, new=new.name, user=node)
    node._update_args_kwargs(description.args, description.kwargs)


def _replaced_inputs(node: fx.Node, description: NodeDescription) -> Iterable[tuple[Any, Any]]:
    """Each input that gives way to another, with that one."""
    old: list[fx.Node] = []
    new: list[fx.Node] = []
    fx.node.map_arg((node.args, node.kwargs), old.append)
    fx.node.map_arg((description.args, description.kwargs), new.append)
    if len(old) != len(
        new
    ):  # Places mean nothing then, so those that went pair with those that came.
        kept = set(old) & set(new)
        old, new = ([each for each in side if each not in kept] for side in (old, new))
    pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
    return dict.fromkeys((a, b) for a, b in pairs if a is not b)


def announce(node: fx.Node) -> None:
    """Tells the hooks of a node that is new."""
    for hook in getattr(node.graph.owning_module, "_create_node_hooks", None) or ():
        hook(node)


def set_meta(node: fx.Node, description: NodeDescription) -> None:
    node.meta.clear()
    node.meta.update(description.meta)
    if node.type is not description.type:
        node.type = description.type
    _set_attributes(node, description.attributes)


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
