"""Everything in the package that the native module uses: its `Hook("name")` is `_hooks.name`.

Each is imported when it is first asked for, since some need torch. The module table also
finds here the few names of higher layers that it hands out.
"""

import importlib
from typing import Any

TABLE = {
    "fxir._api.cost": ["returned_work"],
    "fxir._api.rewrite": ["Match"],
    "fxir._api.shapes": ["CallShapes", "Shape"],
    "fxir._crossing.decode": ["Builder"],
    "fxir._crossing.encode": ["encode", "encode_scalar", "encode_tuple"],
    "fxir._crossing.fake_calls": ["fake_result"],
    "fxir._crossing.real_calls": ["real_result"],
    "fxir._crossing.saved_forms": ["lower", "lower_metadata"],
    "fxir._crossing.symbolic": ["encode_number"],
    "fxir._crossing.tensors": ["host_slice", "present_form"],
    "fxir._error": ["ArgumentError", "Error", "raise_at_node"],
    "fxir._fx_api.graph": ["admit_to_fx", "start_graph"],
    "fxir._live.assigned_meta": ["AssignedMeta"],
    "fxir._live.layer": ["LinkingReader"],
    "fxir._live.links": ["take_edits", "take_edits_along"],
    "fxir._module": ["GraphModule"],
    "fxir._objects.arguments": ["copy_nodes", "frozen", "make_range"],
    "fxir._objects.meta": ["NodeMeta"],
    "fxir._objects.names": ["bare_name", "describe_target", "type_text"],
    "fxir._objects.printing": ["describe", "find_loaded", "find_loaded_member"],
    "fxir._objects.resolve": ["has_torch"],
    "fxir._torch_private": [
        *("FAKE_DEVICE", "FakeTensor", "GraphInternals", "NODE_ARGS", "NODE_KWARGS"),
        *("STRIDED", "SYM_ENV", "SYM_EXPR", "SYM_NODE"),
    ],
}


def __getattr__(name: str) -> Any:
    for module, names in TABLE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(module), name)
            return globals()[name]
    raise AttributeError(f"'{name}' is not in the table of fxir._hooks")
