"""Storages, and the parts of sparse and quantized tensors."""

import contextlib
import re
from typing import Any

import torch
from torch._subclasses.fake_tensor import (
    FakeTensor,
    unset_fake_temporarily,
)

from fxir._error import Error

# A fake tensor's field that gives `device` without a detour through the dispatcher.
FAKE_DEVICE = "_fake_device" if hasattr(FakeTensor, "fake_device") else "fake_device"
STRIDED = torch.strided


def is_fake(value: Any) -> bool:
    return isinstance(value, FakeTensor)


def tensor_attributes(tensor: Any) -> dict[str, Any]:
    """What was set on a tensor, less the marks that torch and transformers leave there."""
    if is_fake(tensor):
        return {}
    marks = {"_is_param", "_is_buffer", "_is_hf_initialized", "_has_dynamo_dim_marking"}
    if "_is_buffer" in vars(tensor):  # nn.Buffer
        marks.add("persistent")
    return {
        name: value
        for name, value in vars(tensor).items()
        if name not in marks and not name.startswith(("_dynamo_", "_specialize_on"))
    }


def has_storage(tensor: torch.Tensor) -> bool:
    return torch._C._has_storage(tensor) and not torch._is_functional_tensor(tensor)


def storage_address(storage: torch.UntypedStorage) -> int:
    return int(storage._cdata)


def real_tensors() -> contextlib.AbstractContextManager[Any]:
    """Suspends a fake mode that the caller may be in."""
    faking = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
    return unset_fake_temporarily() if faking else contextlib.nullcontext()


def raw_tensors() -> contextlib.AbstractContextManager[Any]:
    """Skips `__torch_function__`, the search for which takes longer than reading a size."""
    return torch._C.DisableTorchFunction()


def quantized_parts(tensor: torch.Tensor) -> tuple[Any, ...]:
    if tensor.dtype not in (torch.qint8, torch.quint8, torch.qint32):
        raise Error(f"a {tensor.dtype} tensor has no saved form; dequantize it", "unsupported")
    if tensor.qscheme() == torch.per_tensor_affine:
        return tensor.int_repr(), tensor.q_scale(), tensor.q_zero_point()
    scales, zero_points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
    return tensor.int_repr(), scales, zero_points, tensor.q_per_channel_axis()


def quantized_tensor(integers: torch.Tensor, scale: Any, *rest: Any) -> torch.Tensor:
    if isinstance(scale, torch.Tensor):
        return torch._make_per_channel_quantized_tensor(integers, scale, *rest)
    return torch._make_per_tensor_quantized_tensor(integers, scale, *rest)


def sparse_parts(tensor: torch.Tensor) -> tuple[Any, ...] | None:
    if tensor.layout == torch.sparse_coo:
        return tensor._indices(), tensor._values(), tensor.is_coalesced()
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return tensor.ccol_indices(), tensor.row_indices(), tensor.values()
    return None


PACKED_CLASS = re.compile(r"torch\.classes\.quantized\.(Linear|Conv2d|Conv3d)PackedParamsBase$")


def unpack_quantized_weights(packed: Any) -> tuple[Any, ...] | None:
    """The arguments from which a quantized layer's prepacked weights can be packed again."""
    if not isinstance(packed, torch.ScriptObject):
        return None
    kind = PACKED_CLASS.search(packed._type().qualified_name())  # type: ignore[attr-defined]
    if kind is None:
        return None
    ops, layer = torch.ops.quantized, kind[1].lower()
    weight, bias = getattr(ops, f"{layer}_unpack")(packed)
    if layer == "linear":
        return (layer, weight, bias) if weight.is_quantized else None
    if getattr(ops, f"{layer}_transpose")(packed):
        return None
    geometry = ("stride", "padding", "dilation", "groups")
    return layer, weight, bias, *(getattr(ops, f"{layer}_{name}")(packed) for name in geometry)


def pack_quantized_weights(layer: str, *arguments: Any) -> Any:
    if layer not in ("linear", "conv2d", "conv3d"):
        raise Error(f"there is no quantized layer '{layer}'", "malformed")
    return getattr(torch.ops.quantized, f"{layer}_prepack")(*arguments)
