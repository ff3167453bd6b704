"""Deep copies, which share their weights until Python code could write one.

Native passes never write a weight, so a copy that only they edit costs no memory. Once the copy, or
the module that it was made of, is used as an nn.Module, the copy takes its own weights. `to_fx` and
`get_parameter` are promised to give the shared ones.
"""

import copy
import weakref
from typing import Any

from fxir import _hooks, _native
from fxir._live.links import outermost_around
from fxir._objects.notes import ATTRIBUTE, Notes

# The copies that still share, each with a token for the module whose weights those are.
_borrowers: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()
_lenders: weakref.WeakKeyDictionary[Any, object] = weakref.WeakKeyDictionary()
# The modules that have had a weight read as an attribute, which may be written at any time.
_with_weights_out: weakref.WeakSet[Any] = weakref.WeakSet()


def deepen(original: Any, twin: Any, memo: dict[int, Any]) -> None:
    """Makes a deep copy of what is so far a shallow one.

    Through `memo`, an optimizer that is copied with the module gets the copy's weights.
    """
    for notes in (twin.meta, Notes(twin._native, ATTRIBUTE)):
        for key in notes:
            if type(notes[key]) in (list, dict, set):
                notes[key] = _with_new_containers(notes[key], {})
    if original in _with_weights_out or _is_reachable_otherwise(original._native):
        _copy_weights(twin._native, memo)
    else:
        _borrowers[twin] = _borrowers.get(original) or _lenders.setdefault(original, object())


def _with_new_containers(value: Any, done: dict[int, Any]) -> Any:
    """Copies lists, dicts and sets at any depth. Other notes, such as a fake mode, stay shared."""
    if type(value) not in (list, dict, set):
        return value
    if id(value) not in done:
        twin = done[id(value)] = copy.copy(value)
        if type(value) is not set:
            for key, item in value.items() if type(value) is dict else enumerate(value):
                twin[key] = _with_new_containers(item, done)
    return done[id(value)]


def note_weight_handed_out(module: Any) -> None:
    _with_weights_out.add(module)


def _is_reachable_otherwise(native: _native.GraphModule) -> bool:
    """Whether Python code holds a layer or nested graph of it, or a module around it.

    A weight can be written through any of those without `stop_sharing` hearing of this module.
    """
    below = (each.key for _, each in native.modules() if each is not native)
    return (
        bool(native.linked_modules())
        or any(key in _hooks.GraphModule._wrappers for key in below)
        or outermost_around(native) is not native
    )


def stop_sharing(module: Any) -> None:
    """For a module that is about to hand out a layer or a weight."""
    if not _borrowers:
        return
    token = _lenders.pop(module, None)
    for twin in [each for each, lent in _borrowers.items() if each is module or lent is token]:
        del _borrowers[twin]
        _copy_weights(twin._native, {})


def _copy_weights(native: _native.GraphModule, memo: dict[int, Any]) -> None:
    native.refresh_weights()
    encoder = _native.Encoder()
    shared = {tensor.key: tensor for _, tensor in native.shared_tensors() if tensor.has_data}
    native.replace_tensors(
        [(tensor, encoder.constant(_copied(tensor.origin, memo))) for tensor in shared.values()]
    )


def _copied(weight: Any, memo: dict[int, Any]) -> Any:
    twin = copy.deepcopy(weight, memo) if weight.is_leaf else weight.clone()
    vars(twin).update(vars(weight) | vars(twin))  # A Parameter's copy loses its attributes.
    return twin
