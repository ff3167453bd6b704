"""The saved forms of the objects that the IR holds in memory as opaque handles, both ways.

`lower` turns each into an `Arg.instance`: a class's name and plain state. `makers` and `from_state`
rebuild it from that state alone, so loading a file runs no code of the class.
"""

import collections
import dataclasses
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, Protocol

import sympy
import torch

from fxir import _torch_private
from fxir._crossing import encode, tensors
from fxir._crossing.symbolic import FakeContext, make_symbol, to_tree
from fxir._error import Error
from fxir._native import Arg, Encoder
from fxir._objects.names import bare_name, importable_name, type_text

# A class with one of these has more to it than its attributes.
LIFECYCLE = ("__new__", "__del__", "__reduce__", "__reduce_ex__", "__setstate__")
# Bits of `type.__flags__`. A class that is written in Python has only the second.
IMMUTABLE_TYPE, HEAP_TYPE = 1 << 8, 1 << 9


# ---- Saving.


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
    is_dynamos = _torch_private.is_dynamos(value)
    if not is_dynamos and (lowered := encode.encode_tag(value) or _lower_tuple(value, encoder)):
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
    if name and is_plain_class(type(value)):
        return Arg.instance(name, [encoder.constant(state_of(value))])
    raise Error(_refusal(value), "unsupported")


def _instance(name: str, encoder: Encoder, *state: Any) -> Arg:
    module, _, path = name.rpartition(".")
    return Arg.instance((module, path), [encoder.constant(item) for item in state])


def _lower_known(value: Any, encoder: Encoder) -> Arg | None:
    if scalar := encode.encode_scalar(value):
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


def refuse_attributes(tensor: Any, what: str) -> None:
    """For a tensor that has no name in a module, under which its attributes could be noted."""
    for name in _torch_private.tensor_attributes(tensor):
        raise Error(
            f"{what} has the attribute '{name}', which is saved only for a plain tensor that a "
            "module holds directly; remove it before saving",
            "unsupported",
        )


def _lower_tensor(tensor: torch.Tensor, encoder: Encoder) -> Arg:
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        refuse_attributes(tensor, "the tensor")
    if tensors.is_plain(tensor):
        return tensors.encode(tensor)
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_nested:
        raise Error(_refusal(tensor), "unsupported")
    data = tensor.detach()
    if tensor.layout == torch.strided and not tensor.is_quantized:
        resolved = data.resolve_conj().resolve_neg().requires_grad_(tensor.requires_grad)
        if tensors.is_plain(resolved):
            return tensors.encode(resolved)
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


# ---- Loading.


class Context(Protocol):
    """What the objects of one module share while they are rebuilt."""

    unlisted: dict[str, torch.nn.Module]

    @property
    def fakes(self) -> FakeContext: ...

    def annotation(self, text: str) -> Any: ...


def is_plain_class(kind: Any) -> bool:
    """Whether an instance is nothing but its attributes."""
    if not isinstance(kind, type) or issubclass(kind, torch.nn.Module | torch.fx.CodeGen):
        return False
    # A dataclass with slots is given a `__setstate__` that only fills them.
    return all(
        base.__flags__ & (IMMUTABLE_TYPE | HEAP_TYPE) == HEAP_TYPE
        and all(
            getattr(vars(base)[name], "__module__", None) == "dataclasses"
            for name in LIFECYCLE
            if name in vars(base)
        )
        for base in kind.__mro__[:-1]
    )


def _slots(kind: type) -> dict[str, Any]:
    members = {name: member for base in kind.__mro__ for name, member in vars(base).items()}
    return {n: m for n, m in members.items() if isinstance(m, types.MemberDescriptorType)}


def state_of(value: Any) -> dict[str, Any]:
    filled = {name: getattr(value, name) for name in _slots(type(value)) if hasattr(value, name)}
    return {**filled, **getattr(value, "__dict__", {})}


def from_state(kind: Any, state: dict[str, Any]) -> Any:
    if not is_plain_class(kind):
        raise Error(f"{kind!r} cannot be rebuilt from its attributes", "unsupported")
    value, slots = object.__new__(kind), _slots(kind)
    for name, item in state.items():
        if name in slots:
            slots[name].__set__(value, item)
        else:
            vars(value)[name] = item
    return value


def named_tuple(kind: Any, *items: Any) -> Any:
    if not (isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")):
        raise Error(f"{kind!r} is not a named tuple", "malformed")
    if len(items) != len(kind._fields):
        raise Error(
            f"{kind.__name__} has {len(kind._fields)} fields, not {len(items)}", "malformed"
        )
    return tuple.__new__(kind, items)


@functools.cache
def _named_tuple_class(name: str, module: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields, rename=True, module=module)


def _array(dtype: str, shape: tuple[int, ...] | None, data: bytes) -> Any:
    import numpy

    flat = numpy.frombuffer(data, dtype)
    return flat[0] if shape is None else flat.reshape(shape).copy()


def _expression(builder: Context, tree: Any) -> Any:
    if isinstance(tree, tuple) and tree[0] == "Symbol":
        known = builder.fakes.known_symbol(tree[1])
        return make_symbol(*tree[1:]) if known is None else known
    if not isinstance(tree, tuple):
        return builder.fakes.expr(tree)
    return builder.fakes.apply(tree[0], [_expression(builder, operand) for operand in tree[1:]])


def _sparse_tensor(layout: str, size: tuple[int, ...], requires_grad: bool, *parts: Any) -> Any:
    options: dict[str, Any] = {"size": size, "check_invariants": True}
    if layout == "sparse_coo":
        indices, values, is_coalesced = parts
        tensor = torch.sparse_coo_tensor(indices, values, is_coalesced=is_coalesced, **options)
    else:
        tensor = torch.sparse_compressed_tensor(*parts, layout=getattr(torch, layout), **options)
    return tensor.requires_grad_(requires_grad)


def _of(kind: type, value: Any) -> Any:
    """Keeps a constructor from calling the methods of some other object."""
    if type(value) is not kind:
        raise TypeError(f"expected a {kind.__name__}, not a {type(value).__name__}")
    return value


def makers(builder: Context) -> dict[str, Callable[..., Any]]:
    """What turns the state of each class that `lower` knows into an instance."""
    frozen = torch.fx.immutable_collections
    return {
        "builtins.bytearray": lambda data: bytearray(_of(bytes, data)),
        "builtins.frozenset": lambda items: frozenset(_of(list, items)),
        "builtins.set": lambda items: set(_of(list, items)),
        "builtins.str": lambda data: _of(bytes, data).decode(errors="surrogatepass"),
        "collections.OrderedDict": lambda entries: collections.OrderedDict(_of(dict, entries)),
        "collections.defaultdict": lambda make, entries: collections.defaultdict(
            make, _of(dict, entries)
        ),
        "collections.deque": lambda items, most: collections.deque(_of(list, items), most),
        "collections.namedtuple": _named_tuple_class,
        "functools.partial": lambda f, args, kwargs: functools.partial(
            f, *_of(tuple, args), **_of(dict, kwargs)
        ),
        "numpy.ndarray": _array,
        "types.SimpleNamespace": lambda entries: types.SimpleNamespace(**_of(dict, entries)),
        f"{frozen.__name__}.immutable_dict": lambda entries: frozen.immutable_dict(
            _of(dict, entries)
        ),
        f"{frozen.__name__}.immutable_list": lambda items: frozen.immutable_list(_of(list, items)),
        "fxir.annotation": builder.annotation,
        "fxir.dumped_context": lambda text: _torch_private.DumpedContext(_of(str, text)),
        "fxir.expression": functools.partial(_expression, builder),
        "fxir.named_tuple": named_tuple,
        "fxir.packed_weights": _torch_private.pack_quantized_weights,
        "fxir.quantized_tensor": _torch_private.quantized_tensor,
        "fxir.sparse_tensor": _sparse_tensor,
        "fxir.tree_spec": _torch_private.make_tree_spec,
        "fxir.unlisted": lambda name: builder.unlisted[name],
        "fxir.value_range": _torch_private.value_range,
    }
