"""The hooks and guards that torch.export adds to a module."""

import inspect
from typing import Any

from torch import nn

from fxir._torch_private.classes import class_named, comes_from, is_unflattened
from fxir._torch_private.modules import add_hook

EXPORT_SETTINGS = ("range_constraints", "validate_inputs", "_ty")
# What the source of a guard calls.
GUARD_ASSERT = "torch._assert"


def checks_inputs_itself(module: Any) -> bool:
    return is_unflattened(module) and module.check_input_constraints


def is_guards_module(module: Any) -> bool:
    return type(module) is class_named("torch.export._unlift", "GuardsFn")


def is_exports_mode_switch(function: Any) -> bool:
    names = (f"ExportedProgram.module.<locals>.{name}" for name in ("_train", "_eval"))
    return comes_from(function, "torch.export.exported_program", *names)


def is_exports_input_check(hook: Any) -> bool:
    return comes_from(hook, "torch.export._unlift", "_check_input_constraints_pre_hook")


def is_exports_hook(hook: Any) -> bool:
    """The input check, or one of two hooks that do nothing unless an input is an nn.Module."""
    if comes_from(hook, "torch.export._unlift", "_create_stateful_graph_module.<locals>.<lambda>"):
        return not inspect.getclosurevars(hook).nonlocals["module_types"]
    return is_exports_input_check(hook)


def add_export_input_check(module: nn.Module) -> None:
    from torch.export._unlift import _check_input_constraints_pre_hook

    vars(module).setdefault("validate_inputs", True)
    add_hook(module, "_forward_pre_hooks", _check_input_constraints_pre_hook, ("with_kwargs",))


def guard_globals() -> dict[str, Any]:
    from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

    return dict(SYMPY_INTERP)


def unwrap_traceable(function: Any) -> Any:
    function = inspect.unwrap(function)
    if function.__module__ != "torch._dynamo.external_utils":
        return function
    return unwrap_traceable(inspect.getclosurevars(function).nonlocals["func"])


def traceable(function: Any) -> Any:
    import torch._dynamo

    return torch._dynamo.dont_skip_tracing(function)
