"""The contract of a root graph: taken from its front end, and kept through a trip to torch."""

from typing import Any

from fxir import _native, _torch_private

# In `gm.meta`: the contract as bytes, which outlast deepcopy and pickle.
KEY = "fxir_contract"


def read(gm: Any, native: _native.GraphModule) -> None:
    """`native` already has the contract that its input checks imply."""
    packed = getattr(gm, "meta", {}).get(KEY)
    if packed is not None:
        _native.unpack_contract(native, packed)
    elif not _native.has_input_checks(native) and (front_end := _torch_private.front_end_of(gm)):
        inputs = gm.graph.find_nodes(op="placeholder")
        if not any(_torch_private.may_be_rerecorded(gm, node, front_end) for node in inputs):
            _native.promise_recorded(native, front_end == "export")


def write(gm: Any, native: _native.GraphModule) -> None:
    """Also notes a contract that promises nothing, if `gm` still has a front end's marks."""
    if _native.has_own_contract(native) or (
        not _native.has_input_checks(native) and _torch_private.front_end_of(gm)
    ):
        vars(gm).setdefault("meta", {})[KEY] = _native.pack_contract(native)
