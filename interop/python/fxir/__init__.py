"""torch.fx's graph IR in C++: export any FX graph, edit and analyse it natively, and run it again.

Importing this package does not import torch.
"""

from fxir import (
    _loader,  # noqa: F401 (it must load the native module before any other does)
    runtime,
)
from fxir._api.compare import diff, structural_hash, structurally_equal
from fxir._api.cost import Cost, CostReport, Work, cost
from fxir._api.decompose import UndecomposedCall, decompose
from fxir._api.files import from_bytes, load, parse, save
from fxir._api.folding import fold_constants
from fxir._api.layers import Layer, draw, extract, layers
from fxir._api.memory import MemoryPlan, PlannedBuffer, plan_memory
from fxir._api.operators import (
    Call,
    OperatorInfo,
    list_operators,
    register_operator,
    resolve_call,
    verify,
)
from fxir._api.passes import backend, list_passes, register_pass
from fxir._api.rewrite import Match, apply_rules, explain_pattern, find_pattern, replace_pattern
from fxir._api.shapes import CallShapes, Shape, Shapes, infer_shapes, record_shapes, specialize
from fxir._api.split import split, split_supported
from fxir._error import ArgumentError, Error
from fxir._extension import load_plugin
from fxir._front_ends.capture import capture, from_torchscript
from fxir._front_ends.fx import edit, from_fx
from fxir._fx_api import private_names as _private_names  # noqa: F401 (it completes the classes)
from fxir._module import GraphModule
from fxir._native import EffectAnalysis, Effects, Expr, Graph, Node
from fxir._native import version as __version__
from fxir._objects.arguments import map_aggregate, map_arg
from fxir._passes import PassReport
from fxir._signature import GraphSignature

__all__ = [
    "ArgumentError",
    "Call",
    "CallShapes",
    "Cost",
    "CostReport",
    "EffectAnalysis",
    "Effects",
    "Error",
    "Expr",
    "Graph",
    "GraphModule",
    "GraphSignature",
    "Layer",
    "Match",
    "MemoryPlan",
    "Node",
    "OperatorInfo",
    "PassReport",
    "PlannedBuffer",
    "Shape",
    "Shapes",
    "UndecomposedCall",
    "Work",
    "__version__",
    "apply_rules",
    "backend",
    "capture",
    "cost",
    "decompose",
    "diff",
    "draw",
    "edit",
    "explain_pattern",
    "extract",
    "find_pattern",
    "fold_constants",
    "from_bytes",
    "from_fx",
    "from_torchscript",
    "infer_shapes",
    "layers",
    "list_operators",
    "list_passes",
    "load",
    "load_plugin",
    "map_aggregate",
    "map_arg",
    "parse",
    "plan_memory",
    "record_shapes",
    "register_operator",
    "register_pass",
    "replace_pattern",
    "resolve_call",
    "runtime",
    "save",
    "specialize",
    "split",
    "split_supported",
    "structural_hash",
    "structurally_equal",
    "verify",
]
