"""A module's *link*: what Python code has been given of it, and may have changed since.

Nothing tells fxir of an assignment to an nn.Module. So before C++ looks at a module, each part of
its link is compared with what it was, and the differences are written into the table. The link is a
dict of such parts, which the native module keeps for as long as it lives.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from fxir import _hooks, _native
from fxir._objects.notes import ATTRIBUTE, Notes

if TYPE_CHECKING:
    from fxir._crossing.read_module import ModuleReader

_CONTAINERS = (list, tuple, dict, set, collections.deque)


class Edits:
    """One round of taking edits into the table of `root`."""

    def __init__(self, root: _native.Module, is_for_lookup: bool):
        self._root = root
        self.is_for_lookup = is_for_lookup  # Only the table will be read, and no node.

    @functools.cached_property
    def reader(self) -> ModuleReader:
        """It costs a walk of the table, so it is only made once something has changed."""
        return _hooks.LinkingReader(self._root)


class Part(Protocol):
    def take_edits(self, native: Any, edits: Edits) -> None: ...


P = TypeVar("P", bound=Part)


def part_of(native: _native.Module, kind: type[P]) -> P | None:
    link = native.link
    return None if link is None else link.get(kind)


def set_part(native: _native.Module, kind: type[P], part: P | None) -> None:
    link = {other: each for other, each in (native.link or {}).items() if other is not kind}
    if part is not None:
        link[kind] = part
    native.link = link or None


def take_edits(
    root: _native.Module, modules: Iterable[_native.Module], is_for_lookup: bool = False
) -> None:
    edits = Edits(root, is_for_lookup)
    for native in modules:
        for part in (native.link or {}).values():
            part.take_edits(native, edits)


def modules_along(root: _native.Module, path: str) -> Iterable[_native.Module]:
    """`root` and those on the way to `path`. Each is looked up once the last is dealt with."""
    native: _native.Module | None = root
    for name in path.split("."):
        if native is None:
            return
        yield native
        native = native.find_submodule(name) if name else None
    if native is not None:
        yield native


def outermost_around(native: _native.GraphModule) -> _native.GraphModule:
    """The outermost of the modules that Python code holds and that `native` lies in, or itself."""
    for wrapper in list(_hooks.GraphModule._wrappers.values()):
        if wrapper._native.holds(native):
            native = wrapper._native
    return native


def take_edits_along(root: _native.Module, path: str) -> None:
    take_edits(root, modules_along(root, path), is_for_lookup=True)


class AssignedAttributes:
    """Makes an attribute that was set on a graph module a setting, once a `get_attr` reads it.

    Until then it is metadata, so that it cannot keep the module from being saved.
    """

    def take_edits(self, native: _native.GraphModule, edits: Edits) -> None:
        attributes = Notes(native, ATTRIBUTE)
        for node in native.graph.find_nodes(op="get_attr"):
            if node.target in attributes:
                native.add_setting(node.target, _native.Encoder().constant(attributes[node.target]))


class Tokens:
    """Makes stand-ins for values that are equal while the same objects are in the same places."""

    def __init__(self) -> None:
        self._kept: dict[int, Any] = {}  # So that no other object gets one of these ids.

    def of(self, value: Any, with_attributes: bool = False, outer: tuple[int, ...] = ()) -> Any:
        """It looks into containers, of which the table holds copies."""
        key = id(value)
        self._kept[key] = value
        if isinstance(value, _CONTAINERS):
            items = [*value, *value.values()] if isinstance(value, dict) else value
        elif with_attributes and hasattr(value, "__dict__") and not callable(value):
            items = [vars(value)]
        else:
            return key
        if key in outer:
            return key
        return key, [self.of(item, with_attributes, (*outer, key)) for item in items]
