"""The private names of torch.fx that torch's own passes use. They are no part of fxir's API."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from fxir._error import Error
from fxir._module import GraphModule
from fxir._native import Graph, Node
from fxir._objects.arguments import frozen
from fxir._objects.borrowing import Borrowed, extends
from fxir._objects.names import describe_target
from fxir._objects.notes import ATTRIBUTE, GRAPH_ATTRIBUTE, Notes


def _alias(name: str) -> property:
    return property(operator.attrgetter(name))


def _refused(what: str, way_out: str) -> property:
    """For a name that must not pass for an attribute of the user's own, which would do nothing."""

    def refuse(self: Any, value: Any) -> NoReturn:
        raise Error(f"fxir has no {what}; {way_out}", "unsupported")

    return property(fset=refuse)


@extends(Node)
class _Node:
    _args, _kwargs, _next, _prev = map(_alias, ("args", "kwargs", "next", "prev"))
    _prepend, _replace_input_with = _alias("prepend"), _alias("replace_input_with")
    _sort_key = _refused("sort keys", "compare the nodes themselves")
    _repr_fn = _refused("repr of a node but its name", "rename the node")

    @property
    def _input_nodes(self: Any) -> dict[Node, None]:
        return frozen(dict.fromkeys(self.all_input_nodes))

    def _update_args_kwargs(self: Any, new_args: Any, new_kwargs: Any) -> None:
        self.args, self.kwargs = new_args, new_kwargs

    def _custom_fx_repr_fn(self: Any) -> str:
        """How FX prints it as an argument."""
        return f"%{self.name}"

    def _pretty_print_target(self, target: Any) -> str:
        return target if isinstance(target, str) else describe_target(target)[0]


class _LookupTable:
    def __init__(self, graph: Graph):
        self._graph = graph

    def __contains__(self, node: Node) -> bool:
        return node.graph is self._graph and not node._erased

    def find_nodes(self, *, op: str, target: Any = None) -> list[Node]:
        return self._graph.find_nodes(op=op, target=target)


class _Namespace:
    def __init__(self, graph: Graph):
        self._graph = graph

    def create_name(self, candidate: str, obj: Any) -> str:
        """A name that no new node will get, but that any may be given."""
        if isinstance(obj, Node) and obj.graph is self._graph:
            return obj.name
        return self._graph._reserve_name(candidate)


def _graph_note(name: str, default: Callable[[], Any]) -> property:
    def get(self: Graph) -> Any:
        notes, empty = Notes(self._module, GRAPH_ATTRIBUTE), default()
        return notes.get(name) if empty is None else notes.setdefault(name, empty)

    return property(get, lambda self, value: self._set_attribute(name, value))


@extends(Graph)
class _Graph:
    _owning_module = vars(Graph)["owning_module"]
    _find_nodes_lookup_table = property(_LookupTable)
    _graph_namespace = property(_Namespace)
    _len = property(lambda self: len(self.nodes))
    _tracer_cls = _graph_note("_tracer_cls", type(None))
    _tracer_extras = _graph_note("_tracer_extras", type(None))
    _co_fields = _graph_note("_co_fields", dict)
    _root = _refused("root node", "start from `graph.nodes`")
    _insert = _refused("insertion function", "use `inserting_before` or `inserting_after`")
    _target_to_str = Borrowed("torch.fx", "Graph")
    _clear_nodes = Borrowed("torch.fx", "Graph")
    _resolve_unbacked_binding = Borrowed("torch.fx", "Graph")

    @property
    def _codegen(self: Any) -> Any:
        from fxir._live.codegen import codegen_of

        return codegen_of(self._module)

    @_codegen.setter
    def _codegen(self: Any, codegen: Any) -> None:
        self.set_codegen(codegen)

    def _get_tensor_meta_val(self, node: Node) -> tuple[Any, str]:
        key = "example_value" if "example_value" in node.meta and "val" not in node.meta else "val"
        return node.meta.get(key), key


@dataclasses.dataclass
class _EditHooks:
    """FX's hooks. They hear of edits that Python code makes, and not of those of a native pass."""

    create: list[Any] = dataclasses.field(default_factory=list)
    erase: list[Any] = dataclasses.field(default_factory=list)
    replace: list[Any] = dataclasses.field(default_factory=list)

    def created(self, node: Node) -> None:
        for hook in self.create:
            hook(node)

    def erasing(self, node: Node) -> None:
        for hook in self.erase:
            hook(node)

    def replacing(self, old: Node, new: str, user: Node) -> None:
        for hook in self.replace:
            hook(old=old, new=new, user=user)


def _hook_list(kind: str) -> property:
    def get(self: GraphModule) -> Any:
        if self.graph._hooks is None:
            self.graph._hooks = _EditHooks()
        return getattr(self.graph._hooks, kind)

    return property(get)


_of_module = functools.partial(Borrowed, "torch.fx", "GraphModule")


@extends(GraphModule)
class _GraphModule:
    _create_node_hooks = _hook_list("create")
    _erase_node_hooks = _hook_list("erase")
    _replace_hooks = _hook_list("replace")
    _register_create_node_hook = _of_module()
    _unregister_create_node_hook = _of_module()
    _register_erase_node_hook = _of_module()
    _unregister_erase_node_hook = _of_module()
    _register_replace_node_hook = _of_module()
    _unregister_replace_node_hook = _of_module()
    _set_replace_hook = _of_module()
    _register_deepcopy_hook = _of_module()
    _unregister_deepcopy_hook = _of_module()
    _code = _alias("code")

    @property
    def _deepcopy_hooks(self: Any) -> Any:
        """They are told of a copy of the result of `to_fx`, and not of a copy of this module."""
        return Notes(self._native, ATTRIBUTE).setdefault("_deepcopy_hooks", [])

    def _get_name(self: Any) -> str:
        return self._native.name

    @property
    def _in_spec(self: Any) -> Any:
        return self.graph._codegen.pytree_info.in_spec

    @property
    def _out_spec(self: Any) -> Any:
        return self.graph._codegen.pytree_info.out_spec
