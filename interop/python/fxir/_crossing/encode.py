"""The constants that the native Encoder does not know: torch's, and those with a name."""

from typing import Any

import torch

from fxir._crossing import symbolic, tensors
from fxir._native import Arg
from fxir._objects.names import bare_name, importable_name

_TAGS = {torch.dtype: Arg.dtype, torch.layout: Arg.layout, torch.memory_format: Arg.memory_format}


def encode(value: Any) -> Arg:
    """The value's exact form in the IR, or else an opaque handle."""
    if isinstance(value, torch.Tensor):
        return tensors.encode(value) if tensors.is_plain(value) else Arg.opaque(value)
    return encode_scalar(value) or Arg.opaque(value)


def encode_tag(value: Any) -> Arg | None:
    """A dtype, layout or memory format."""
    make = _TAGS.get(type(value))
    return make(bare_name(value)) if make else None


def encode_scalar(value: Any) -> Arg | None:
    """The exact form of a value that is neither a tensor nor a container, if it has one."""
    if tag := encode_tag(value):
        return tag
    if isinstance(value, torch.device):
        return Arg.device(str(value))
    if isinstance(value, torch.qscheme):
        return Arg.function(("torch", bare_name(value)))
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return symbolic.encode_number(value)
    if hasattr(type(value), "__members__"):  # Python's enums, and pybind11's.
        name = importable_name(type(value))
        return (
            Arg.enum_member(name, value.name)
            if name and value.name in type(value).__members__
            else None
        )
    if isinstance(value, type | type(torch)) or (
        callable(value) and not isinstance(value, torch.nn.Module)
    ):
        name = importable_name(value)
        return name and (Arg.cls(name) if isinstance(value, type) else Arg.function(name))
    return None


def encode_tuple(value: tuple[Any, ...], as_tuple: Arg, exact: bool) -> Arg:
    """An instance of a subclass of tuple, given its items as a plain one."""
    if isinstance(value, torch.Size):
        return Arg.size(as_tuple.items)
    if not hasattr(value, "_fields"):
        return Arg.opaque(value) if exact else as_tuple
    if name := importable_name(type(value)):
        return Arg.named_tuple(name, as_tuple.items)
    return Arg.instance(("fxir", "named_tuple"), [Arg.opaque(type(value)), *as_tuple.items])
