"""From a module's nodes to an fx.Graph."""

from torch import fx

from fxir import _native, _torch_private
from fxir._crossing.decode import Builder


def build_graph(native: _native.GraphModule, builder: Builder) -> fx.Graph:
    """It has FX's plain code generator, and no module."""
    graph = fx.Graph()
    nodes = [None] * _native.id_bound(native)
    _native.Exporter(builder, nodes).run(native, _torch_private.node_appender(graph))
    _torch_private.set_name_counters(graph, _native.name_counters(native))
    return graph
