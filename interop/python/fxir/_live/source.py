"""FX's own source of a graph, which a pass may ask for while the graph is still out of order."""

import contextlib

from torch import fx

from fxir import _native, _torch_private
from fxir._crossing.decode import Builder
from fxir._error import Error
from fxir._live.codegen import codegen_of


def printable(root: _native.GraphModule) -> fx.GraphModule:
    """A module that holds only the graphs, and has not been compiled."""
    root.refresh_weights()
    with contextlib.suppress(Error):  # Then the stale values are shown, as FX would show them.
        _native.update_values(root)
    return _with_nested_graphs(root, Builder(root))


def _with_nested_graphs(native: _native.GraphModule, builder: Builder) -> fx.GraphModule:
    with builder.within(native):
        module = _torch_private.uncompiled_module(_graph_of(native, builder), native.name)
        for name, child in native.children:
            if isinstance(child, _native.GraphModule):
                _torch_private.members(module).children[name] = _with_nested_graphs(child, builder)
    return module


def _graph_of(native: _native.GraphModule, builder: Builder) -> fx.Graph:
    """All nodes are made before any gets its arguments, so one may use a later one."""
    graph = fx.Graph()
    append, made = _torch_private.node_appender(graph), dict[_native.Node, fx.Node]()
    by_id: list[fx.Node | None] = [None] * _native.id_bound(native)
    for node in native.graph.nodes:
        made[node] = by_id[node._id] = append(
            node.name, node.op, node.target, (), {}, None, {}, None
        )
    exporter, editor = _native.Exporter(builder, by_id), _torch_private.GraphEditor(graph)
    for node, twin in made.items():
        description = _torch_private.NodeDescription(*exporter.describe(node, True))
        editor.set_call(twin, description)
        editor.set_meta(twin, description)
    graph.set_codegen(codegen_of(native))
    return graph
