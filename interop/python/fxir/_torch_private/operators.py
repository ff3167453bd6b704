"""Operators, their schemas and the modules that register them."""

import contextlib
import pkgutil
import re
import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import fx

OPERATOR_HOMES = {
    "_c10d_functional": ["torch.distributed._functional_collectives"],
    "fsdp": ["torch.distributed.fsdp"],
    "inductor": ["torch._inductor.inductor_prims"],
    "prims": ["torch._prims", "torch._inductor.inductor_prims"],
    "quantized_decomposed": ["torch.ao.quantization.fx._decomposed"],
    "export": ["torch.export.custom_ops"],
}
# The modules that torch's own functions say they are from.
FUNCTION_MODULES = ("torch", "torch.nn.functional", "torch._C._nn")
# Where the functions are that no public module offers.
HIDDEN_FUNCTION_HOMES = ("torch._VF", "torch._C._VariableFunctions")


def is_part_of_ops(value: Any) -> bool:
    """Whether it is a namespace or an operator of `torch.ops`."""
    return type(value).__module__ == "torch._ops"


def ops_namespace(module: str) -> str | None:
    """The namespace in an operator's `__module__`, or None if that is a plain function's."""
    return module.split(".", 2)[2] if module.startswith(("torch._ops.", "torch.ops.")) else None


def printed_target(function: Any) -> str | None:
    try:
        return str(fx.Node._pretty_print_target(function))
    except (AttributeError, RuntimeError):
        return None


def operator_home_and_schema(operator: Any) -> tuple[str, str]:
    """The module that registers an operator, if it is one of Python's, and its schema."""
    if isinstance(operator, torch._ops.HigherOrderOperator):
        return type(operator).__module__, ""
    if isinstance(operator, torch._ops.OpOverloadPacket) and len(operator.overloads()) == 1:
        operator = getattr(operator, operator.overloads()[0])
    if not isinstance(operator, torch._ops.OpOverload):
        return "", ""
    if operator.namespace == "aten":
        return "", str(operator._schema)
    return _operator_home(operator), f"{operator._schema}{_effects_note(operator)}"


def _effects_note(operator: Any) -> str:
    """What torch knows of an operator's effects beside its schema, for the operator table."""
    from torch._higher_order_ops.effects import has_effects

    words = ["random"] if torch.Tag.nondeterministic_seeded in operator.tags else []
    marked = fx.node._side_effectful_functions
    if has_effects(operator) or operator in marked or operator.overloadpacket in marked:
        words.append("checks")
    return f" # {' '.join(words)}" if words else ""


def unwrap_custom_op(target: Any) -> Any:
    """The operator behind what torch.library.custom_op returns. Anything else as it is."""
    return target._opoverload if isinstance(target, torch.library.CustomOpDef) else target


def _operator_home(operator: Any) -> str:
    if definition := torch._library.custom_ops.OPDEFS.get(operator._schema.name):
        return str(getattr(definition._init_fn, "__module__", ""))
    with contextlib.suppress(AttributeError, RuntimeError):
        if place := re.search(r"registered at (.+\.py):\d+", operator._handle.debug()):
            for name, module in list(sys.modules.items()):
                if getattr(module, "__dict__", {}).get("__file__") == place[1]:
                    return name
    return operator.namespace if operator.namespace in sys.modules else ""


def modules_registering(namespace: str) -> Iterable[str]:
    """torch's own modules that add operators to a namespace when they are imported."""
    yield from OPERATOR_HOMES.get(namespace, [])
    if namespace == "higher_order":
        yield "torch._functorch.autograd_function"
        for module in pkgutil.iter_modules(torch._higher_order_ops.__path__):
            yield f"torch._higher_order_ops.{module.name}"
        yield "torch._dynamo"
