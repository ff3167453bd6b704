"""FX's own source of a graph, which a pass may ask for while the graph is still out of order."""

import contextlib

from torch import fx

from fxir import _native, _torch_private
from fxir._crossing.decode import Builder
from fxir._crossing.graphs import build_graph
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
        graph = build_graph(native, builder)
        graph.set_codegen(codegen_of(native))
        module = _torch_private.uncompiled_module(graph, native.name)
        for name, child in native.children:
            if isinstance(child, _native.GraphModule):
                _torch_private.members(module).children[name] = _with_nested_graphs(child, builder)
    return module
