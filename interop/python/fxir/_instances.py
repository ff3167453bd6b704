"""Rebuilding the objects that `_portable` saved, from state alone: no code of a class is run."""

import collections
import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from fxir import _torch_private
from fxir._error import Error
from fxir._symbolic import make_symbol

if TYPE_CHECKING:
    from fxir._decode import Builder

# A class with one of these has more to it than its attributes.
LIFECYCLE = ("__new__", "__del__", "__reduce__", "__reduce_ex__", "__setstate__")
HEAP_TYPE = 1 << 9


def is_plain_class(kind: Any) -> bool:
    """Whether an instance is nothing but its attributes."""
    if not isinstance(kind, type) or issubclass(kind, torch.nn.Module | torch.fx.CodeGen):
        return False
    # A dataclass with slots is given a `__setstate__` that only fills them.
    return all(
        base.__flags__ & HEAP_TYPE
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


def _expression(builder: "Builder", tree: Any) -> Any:
    if isinstance(tree, tuple) and tree[0] == "Symbol":
        known = builder.world.known_symbol(tree[1])
        return make_symbol(*tree[1:]) if known is None else known
    if not isinstance(tree, tuple):
        return builder.world.expr(tree)
    return builder.world.apply(tree[0], [_expression(builder, operand) for operand in tree[1:]])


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


def makers(builder: "Builder") -> dict[str, Callable[..., Any]]:
    """What turns the state of each class that `_portable` knows into an instance."""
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
        "fxir.expression": functools.partial(_expression, builder),
        "fxir.named_tuple": named_tuple,
        "fxir.packed_weights": _torch_private.pack_quantized_weights,
        "fxir.quantized_tensor": _torch_private.quantized_tensor,
        "fxir.sparse_tensor": _sparse_tensor,
        "fxir.tree_spec": _torch_private.make_tree_spec,
        "fxir.unlisted": lambda name: builder.unlisted[name],
        "fxir.value_range": _torch_private.value_range,
    }
