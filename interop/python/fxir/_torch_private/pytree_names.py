"""The names and contexts under which torch serializes the classes that are pytrees."""

import dataclasses
import json
from typing import Any

from torch.utils import _pytree as pytree

from fxir._error import Error


@dataclasses.dataclass(frozen=True)
class DumpedContext:
    """A pytree's context as a .pt2 file has it. Only its class's registration can read it."""

    text: str

    def load(self, kind: type) -> Any:
        dumped = json.loads(self.text)
        entry = pytree.SUPPORTED_SERIALIZED_TYPES.get(kind)
        if entry is not None and entry.from_dumpable_context is not None:
            return entry.from_dumpable_context(dumped)
        if not isinstance(dumped, str) or '"__enum__"' in dumped:  # torch would import its class.
            raise Error(f"the pytree context of {kind.__qualname__} cannot be read", "unsupported")
        return json.loads(dumped)


def pytree_class_named(name: str) -> Any:
    """The class with this `serialized_type_name`, or None."""
    return pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE.get(name)


def pytree_name_of(kind: Any) -> str | None:
    entry = pytree.SUPPORTED_SERIALIZED_TYPES.get(kind)
    name = entry.serialized_type_name if entry else None
    return None if name == pytree.NO_SERIALIZED_TYPE_NAME_FOUND else name


def dumped_context(kind: Any, context: Any) -> DumpedContext | None:
    """None unless the class has a format of its own."""
    dump = pytree.SUPPORTED_SERIALIZED_TYPES[kind].to_dumpable_context
    return DumpedContext(json.dumps(dump(context))) if dump else None
