"""Pickling an fx.GraphModule whose source fxir wrote.

FX pickles a module's source, and traces that again on loading. fxir's source reads globals that no
import can supply, such as tensors. So such a module is pickled by its nodes.
"""

import dataclasses
import functools
import importlib
import types
from typing import Any

import torch
from torch import fx

from fxir import _torch_private
from fxir._objects.names import bare_name, importable_name


@dataclasses.dataclass(frozen=True)
class _NodeName:
    name: str


@dataclasses.dataclass(frozen=True)
class _Global:
    """What pickle may fail to name: an operator, a memory format, or F.max_pool2d (a closure)."""

    module: str
    path: str


def pickle_by_nodes(module: fx.GraphModule) -> None:
    """Each GraphModule has a class of its own, so this affects no other."""
    type(module).__reduce__ = _reduce  # type: ignore[assignment, method-assign]


def _reduce(module: fx.GraphModule) -> tuple[Any, ...]:
    def stored(leaf: Any) -> Any:
        if isinstance(leaf, fx.Node):
            return _NodeName(leaf.name)
        if isinstance(leaf, torch.memory_format):
            return _Global("torch", bare_name(leaf))
        if isinstance(leaf, types.FunctionType) and (name := importable_name(leaf)):
            return _Global(*name)
        path = _torch_private.operator_path(leaf)
        return leaf if path is None else _Global("torch", f"ops.{path}")

    nodes = [
        (
            node.name,
            node.op,
            fx.node.map_aggregate((node.target, node.args, node.kwargs), stored),
            node.type,
            {key: node.meta[key] for key in ("is_wrapped", "stack_trace") if key in node.meta},
        )
        for node in module.graph.nodes
    ]
    kind, codegen = _torch_private.declared_class(module), _torch_private.codegen_of(module)
    arguments = kind, type(module).__name__, nodes, codegen
    return _rebuild, arguments, _torch_private.state_without_code(module)


def _rebuild(kind: type, name: str, nodes: list[Any], codegen: Any) -> fx.GraphModule:
    graph, built = fx.Graph(), dict[str, fx.Node]()

    def restored(leaf: Any) -> Any:
        if isinstance(leaf, _Global):
            module = importlib.import_module(leaf.module)
            return functools.reduce(getattr, leaf.path.split("."), module)
        return built[leaf.name] if isinstance(leaf, _NodeName) else leaf

    for node_name, op, call, annotation, meta in nodes:
        target, args, kwargs = fx.node.map_aggregate(call, restored)
        node = built[node_name] = graph.create_node(op, target, args, kwargs, node_name, annotation)
        node.meta = meta
        if node.name != node_name:  # FX avoids some names, such as `input`.
            node.name = node_name
    graph.set_codegen(codegen)
    module = _torch_private.blank_graph_module(kind, name)
    module.graph = graph
    return module
