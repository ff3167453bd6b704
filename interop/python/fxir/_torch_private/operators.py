"""Operators, their schemas and the modules that register them."""

import contextlib
import functools
import pkgutil
import re
import sys
from collections.abc import Iterable
from operator import setitem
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
# Where the functions are that no public module offers.
HIDDEN_FUNCTION_HOMES = ("torch._VF", "torch._C._VariableFunctions")


def is_part_of_ops(value: Any) -> bool:
    """Whether it is a namespace or an operator of `torch.ops`."""
    return type(value).__module__ == "torch._ops"


def operator_path(value: Any) -> str | None:
    """Where an operator lies under `torch.ops`, as in "aten.add.Tensor". None for anything else."""
    if isinstance(value, torch._ops.HigherOrderOperator):
        return f"higher_order.{value.name()}"
    is_operator = isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return str(value) if is_operator else None


def ops_namespace(module: str) -> str | None:
    """The namespace in an operator's `__module__`, or None if that is a plain function's."""
    return module.split(".", 2)[2] if module.startswith(("torch._ops.", "torch.ops.")) else None


def is_aten_overload(function: Any) -> bool:
    return isinstance(function, torch._ops.OpOverload) and function.namespace == "aten"


def printed_target(function: Any) -> str | None:
    try:
        return str(fx.Node._pretty_print_target(function))
    except (AttributeError, RuntimeError):
        return None


@functools.cache
def _schema_text(overload: Any) -> str:
    return str(overload._schema)


def operator_home_and_schema(operator: Any) -> tuple[str, str]:
    """The module that registers an operator, if it is one of Python's, and its schema.

    What torch knows of its effects follows the schema as a note: "... -> Tensor # random checks".
    """
    is_marked = is_marked_impure(operator)
    home, schema, words = "", "", ["checks"] if is_marked else []
    if isinstance(operator, torch._ops.OpOverloadPacket) and len(operator.overloads()) == 1:
        operator = getattr(operator, operator.overloads()[0])
    if isinstance(operator, torch._ops.HigherOrderOperator):
        home = type(operator).__module__
    elif isinstance(operator, torch._ops.OpOverload):
        schema = _schema_text(operator)
        if operator.namespace != "aten":  # The operator table knows the rest about those.
            from torch._higher_order_ops.effects import has_effects

            home = _operator_home(operator)
            words = ["random"] if torch.Tag.nondeterministic_seeded in operator.tags else []
            words += ["checks"] if is_marked or has_effects(operator) else []
    return home, f"{schema} # {' '.join(words)}".lstrip() if words else schema


def parameters_of(operator: Any) -> list[Any]:
    """Those of an overload's schema. Anything else has none."""
    is_overload = isinstance(operator, torch._ops.OpOverload)
    return list(operator._schema.arguments) if is_overload else []


def is_marked_impure(function: Any) -> bool:
    """Whether it was given to `torch.fx.node.has_side_effect`; or its packet or an overload was.

    torch marks a few functions itself, to make up for its dead code elimination knowing nothing of
    writes and modes. Those do not count.
    """
    own = (setitem, *fx.node._side_effectful_need_to_be_preserved_pre_dispatch)
    if any(function is each for each in own):
        return False
    marked = fx.node._side_effectful_functions
    if isinstance(function, torch._ops.OpOverloadPacket):
        overloads = [each for each in marked if isinstance(each, torch._ops.OpOverload)]
        if any(each.overloadpacket is function for each in overloads):
            return True
    packet = function.overloadpacket if isinstance(function, torch._ops.OpOverload) else function
    return not {id(function), id(packet)}.isdisjoint(map(id, marked))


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
