"""Tracing a function that uses nothing but torch, without symbolic_trace's set-up.

symbolic_trace patches nn.Module, `math` and every wrapped function, which takes far longer than
tracing a small pattern does. A function that can reach none of those gives the same graph without.
"""

from __future__ import annotations

import dis
import inspect
import types
from typing import Any

import torch
from torch import fx

from fxir import _native
from fxir._module import GraphModule

_CONSTANTS = (bool, int, float, str, type(None), torch.dtype)
_NAMESPACES = (torch, torch.nn.functional, torch.ops.aten)


def trace_if_simple(function: Any) -> GraphModule | None:
    if not inspect.isfunction(function) or not _is_simple(function):
        return None
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    try:
        result = function(*(fx.Proxy(graph.placeholder(name), tracer) for name in names))
        graph.output(tracer.create_arg(result))
    except Exception:  # symbolic_trace handles it, or says why not.
        return None
    leaves: list[Any] = []
    fx.node.map_aggregate([(node.args, node.kwargs) for node in graph.nodes], leaves.append)
    if any(isinstance(leaf, torch.Tensor) for leaf in leaves):
        return None  # symbolic_trace makes it an attribute of the module.
    native = _native.GraphModule.create()
    _native.import_nodes(native, list(graph.nodes), fx.Node, _native.Encoder())
    return GraphModule._wrap(native)


def _is_simple(function: types.FunctionType) -> bool:
    code = function.__code__
    if (
        function.__defaults__
        or code.co_kwonlyargcount
        or code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        or any(map(inspect.iscode, code.co_consts))
    ):
        return False
    steps = list(dis.get_instructions(code))
    if any(step.opname.startswith("IMPORT") for step in steps):
        return False
    names = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    try:
        values = [function.__globals__[name] for name in names]
        values += [cell.cell_contents for cell in function.__closure__ or ()]
    except (KeyError, ValueError):  # A builtin, which may be wrapped, or an empty cell.
        return False
    return all(
        type(value) in _CONSTANTS or any(value is each for each in _NAMESPACES) for value in values
    )
