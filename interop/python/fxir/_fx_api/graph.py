"""The methods of `fxir.Graph` that need torch or its module, and its own attributes."""

import functools
import sys
import types
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from fxir import _native
from fxir._error import Error, expect
from fxir._live.ownership import unclaimed
from fxir._module import GraphModule
from fxir._native import Graph, Node
from fxir._objects.arguments import map_arg
from fxir._objects.borrowing import Borrowed, extends
from fxir._objects.notes import GRAPH_ATTRIBUTE, Notes

_of_graph = functools.partial(Borrowed, "torch.fx", "Graph")


@functools.cache
def admit_to_fx() -> None:
    from fxir import _torch_private

    _torch_private.admit(Node, Graph, GraphModule, map_arg)


def _unclaimed(owner: Any = None) -> Callable[[], Any]:
    expect(GraphModule | None, "a fxir.GraphModule", owning_module=owner)
    if "torch.fx" in sys.modules:  # Which may be asked to make the graph's module.
        admit_to_fx()
    return unclaimed(owner)


def start_graph(module: _native.GraphModule, owner: Any, tracer: Any, extras: Any) -> Any:
    """For the arguments of `Graph(...)`."""
    expect(type | None, "a class", tracer_cls=tracer)
    expect(dict | None, "a dict", tracer_extras=extras)
    given = {"_tracer_cls": tracer, "_tracer_extras": extras}
    Notes(module, GRAPH_ATTRIBUTE).update((name, value) for name, value in given.items() if value)
    return _unclaimed(owner)


class _InstanceDict(MutableMapping[str, Any]):
    """`graph.__dict__`, where Inductor replaces `create_node` and `erase_node` for a while."""

    # In FX these call `create_node`. While that is replaced, FX's own methods stand in for ours.
    _CREATORS = (
        *("placeholder", "get_attr", "call_function", "call_method", "call_module", "output"),
        "node_copy",
    )

    def __init__(self, graph: Graph):
        self._graph = graph

    def _table_of(self, name: str) -> MutableMapping[str, Any]:
        if not hasattr(Graph, name):
            return Notes(self._graph._module, GRAPH_ATTRIBUTE)
        if self._graph._overrides is None:
            self._graph._overrides = {}
        return self._graph._overrides

    def __getitem__(self, name: str) -> Any:
        return self._table_of(name)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if hasattr(Graph, name) and name not in ("create_node", "erase_node"):
            raise Error(f"a graph's '{name}' cannot be replaced", "unsupported")
        table = self._table_of(name)
        table[name] = value
        if name == "create_node":
            table.update((each, _creator(self._graph, each)) for each in self._CREATORS)

    def __delitem__(self, name: str) -> None:
        table = self._table_of(name)
        for each in (name, *self._CREATORS) if name == "create_node" else (name,):
            del table[each]

    def __iter__(self) -> Iterator[str]:
        return iter(Notes(self._graph._module, GRAPH_ATTRIBUTE))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _creator(graph: Graph, name: str) -> Callable[..., Node]:
    from torch import fx

    def node_copy(node: Node, arg_transform: Callable[[Node], Any] = lambda node: node) -> Node:
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        copy = graph.create_node(node.op, node.target, args, dict(kwargs), node.name, node.type)
        copy.meta = node.meta
        return copy

    # FX's own would use its map_arg, which knows only FX's nodes.
    return node_copy if name == "node_copy" else types.MethodType(getattr(fx.Graph, name), graph)


@extends(Graph)
class _:
    @property
    def owning_module(self: Any) -> Any:
        """A graph that has no module yet has an empty one, unless it was told of another."""
        named = None if self._unclaimed is None else self._unclaimed()
        return GraphModule._wrap(self._module) if named is None else named

    @owning_module.setter
    def owning_module(self: Any, module: Any) -> None:
        if self._unclaimed is not None:
            self._unclaimed = _unclaimed(module)
        elif module is not self.owning_module:
            raise Error("a module's graph cannot be given another owner; set `other.graph` to it")

    def set_codegen(self: Any, codegen: Any) -> None:
        """Takes the calling convention of one of FX's code generators, or that generator itself."""
        from fxir._live.codegen import set_codegen

        set_codegen(self._module, codegen)

    def python_code(self: Any, root_module: str, **options: Any) -> Any:
        """FX's source of this graph, with FX's options."""
        expect(str, "a str", root_module=root_module)
        from fxir._live.source import printable

        return printable(self._module).graph.python_code(root_module, **options)

    process_inputs = _of_graph()
    process_outputs = _of_graph()
    on_generate_code = _of_graph()
    create_size_node = _of_graph()
    create_stride_node = _of_graph()
    create_storage_offset_node = _of_graph()
    materialize_symint = _of_graph()
    materialize_symints = _of_graph()

    def __deepcopy__(self: Any, memo: Any = None) -> Graph:
        self._module.refresh_weights()
        copy = self._module.clone().graph
        copy._unclaimed = _unclaimed()
        return copy

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return getattr, (GraphModule._wrap(self._module), "graph")

    def _get_attribute(self: Any, name: str) -> Any:
        if name == "__dict__":
            return _InstanceDict(self)
        try:
            return Notes(self._module, GRAPH_ATTRIBUTE)[name]
        except KeyError:
            raise AttributeError(f"'Graph' object has no attribute {name!r}") from None

    def _set_attribute(self: Any, name: str, value: Any) -> None:
        Notes(self._module, GRAPH_ATTRIBUTE)[name] = value

    def _delete_attribute(self: Any, name: str) -> None:
        self._get_attribute(name)
        del Notes(self._module, GRAPH_ATTRIBUTE)[name]
