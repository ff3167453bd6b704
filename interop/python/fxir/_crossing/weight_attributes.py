"""The attributes that hang on a weight, such as `weight.gain = 3.0`, in a saved module.

In memory they need no help, since the weight is torch's own object. Just before a save they are
noted in the `meta` of the module that holds the weight, under "weight_attributes:" and its name.
"""

from collections.abc import Iterator
from typing import Any

import torch

from fxir import _native, _torch_private
from fxir._crossing import saved_forms
from fxir._error import Error
from fxir._native import Arg
from fxir._objects.names import dotted
from fxir._objects.notes import WEIGHT_ATTRIBUTES as PREFIX


def record(root: _native.Module, shared: list[tuple[str, _native.Tensor]], strict: bool) -> None:
    """Notes those of the `shared` tensors. If `strict`, refuses one that could not be saved."""
    live = {
        t.key: found for _, t in shared if (found := _torch_private.tensor_attributes(t.origin))
    }
    recorded = set()
    for path, module in root.modules():
        if not (live or any(key.startswith(PREFIX) for key, _ in module.meta)):
            continue
        for name, tensor in _weights(module):
            if tensor.key in live:
                if strict:
                    _check(dotted((path, name)), live[tensor.key])
                module.set_meta(PREFIX + name, Arg.opaque(live[tensor.key]))
                recorded.add(tensor.key)
            elif tensor.origin is not None:  # One that was loaded keeps the note that it came with.
                module.erase_meta(PREFIX + name)
    for place, tensor in shared if strict and live else ():
        if tensor.key not in recorded:
            saved_forms.refuse_attributes(tensor.origin, f"a tensor in '{place}'")


def notes_by_tensor(root: _native.Module) -> dict[int, Arg]:
    """The noted attributes of each weight that has some, by the weight's key."""
    notes: dict[int, Arg] = {}
    for _, module in root.modules():
        if own := {key: arg for key, arg in module.meta if key.startswith(PREFIX)}:
            notes |= {t.key: own[PREFIX + n] for n, t in _weights(module) if PREFIX + n in own}
    return notes


def restore(tensor: torch.Tensor, attributes: Any) -> None:
    if type(attributes) is not dict or any(hasattr(type(tensor), str(n)) for n in attributes):
        raise Error("a weight's attributes must be a dict that hides none of torch's", "malformed")
    vars(tensor).update(attributes)


def _weights(module: _native.Module) -> Iterator[tuple[str, _native.Tensor]]:
    for table in (module.parameters, module.buffers, module.settings):
        yield from ((name, arg.as_tensor()) for name, arg in table if arg.kind == "tensor")


def _check(path: str, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        try:
            if hasattr(torch.Tensor, name):
                raise Error("it hides a part of every tensor; remove it before saving")
            saved_forms.lower(value)
        except Error as error:
            message = f"cannot save the attribute '{name}' of '{path}': {error}"
            raise Error(message, "unsupported") from None
