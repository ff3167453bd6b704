"""From a module's nodes to an fx.Graph, and to its source."""

from typing import Any

from torch import fx

from fxir import _native, _torch_private
from fxir._crossing import convention
from fxir._crossing.decode import Builder

# What FX raises for a graph that it cannot spell.
_CODEGEN_ERRORS = (AssertionError, AttributeError, IndexError, RuntimeError, SyntaxError)


def build_graph(native: _native.GraphModule, builder: Builder) -> fx.Graph:
    """It has FX's plain code generator, and no module."""
    graph = fx.Graph()
    _native.export_nodes(native, builder, graph)
    _torch_private.set_name_counters(graph, _native.name_counters(native))
    return graph


def set_graph(module: Any, graph: fx.Graph, native: _native.GraphModule, builder: Builder) -> None:
    """Gives the module this graph, which has the nodes of `native`, its convention and its code."""
    graph.set_codegen(convention.build(native, builder))
    try:
        if not _set_natively(module, graph, native, builder):
            module.graph = graph
    except _CODEGEN_ERRORS:
        graph.set_codegen(convention.build(native, builder, fx_source=False))
        module.graph = graph


def _set_natively(
    module: Any, graph: fx.Graph, native: _native.GraphModule, builder: Builder
) -> bool:
    """Returns False, having done nothing, if it takes FX's own code generator."""
    if not _torch_private.compiles_as_usual(module, graph):
        return False
    spelling = _torch_private.Spelling()
    source = _native.fx_source(native, spelling, builder)
    if source is None or any(map(native.graph._find_node, spelling.reserved_names())):
        return False
    _torch_private.set_source(module, graph, source, spelling.globals)
    return True
