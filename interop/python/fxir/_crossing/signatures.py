"""The signature of a root graph, kept through a trip to torch, whose GraphModule has none."""

from typing import Any

from fxir import _native, _torch_private

# In `gm.meta`: the spec of each lifted placeholder by its target, and the results' specs.
KEY = "fxir_signature"


def read(gm: Any, native: _native.GraphModule) -> None:
    noted = getattr(gm, "meta", {}).get(KEY)
    if noted is None:
        # The names in a traced model are its author's, and mean nothing.
        if _torch_private.front_end_of(gm) or not _torch_private.was_traced(gm):
            for node, kind in _native.input_kinds_from_names(native):
                _native.set_input_spec(node, kind, "")
        return
    inputs, outputs = noted
    for node in native.graph.find_nodes(op="placeholder"):
        if node.target in inputs:
            kind, path = inputs[node.target]
            # FX's copy of a module lacks the plain attributes that no node reads.
            is_held = bool(path) and native.find_attribute(path) is not None
            _native.set_input_spec(node, kind, path if is_held or kind != "constant" else "")
    _native.set_output_specs(native, outputs)


def write(gm: Any, native: _native.GraphModule) -> None:
    """A signature that the names imply needs no note."""
    inputs, outputs, _ = _native.signature(native)
    lifted = {node.target: (kind, path) for node, kind, path in inputs if kind != "user"}
    implied = {node.target: (kind, "") for node, kind in _native.input_kinds_from_names(native)}
    special = outputs if any(kind != "user" for kind, _ in outputs) else []
    if special or lifted != implied:
        vars(gm).setdefault("meta", {})[KEY] = (lifted, special)
    else:
        getattr(gm, "meta", {}).pop(KEY, None)
