"""A module's metadata: `m.meta`, and the attributes that were set on the module or on its graph."""

from collections.abc import Iterator
from typing import Any

from fxir import _native
from fxir._error import expect
from fxir._objects.meta import LiveDict

# Prefixes of the keys that are no entry of `gm.meta`.
ATTRIBUTE, GRAPH_ATTRIBUTE = "attribute:", "graph:"
HOOKS, WEIGHT_ATTRIBUTES = "hooks:", "weight_attributes:"
# fxir's own records, which C++ reads. `m.meta` does not list them, so copying it or clearing it
# leaves them as they are.
OWN = "fxir_"
_PREFIXES = (ATTRIBUTE, GRAPH_ATTRIBUTE, HOOKS, WEIGHT_ATTRIBUTES, OWN)
# C++ cannot look into a handle, so these are kept as plain data.
_READ_BY_CPP = (OWN, "dynamo_flat_name_to_original_fqn")


class Notes(LiveDict):
    """A live view of the entries with one prefix, or with none."""

    __slots__ = ("_module", "_prefix")

    def __init__(self, module: _native.GraphModule, prefix: str = ""):
        self._module, self._prefix = module, prefix

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._module.find_meta(self._prefix + key) is not None

    def __getitem__(self, key: str) -> Any:
        arg = self._module.find_meta(self._prefix + key) if isinstance(key, str) else None
        if arg is None:
            raise KeyError(key)
        value = self._module.graph._decode(arg)
        # One from a file is built anew each time, unless it is kept.
        if arg.kind in ("list", "dict", "object") and not self._is_plain_data(key):
            value = self[key] = _thawed(value)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        expect(str, "a str", key=key)
        if value is None or self._is_plain_data(key):
            arg = _native.Encoder().constant(_thawed(value))
        else:
            arg = _native.Arg.opaque_metadata(value)
        self._module.set_meta(self._prefix + key, arg)

    def _is_plain_data(self, key: str) -> bool:
        return (self._prefix + key).startswith(_READ_BY_CPP)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._module.erase_meta(self._prefix + key)

    def __iter__(self) -> Iterator[str]:
        keys = [key for key, _ in self._module.meta]
        if not self._prefix:
            return (key for key in keys if not key.startswith(_PREFIXES))
        return (key.removeprefix(self._prefix) for key in keys if key.startswith(self._prefix))

    def replace(self, entries: Any) -> None:
        entries = dict(entries)
        self.clear()
        self.update(entries)


def _thawed(value: Any) -> Any:
    """With plain lists and dicts in place of FX's read-only ones."""
    match type(value).__name__:
        case "immutable_list":
            return [_thawed(item) for item in value]
        case "immutable_dict":
            return {key: _thawed(item) for key, item in value.items()}
    return value
