"""The Python call that does what one TorchScript operator does.

Tensor operators keep their ATen overload. Those on numbers, lists and dicts become Python's own:
through torch.ops a list is copied on the way in, so a write to it would be lost.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import fx

from fxir import _torch_private, runtime


class Unsupported(Exception):
    """A node has no translation. The message is the cause."""


@dataclasses.dataclass(frozen=True)
class Call:
    target: Callable[..., Any] | str  # A string names a method.
    args: Sequence[Any]
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    is_foldable: bool = False  # With constant arguments, it may be made during translation.
    returns_self: bool = False  # TorchScript's result is the first argument, whatever Python's is.


_COMPARISONS = {
    f"aten::{name}": getattr(operator, name) for name in ["eq", "ne", "lt", "le", "gt", "ge"]
}
_ON_ANYTHING = {
    "aten::__is__": operator.is_,
    "aten::__isnot__": operator.is_not,
    "aten::__not__": operator.not_,
    "prim::TupleIndex": operator.getitem,
}
_ON_SCALARS = _COMPARISONS | {
    "aten::add": operator.add,
    "aten::sub": operator.sub,
    "aten::mul": operator.mul,
    "aten::neg": operator.neg,
    "aten::__and__": operator.and_,
    "aten::__or__": operator.or_,
}
# On floats these differ from Python's at zero.
_ON_INTS = {"aten::floordiv": operator.floordiv, "aten::remainder": operator.mod}
_CONTAINER_READS: dict[str, Callable[..., Any]] = {
    "aten::__getitem__": operator.getitem,
    "aten::select": operator.getitem,
    "aten::len": len,
}
_CONTAINER_COPIES: dict[str, Callable[..., Any]] = {
    "aten::add": operator.add,
    "aten::mul": operator.mul,
    "aten::list": list,
    "aten::dict": dict,
}
_CONTAINER_WRITES: dict[str, Callable[..., Any] | str] = {
    "aten::_set_item": operator.setitem,
    "aten::Delete": operator.delitem,
    "aten::add_": operator.iadd,
    "aten::mul_": operator.imul,
    **{
        f"aten::{name}": name
        for name in ["append", "extend", "insert", "clear", "reverse", "update"]
    },
}
_CONTAINER_METHODS = {
    f"aten::{name}": name for name in ["pop", "popitem", "get", "setdefault", "copy"]
}

_SCALAR_KINDS = {"IntType", "FloatType", "BoolType", "StringType", "EnumType"}
# torch.ops cannot convert an argument for a parameter of such a type.
_GENERIC_KINDS = {"VarType", "AnyEnumType", "AnyClassType"}
_DTYPE_OF_KIND = {
    "BoolType": torch.bool,
    "IntType": torch.int64,
    "FloatType": torch.float64,
    "ComplexType": torch.complex128,
}
_CLASS_OF_KIND = {
    "TensorType": "Tensor",
    "IntType": "int",
    "FloatType": "float",
    "ComplexType": "complex",
    "BoolType": "bool",
    "StringType": "str",
    "NoneType": "NoneType",
    "ListType": "list",
    "AnyListType": "list",
    "TupleType": "tuple",
    "AnyTupleType": "tuple",
    "DictType": "dict",
    "DeviceObjType": "device",
}


def is_container(value: torch.Value) -> bool:
    return value.type().kind() in ("ListType", "DictType")


def types_within(script_type: Any) -> Iterator[Any]:
    """The type itself and those of its items, at any depth, but not of an object's attributes."""
    yield script_type
    if script_type.kind() != "ClassType":
        for inner in script_type.containedTypes():
            yield from types_within(inner)


def written_container(node: torch.Node) -> torch.Value | None:
    """The list or dict whose items `node` replaces, adds or removes."""
    if node.inputsSize() == 0 or not is_container(node.inputsAt(0)):
        return None
    schema = _torch_private.script_schema(node)
    # The foreach operators write to the tensors in their list, and not to the list.
    writes = schema and schema.arguments[0].is_write and "::_foreach_" not in node.kind()
    return node.inputsAt(0) if writes else None


def named_tuple_call(tuple_type: Any, values: Sequence[Any]) -> Call | None:
    """Nothing for a plain tuple."""
    if not tuple_type.annotation_str.startswith("__torch__."):
        return None
    text = _torch_private.describe_script_type(tuple_type)
    fields, depth = [], 0
    for name, bracket in re.findall(r"(\w+) : |([()])", text):
        depth += {"(": 1, ")": -1, "": 0}[bracket]
        if name and depth == 1:
            fields.append(name)
    name = tuple_type.annotation_str.rpartition(".")[2]
    return Call(runtime.named_tuple, (name, tuple(fields), tuple(values)))


def call_for(node: torch.Node, args: Sequence[Any]) -> Call:
    """`args` stand for the node's inputs. Raises Unsupported."""
    return (
        _special_call(node, args)
        or _scalar_call(node, args)
        or _container_call(node, args)
        or _overload_call(node, args)
    )


def _special_call(node: torch.Node, args: Sequence[Any]) -> Call | None:
    match node.kind():
        case "prim::RaiseException":
            return Call(runtime.fail, args)
        case "prim::Print":
            return Call(print, args)
        case "aten::warn":
            return Call(warnings.warn, args[:1])
        case "aten::format":
            return Call(runtime.format_text, args, is_foldable=True)
        case "aten::percentFormat":
            return Call(operator.mod, (args[0], tuple(args[1:])))
        case "aten::str":
            return Call(runtime.format_text, ("{}", *args), is_foldable=True)
        case "aten::tensor" | "aten::as_tensor" if is_container(node.inputsAt(0)):
            return _tensor_of_list(node, *args)
        case "aten::mul" if is_container(node.inputsAt(1)):
            return Call(operator.mul, args)
        case "aten::eq" | "aten::ne" | "aten::__contains__" if _may_compare_dtype(node, args):
            return _overload_call(node, args)
        case "prim::CreateObject":
            return Call(runtime.new_object, ())
        case "prim::isinstance":
            return Call(runtime.is_instance, (args[0], _tested_classes(node)))
        case "prim::tolist":
            return Call("tolist", args[:1])
        case "prim::NumToTensor" if node.inputsAt(0).type().kind() == "IntType":
            options = {"dtype": torch.int64, "device": torch.device("cpu")}
            return Call(torch.ops.aten.scalar_tensor.default, args, options)
        case "prim::device":
            return Call(getattr, (args[0], "device"))
        case "aten::dim":
            return Call("dim", args)
        case "aten::size" if len(args) == 2:
            return Call("size", args)
        case "prim::ConstantChunk":
            return Call(torch.chunk, (args[0], node.i("chunks"), node.i("dim")))
        case "aten::dict" if not args:
            return Call(dict, ())
    return None


def _tensor_of_list(
    node: torch.Node, data: Any, dtype: Any, device: Any, requires_grad: Any = False
) -> Call:
    *_, item = types_within(node.inputsAt(0).type())
    if item.kind() not in _DTYPE_OF_KIND:
        raise Unsupported(f"a tensor cannot be made of a list of {item.annotation_str}")
    exact = _DTYPE_OF_KIND[item.kind()]
    if not isinstance(dtype, fx.Node):
        # Floats get the default dtype. Ints and bools keep theirs, even in an empty list.
        implied = None if exact.is_floating_point or exact.is_complex else exact
        dtype = _enum_members().get(("ScalarTypeType", dtype), implied)
        options = {"dtype": dtype, "device": device, "requires_grad": requires_grad}
        return Call(torch.tensor, (data,), options)
    if node.inputsAt(1).type().kind() != "IntType":
        raise Unsupported("whether it is given a dtype is decided at run time")
    # The dtype is an int at run time, which only torch.ops takes.
    made = Call(torch.tensor, (data,), {"dtype": exact, "device": device})
    cast = Call(torch.ops.aten.to.dtype, (made, dtype))
    return cast if requires_grad is False else Call("requires_grad_", (cast, requires_grad))


def _may_compare_dtype(node: torch.Node, args: Sequence[Any]) -> bool:
    """A caller may pass a dtype for an int. torch.ops converts it; Python finds the two unequal."""
    types = [value.type() for value in node.inputs()]
    kinds = {inner.kind() for each in types for inner in types_within(each)}
    return kinds - {"ListType"} == {"IntType"} and any(map(_may_be_callers, args))


def _may_be_callers(arg: Any) -> bool:
    """Whether a value may be an input, an item of one, or one that a branch or loop handed on."""
    while isinstance(arg, fx.Node) and arg.target is operator.getitem:
        arg = arg.args[0]
    return isinstance(arg, fx.Node) and (
        arg.op == "placeholder" or arg.target in (runtime.branch, runtime.loop)
    )


def _tested_classes(node: Any) -> tuple[str, ...]:
    """Python cannot tell a List[int] from a List[str], so no such choice may be open."""
    tested = node.inputsAt(0).type()
    possible = [member.kind() for member in tested.containedTypes()]
    classes = []
    for wanted in node.tys("types"):
        is_open = tested.kind() == "AnyType" or possible.count(wanted.kind()) > 1
        if wanted.kind() not in _CLASS_OF_KIND or (wanted.containedTypes() and is_open):
            raise Unsupported(f"Python cannot test a value for the type {wanted.annotation_str}")
        classes.append(_CLASS_OF_KIND[wanted.kind()])
    return tuple(classes)


def _scalar_call(node: torch.Node, args: Sequence[Any]) -> Call | None:
    kinds = {value.type().kind() for value in node.inputs()}
    function: Any = (
        _ON_ANYTHING.get(node.kind())
        or (_ON_SCALARS.get(node.kind()) if kinds <= _SCALAR_KINDS else None)
        or (_ON_INTS.get(node.kind()) if kinds == {"IntType"} else None)
    )
    return Call(function, args, is_foldable=True) if function else None


def _container_call(node: torch.Node, args: Sequence[Any]) -> Call | None:
    if not args or not is_container(node.inputsAt(0)):
        return None
    kind = node.kind()
    if kind in _CONTAINER_READS:
        return Call(_CONTAINER_READS[kind], args, is_foldable=True)
    if kind in _CONTAINER_COPIES:
        return Call(_CONTAINER_COPIES[kind], args)
    if kind in _CONTAINER_WRITES:
        return Call(_CONTAINER_WRITES[kind], args, returns_self=True)
    if kind in _CONTAINER_METHODS:
        return Call(_CONTAINER_METHODS[kind], args)
    if kind == "aten::slice":
        return Call(operator.getitem, (args[0], slice(*args[1:])))
    if kind == "aten::__contains__" and (
        node.inputsAt(0).type().kind() == "DictType"
        or node.inputsAt(1).type().kind() in _SCALAR_KINDS
    ):
        return Call(operator.contains, args)
    if kind in ("aten::keys", "aten::values", "aten::items"):
        return Call(list, (Call(kind.removeprefix("aten::"), args),))
    if kind in ("aten::sort", "aten::sorted"):
        if any(inner.kind() == "ClassType" for inner in types_within(node.inputsAt(0).type())):
            raise Unsupported("Python cannot call the `__lt__` of a TorchScript class")
        if kind == "aten::sorted":
            return Call(sorted, args)
        return Call("sort", args[:1], {"reverse": args[1]})
    if kind == "aten::remove":
        return Call("remove", args)
    return None


def _overload_call(node: torch.Node, args: Sequence[Any]) -> Call:
    schema = _torch_private.script_schema(node)
    if (
        schema is None
        or len(schema.arguments) != len(args)
        or written_container(node)
        or any(t.kind() in _GENERIC_KINDS for p in schema.arguments for t in types_within(p.type))
    ):
        raise Unsupported("it has no counterpart in Python")
    namespace, _, name = schema.name.partition("::")
    try:
        packet = getattr(getattr(torch.ops, namespace), name)
        overload = getattr(packet, schema.overload_name or "default")
    except (AttributeError, RuntimeError):
        raise Unsupported("torch.ops does not offer it") from None
    positional, keywords = [], {}
    for parameter, arg in zip(schema.arguments, args, strict=True):
        arg = _enum_member(parameter, arg)
        if parameter.kwarg_only:
            keywords[parameter.name] = arg
        else:
            positional.append(arg)
    return Call(overload, positional, keywords)


def _enum_member(parameter: Any, arg: Any) -> Any:
    """TorchScript holds a dtype, a layout and a memory format as an int."""
    if type(arg) is not int:
        return arg
    declared = parameter.real_type
    if declared.kind() == "OptionalType":
        declared = declared.getElementType()
    return _enum_members().get((declared.kind(), arg), arg)


@functools.cache
def _enum_members() -> dict[tuple[str, int], Any]:
    kinds = {
        torch.dtype: "ScalarTypeType",
        torch.layout: "LayoutType",
        torch.memory_format: "MemoryFormatType",
    }
    return {
        (kinds[type(member)], _torch_private.script_enum_code(member)): member
        for member in vars(torch).values()
        if type(member) in kinds
    }
