"""Giving a graph to a module, as `GraphModule(root, graph)` and `m.graph = graph` do.

In C++ each graph lies in exactly one module. So a new `Graph()` has an empty module of its own, and
is marked as *unclaimed* until a module takes it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from fxir import _hooks, _native
from fxir._error import ArgumentError, expect
from fxir._objects.notes import GRAPH_ATTRIBUTE


def unclaimed(owner: Any = None) -> Callable[[], Any]:
    """The mark of an unclaimed graph. Calling it gives the module that FX would name as owner."""
    return type(None) if owner is None else weakref.ref(owner)


def module_for(root: Any, graph: _native.Graph) -> _native.GraphModule:
    """The module of `GraphModule(root, graph)`. A graph that another module has is copied."""
    expect(_native.Graph, "a fxir.Graph", graph=graph)
    table, native = _table_of(root), graph._module
    native.refresh_weights()
    if graph._unclaimed is None and not native.is_bare:
        native = native.clone()
    native.adopt_named(table)
    native.graph._unclaimed = None
    return native


def _table_of(root: Any) -> _native.Module:
    if isinstance(root, _hooks.GraphModule):
        root._native.refresh_weights()
        return root._native.clone()
    table = _native.Module.create()
    if root is None:
        return table
    from torch import nn

    reader = _hooks.LinkingReader(table)
    if not isinstance(root, Mapping):
        expect(nn.Module, "an nn.Module, a GraphModule or a dict", root=root)
        return reader.read(root)
    if not all(isinstance(path, str) for path in root):
        raise ArgumentError("the keys of `root` must be paths, each a str")
    for path, value in sorted(root.items(), key=lambda entry: entry[0].count(".")):
        reader.add(table, path, value)
    return table


def set_graph(module: Any, graph: _native.Graph) -> None:
    """Afterwards `module.graph is graph`. Another module that had it keeps a copy."""
    expect(_native.Graph, "a fxir.Graph", graph=graph)
    old = module.graph
    if graph is old:
        return
    for each in (old, graph):
        each._module.take_edits()
    if graph._unclaimed is None and not graph._module.is_bare:
        _exchange(graph, graph._module.clone().graph)
    source = graph._module
    _exchange(old, graph)
    graph._inherit_inputs(old)
    graph._unclaimed, old._unclaimed = None, unclaimed(module)
    source.is_bare = True


def _exchange(a: _native.Graph, b: _native.Graph) -> None:
    """Each graph goes to the other's module, with the attributes that were set on it."""
    modules = a._module, b._module
    a._swap(b)
    notes = [[entry for entry in m.meta if entry[0].startswith(GRAPH_ATTRIBUTE)] for m in modules]
    for native, own, given in zip(modules, notes, reversed(notes), strict=True):
        for key, _ in own:
            native.erase_meta(key)
        for key, arg in given:
            native.set_meta(key, arg)
        if wrapper := _hooks.GraphModule._wrappers.get(native.key):
            wrapper._attach(native)
