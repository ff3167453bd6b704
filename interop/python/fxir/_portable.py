"""The saved form of an object that rides along in memory as an opaque handle.

Each becomes an `Arg.instance`: a class's name and plain state. `_instances` rebuilds them.
"""

import collections
import dataclasses
import functools
import sys
import types
from typing import Any

import sympy
import torch

from fxir import _encode, _instances, _tensors, _torch_private
from fxir._error import Error
from fxir._names import bare_name, importable_name, type_text
from fxir._native import Arg, Encoder
from fxir._symbolic import to_tree


def lower(value: Any) -> Arg:
    """Raises an Error that gives the cause and the way out if there is no saved form."""
    return Encoder(_lower).constant(value)


def lower_metadata(value: Any) -> Arg | None:
    """Plain data only; None for all else, such as torch's records of where a node came from."""
    if _torch_private.is_provenance(value):
        return None
    try:
        return Encoder(_lower_data).constant(value)
    except Error:
        return None


def _lower_data(value: Any, encoder: Encoder) -> Arg:
    is_dynamos = type(value).__module__.startswith(("torch._dynamo", "torch._guards"))
    if not is_dynamos and (lowered := _encode.encode_tag(value) or _lower_tuple(value, encoder)):
        return lowered  # What most metadata is made of.
    is_record = dataclasses.is_dataclass(value) or isinstance(value, types.SimpleNamespace)
    if not (is_dynamos or isinstance(value, torch.Tensor)):
        if lowered := _lower_known(value, encoder):
            return lowered
        if is_record:
            return _lower(value, encoder)
    raise Error("not plain data")


def _lower(value: Any, encoder: Encoder) -> Arg:
    if isinstance(value, torch.Tensor):
        return _lower_tensor(value, encoder)
    if lowered := _lower_known(value, encoder):
        return lowered
    name = importable_name(type(value))
    if name and _instances.is_plain_class(type(value)):
        return Arg.instance(name, [encoder.constant(_instances.state_of(value))])
    raise Error(_refusal(value), "unsupported")


def _instance(name: str, encoder: Encoder, *state: Any) -> Arg:
    module, _, path = name.rpartition(".")
    return Arg.instance((module, path), [encoder.constant(item) for item in state])


def _lower_known(value: Any, encoder: Encoder) -> Arg | None:
    if scalar := _encode.encode_scalar(value):
        return scalar
    if as_tuple := _lower_tuple(value, encoder):
        return as_tuple
    parts = _container_parts(value) or _torch_parts(value) or _python_parts(value)
    return _instance(parts[0], encoder, *parts[1:]) if parts else None


def _lower_tuple(value: Any, encoder: Encoder) -> Arg | None:
    if isinstance(value, torch.Size):
        return Arg.size(list(map(encoder.constant, value)))
    if not (isinstance(value, tuple) and hasattr(value, "_fields")):
        return None
    if name := importable_name(type(value)):
        return Arg.named_tuple(name, list(map(encoder.constant, value)))
    return _instance("fxir.named_tuple", encoder, type(value), *value)


def _container_parts(value: Any) -> tuple[Any, ...] | None:
    kind = type(value)
    name = f"{kind.__module__}.{kind.__name__}"
    if kind in (set, frozenset):
        return name, sorted(value, key=repr)  # So that the same set gives the same bytes.
    if kind in (collections.OrderedDict, torch.fx.immutable_collections.immutable_dict):
        return name, dict(value)
    if kind is torch.fx.immutable_collections.immutable_list:
        return name, list(value)
    if kind is collections.defaultdict:
        return name, value.default_factory, dict(value)
    if kind is collections.deque:
        return name, list(value), value.maxlen
    if kind is bytearray:
        return name, bytes(value)
    if kind is types.SimpleNamespace:
        return name, vars(value)
    return None


def _torch_parts(value: Any) -> tuple[Any, ...] | None:
    if isinstance(value, sympy.Basic):
        return "fxir.expression", _without_enums(to_tree(value))
    if bounds := _torch_private.range_bounds(value):
        return "fxir.value_range", *bounds
    if _torch_private.is_tree_spec(value):
        return "fxir.tree_spec", *_torch_private.tree_spec_parts(value)
    if packed := _torch_private.unpack_quantized_weights(value):
        return "fxir.packed_weights", *packed
    return None


def _without_enums(tree: Any) -> Any:
    """A bare sympy expression has no shape environment, so a symbol is a name and assumptions."""
    if not isinstance(tree, tuple):
        return tree
    if tree[0] == "Symbol":
        return "Symbol", tree[1], tree[2].name == "INT", *tree[6:8]
    return tuple(map(_without_enums, tree))


def _python_parts(value: Any) -> tuple[Any, ...] | None:
    numpy = sys.modules.get("numpy")
    if type(value) is functools.partial:
        return "functools.partial", value.func, value.args, value.keywords
    if isinstance(value, str) and type(value) is str:  # Only one with a lone surrogate gets here.
        return "builtins.str", value.encode(errors="surrogatepass")
    if (
        isinstance(value, types.GenericAlias | types.UnionType)
        or type(value).__module__ == "typing"
    ):
        return "fxir.annotation", type_text(value)
    if isinstance(value, type) and _is_bare_named_tuple(value):
        return "collections.namedtuple", value.__name__, value.__module__, value._fields  # type: ignore[attr-defined]
    if numpy and (type(value) is numpy.ndarray or isinstance(value, numpy.generic)):
        shape = value.shape if isinstance(value, numpy.ndarray) else None
        if value.dtype.kind in "biufc":
            return "numpy.ndarray", value.dtype.str, shape, value.tobytes()
    return None


def _is_bare_named_tuple(kind: type) -> bool:
    """Whether the class is a named tuple to which nothing has been added."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    twin = collections.namedtuple("twin", kind._fields, rename=True)  # type: ignore[misc]
    added = set(vars(kind)) - set(vars(twin)) - {"__annotations__", "__orig_bases__"}
    return not added and not getattr(kind, "_field_defaults", None)


def _lower_tensor(tensor: torch.Tensor, encoder: Encoder) -> Arg:
    if _tensors.is_plain(tensor):
        return _tensors.encode(tensor)
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_nested:
        raise Error(_refusal(tensor), "unsupported")
    data = tensor.detach()
    if tensor.layout == torch.strided and not tensor.is_quantized:
        resolved = data.resolve_conj().resolve_neg().requires_grad_(tensor.requires_grad)
        if _tensors.is_plain(resolved):
            return _tensors.encode(resolved)
    elif tensor.is_quantized:
        return _instance("fxir.quantized_tensor", encoder, *_torch_private.quantized_parts(data))
    elif parts := _torch_private.sparse_parts(data):
        layout, size = bare_name(tensor.layout), tuple(tensor.shape)
        return _instance("fxir.sparse_tensor", encoder, layout, size, tensor.requires_grad, *parts)
    raise Error(_refusal(tensor), "unsupported")


def _refusal(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {type(value).__name__} of this kind has no saved form; make it a plain tensor"
    if isinstance(value, torch.nn.Module):
        return (
            f"this {type(value).__name__} cannot be rebuilt from its class and state; "
            "use a plain nn.Module, registered as a submodule"
        )
    if isinstance(value, types.MethodType):
        return f"{value.__qualname__} is bound to another object; use a module-level function"
    named = value if isinstance(value, type | types.FunctionType) else type(value)
    if importable_name(named) is None:
        what = "the class" if isinstance(named, type) else "the function"
        return (
            f"{what} {named.__module__}.{named.__qualname__} has no importable name; "
            "define it at the top level of a module, or remove it before saving"
        )
    return (
        f"a {type_text(named)} is more than its attributes, and has no saved form; "
        "replace it with plain data, or remove it before saving"
    )
