"""torch's tensors and the IR's views of storages, both ways.

No data is copied on the way in: the IR holds torch's storage, and reads it when it is saved.
"""

import contextlib
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import torch

from fxir import _native, _torch_private
from fxir._error import Error, expect
from fxir._objects.names import bare_name


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a dtype, strides and a storage's bytes say all that there is to say of it."""
    return (
        (type(tensor) in (torch.Tensor, torch.nn.Parameter) or _torch_private.is_fake(tensor))
        and tensor.layout == torch.strided
        and not (tensor.is_quantized or tensor.is_nested or tensor.is_conj() or tensor.is_neg())
        and _torch_private.has_storage(tensor)
        and all(type(n) is int for n in (*tensor.shape, *tensor.stride(), tensor.storage_offset()))
    )


def encode(tensor: torch.Tensor) -> _native.Arg:
    storage = tensor.untyped_storage()
    if tensor.is_meta and _bytes_reached(tensor) > storage.nbytes():  # As torch.export.load makes.
        return encode(_on_own_storage(tensor))
    return _native.Arg.tensor(
        tensor,
        bare_name(tensor.dtype),
        tensor.shape,
        tensor.stride(),
        int(tensor.storage_offset()),
        str(tensor.device),
        tensor.requires_grad,
        storage,
        _torch_private.storage_address(storage),
        storage.device.type != "meta",
    )


def _bytes_reached(tensor: torch.Tensor) -> int:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return (int(tensor.storage_offset()) + last + 1) * tensor.itemsize if tensor.numel() else 0


def _on_own_storage(meta: torch.Tensor) -> torch.Tensor:
    with _torch_private.real_tensors():
        own = torch.empty_strided(meta.shape, meta.stride(), dtype=meta.dtype, device="meta")
        if isinstance(meta, torch.nn.Parameter):
            return torch.nn.Parameter(own, meta.requires_grad)
        return own.requires_grad_(meta.requires_grad)


def separate_meta_weights(native: _native.Module, values: Mapping[str, Any]) -> None:
    """Undoes the false ties of torch.export.load, which puts all meta weights on one storage.

    `values` are the weights' fake tensors by path, which share storages as the model's did.
    """
    sharing: dict[int, list[tuple[str, _native.Tensor]]] = {}
    for path, fake in values.items():
        if _torch_private.is_fake(fake) and fake.device.type == "meta":
            weight = native.find_attribute(path)
            if (
                weight is not None
                and weight.kind == "tensor"
                and weight.as_tensor().device == "meta"
            ):
                tensor = weight.as_tensor()
                sharing.setdefault(tensor.storage_key, []).append((path, tensor))
    for weights in sharing.values():
        storages = (values[path].untyped_storage() for path, _ in weights)
        if len(set(map(_torch_private.storage_address, storages))) > 1:
            own = {tensor.key: encode(_on_own_storage(tensor.origin)) for _, tensor in weights}  # type: ignore[arg-type]
            for path, tensor in weights:
                _replace_weight(native, path, own[tensor.key])


def _replace_weight(native: _native.Module, path: str, weight: _native.Arg) -> None:
    parent, _, name = path.rpartition(".")
    holder: Any = native.find_submodule(parent)
    if name in dict(holder.parameters):
        holder.add_parameter(name, weight)
    elif name in dict(holder.buffers):
        holder.add_buffer(name, weight, holder.is_persistent(name))
    else:
        holder.set_setting(name, weight)


def present_form(tensor: _native.Tensor) -> _native.Arg:
    """What stands for a weight that torch has given other memory or another layout."""
    live: Any = tensor.origin
    if is_plain(live):
        with contextlib.suppress(Error):
            return encode(live)
        if live.untyped_storage() is tensor.storage_origin and list(live.shape) == tensor.sizes:
            return tensor.as_arg()  # Its memory was freed: analyses still work, and a read refuses.
    return _native.Arg.opaque(live)


def host_slice(storage: torch.UntypedStorage, offset: int, size: int) -> Any:
    """Some bytes of a storage, in the CPU's memory."""
    if offset + size > storage.nbytes():
        raise Error("a weight's storage was shrunk or freed after the graph was read")
    return storage[offset : offset + size].cpu()


def device_name(device: Any) -> str:
    """As a tensor on that device would give it: "cuda" is "cuda:0"."""
    expect(str | torch.device, "a device or its name", device=device)
    try:
        place = torch.device(device)
    except RuntimeError as error:
        raise Error(f"there is no device '{device}': {error}") from None
    return place.type if place.type in ("cpu", "meta") else f"{place.type}:{place.index or 0}"


class TensorBuilder:
    """Makes one torch tensor for each of the IR's, and one storage for each of its storages."""

    def __init__(self) -> None:
        # Each entry keeps the native object, so that its key is not reused.
        self._tensors: dict[int, tuple[_native.Tensor, torch.Tensor]] = {}
        self._storages: dict[int, tuple[_native.Tensor, torch.UntypedStorage]] = {}
        self._warned = False

    def build(self, tensor: _native.Tensor, parameters: Collection[int]) -> torch.Tensor:
        if tensor.key not in self._tensors:
            with _torch_private.real_tensors():
                storage = self._storage(tensor)
                view = torch.empty(0, dtype=getattr(torch, tensor.dtype), device=storage.device)
                view.set_(storage, tensor.offset, tensor.sizes, tensor.strides)
                if tensor.key in parameters:
                    view = torch.nn.Parameter(view, requires_grad=False)
                self._tensors[tensor.key] = tensor, view.requires_grad_(tensor.requires_grad)
        return self._tensors[tensor.key][1]

    def _storage(self, tensor: _native.Tensor) -> Any:
        origin: Any = tensor.storage_origin
        if origin is not None and (not tensor.has_data or str(origin.device) == tensor.device):
            return origin
        if tensor.storage_key not in self._storages:
            storage = self._read(tensor) if tensor.has_data else self._stand_in(tensor)
            self._storages[tensor.storage_key] = tensor, storage
        return self._storages[tensor.storage_key][1]

    def _read(self, tensor: _native.Tensor) -> torch.UntypedStorage:
        data = torch.empty(tensor.storage_size, dtype=torch.uint8, device="cpu")
        tensor.read_storage(data.data_ptr())
        try:
            return data.to(tensor.device).untyped_storage()
        except (AssertionError, RuntimeError) as error:
            raise Error(
                f"a weight belongs on '{tensor.device}', which cannot be used here ({error}); "
                "move the model to the CPU before saving it",
                "unsupported",
            ) from None

    def _stand_in(self, tensor: _native.Tensor) -> torch.UntypedStorage:
        tensor.refuse_missing_weights()
        if tensor.storage_size == 0 and tensor.device == "cpu":
            return torch.UntypedStorage(0)
        if tensor.device != "meta" and not self._warned:
            self._warned = True
            warnings.warn(
                "this module came without its weights, so they are meta tensors; "
                "supply them with load_state_dict(weights, assign=True)",
                stacklevel=2,
            )
        return torch.UntypedStorage(tensor.storage_size, device="meta")
