"""One live layer: an nn.Module for an entry of the table, and how each follows the other.

Both sides are remembered entry by entry as they were when they last agreed. So an assignment to the
layer and a pass's change of the table both last, even where neither has seen the other.
"""

import functools
import weakref
from typing import Any

from torch import nn

from fxir import _hooks, _native, _torch_private
from fxir._crossing import markers
from fxir._crossing.build_module import ModuleBuilder
from fxir._crossing.read_module import UNLISTED, ModuleReader
from fxir._live.links import Edits, Tokens, part_of, set_part
from fxir._objects.notes import HOOKS

Key = tuple[str, str]  # The kind of an entry and its name, as in `Module.fingerprints`.
CLASS, MODE, ALL_HOOKS = ("class", ""), ("mode", ""), ("hook", "")

# By id, the layers that fxir made and that only one table has. No other is ever altered.
_own: weakref.WeakValueDictionary[int, "LiveLayer"] = weakref.WeakValueDictionary()
# By id, each layer that any table was linked to.
_linked: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()


class LiveLayer:
    def __init__(self, native: _native.Module, layer: nn.Module, is_own: bool):
        self.layer = _linked[id(layer)] = layer
        self.epoch: Any = None  # That of the tables, when all below it last agreed with them.
        # The settings that were built from saved forms, whose insides the table does not share.
        self._built = {name for name, arg in native.settings if _has_saved_form(arg)}
        if is_own:
            _own[id(layer)] = self
        else:
            _own.pop(id(layer), None)
        self.note_agreement(native)
        set_part(native, LiveLayer, self)

    def note_agreement(self, native: _native.Module) -> None:
        self._entries, self._tokens = self._read_entries()
        self._fingerprints = native.fingerprints()

    def _read_entries(self) -> tuple[dict[Key, Any], Tokens]:
        layer, tokens = self.layer, Tokens()
        parameters, buffers, children, transient = _torch_private.members(layer)
        entries: dict[Key, Any] = {CLASS: type(layer), MODE: layer.training}
        entries[ALL_HOOKS] = [
            (table, tokens.of(hook), options)
            for table, hooks in _torch_private.hooks_of(layer).items()
            for hook, options in hooks
        ]
        for name, value in parameters.items():
            entries["parameter", name] = tokens.of(value)
        for name, value in buffers.items():
            entries["buffer", name] = tokens.of(value), name in transient
        for name, value in children.items():
            entries["child", name] = tokens.of(value)
        for name, value in _torch_private.own_attributes(layer).items():
            entries["setting", name] = tokens.of(value, name in self._built)
        return entries, tokens

    # ---- From the layer to the table.

    def take_edits(self, native: _native.Module, edits: Edits) -> None:
        entries, _ = self._read_entries()
        if entries != self._entries or list(entries) != list(self._entries):
            self.write_into(native, edits.reader)

    def write_into(self, native: _native.Module, reader: ModuleReader) -> None:
        entries, tokens = self._read_entries()
        old, before = self._entries, native.fingerprints()
        if is_described(native, self.layer):  # Its settings are arguments, and no attributes.
            old = dict.fromkeys(("setting", name) for name, _ in native.settings)
            native.is_snapshot = True
        for _, name in old.keys() - entries.keys():
            native.delete(name)
        for key, token in entries.items():
            if old.get(key) != token:
                self._write_entry(native, key, reader)
        self._order_children(native)

        after = native.fingerprints()
        for key in before.keys() - after.keys():
            self._fingerprints.pop(key, None)
        self._fingerprints.update(after.items() - before.items())
        self._entries, self._tokens = entries, tokens

    def _write_entry(self, native: _native.Module, key: Key, reader: ModuleReader) -> None:
        layer, encoder, (kind, name) = self.layer, reader.encoder, key
        parameters, buffers, children, transient = _torch_private.members(layer)
        match kind:
            case "class":
                native.delete("__class__")
                reader.read_class(layer, native)
            case "mode":
                native.training = layer.training
            case "hook":
                for table in _torch_private.HOOK_TABLES:
                    native.erase_hook(table)
                    native.erase_meta(HOOKS + table)
                markers.read_hooks(layer, native, encoder)
            case "parameter":
                native.add_parameter(name, encoder.constant(parameters[name]))
            case "buffer":
                native.add_buffer(name, encoder.constant(buffers[name]), name not in transient)
            case "child" if children[name] is None:
                native.add_setting(name, _native.Arg())
            case "child":
                native.add_submodule(name, reader.read(children[name], layer))
            case "setting":
                value = reader.hold(vars(layer)[name], native)
                native.set_setting(name, markers.read(layer, name, value, encoder))

    def _order_children(self, native: _native.Module) -> None:
        """A Sequential runs them in their order."""
        present = dict(native.children)
        order = [name for name in _torch_private.members(self.layer).children if name in present]
        if order != sorted(order, key=list(present).index):
            for name in order:
                native.delete(name)
                native.add_submodule(name, present[name])

    # ---- From the table to the layer.

    def follow(self, native: _native.Module, modules: ModuleBuilder) -> bool:
        """Takes over what has changed in the table. False if only a new layer can show that."""
        fingerprints = native.fingerprints()
        changed = {key for key, _ in fingerprints.items() ^ self._fingerprints.items()}
        if isinstance(native, _native.GraphModule):  # Its layer only holds members and hooks.
            changed = {key for key in changed if key[0] not in ("class", "setting")}
        children = listed_children(native, modules)
        present = _torch_private.members(self.layer).children
        has_same_children = [(name, id(child)) for name, child in children.items()] == [
            (name, id(child)) for name, child in present.items() if child is not None
        ]
        if not changed and has_same_children:
            return True
        if _own.get(id(self.layer)) is not self or not self._can_follow(native, changed):
            return False

        if not has_same_children:
            present.clear()
            present.update(children)
        for key in changed - fingerprints.keys():
            self._table_of(key).pop(key[1], None)
        for key in filter(changed.__contains__, fingerprints):
            self._follow_entry(native, key, modules)
        modules.finish()
        self.note_agreement(native)
        return True

    def _can_follow(self, native: _native.Module, changed: set[Key]) -> bool:
        settings = {name for kind, name in changed if kind == "setting"}
        if settings & {"__class__", "guards"} or (settings and is_described(native, self.layer)):
            return False
        return not any(kind in ("class", "hook") for kind, _ in changed)

    def _table_of(self, key: Key) -> dict[str, Any]:
        members = _torch_private.members(self.layer)
        tables = {"parameter": members.parameters, "buffer": members.buffers}
        return tables.get(key[0], vars(self.layer))

    def _follow_entry(self, native: _native.Module, key: Key, modules: ModuleBuilder) -> None:
        kind, name = key
        if kind == "mode":
            self.layer.training = native.training
            return
        arg: Any = native.find_attribute(name)
        if kind == "setting":
            return modules.set_attribute(self.layer, name, arg)
        self._table_of(key)[name] = arg.decode(modules.builder)
        transient = _torch_private.members(self.layer).transient
        (transient.discard if native.is_persistent(name) else transient.add)(name)


class LinkingReader(ModuleReader):
    """Reads what is assigned into the table of `root`. A layer stays the live one of its entry."""

    def __init__(self, root: _native.Module):
        super().__init__(root)
        self._root, self._is_in_graph = root, False

    @functools.cached_property
    def _entries_by_layer(self) -> dict[int, _native.Module]:
        parts = ((part_of(native, LiveLayer), native) for native in self._root.linked_modules())
        return {id(live.layer): native for live, native in parts if live is not None}

    def read(self, module: Any, parent: nn.Module | None = None) -> Any:
        if isinstance(module, _hooks.GraphModule):
            return module._native
        if id(module) in self._read:
            return self._read[id(module)]
        if id(module) in _linked and id(module) in self._entries_by_layer:
            return self._entries_by_layer[id(module)]
        # An fx.GraphModule is copied with all that it holds, as by from_fx.
        was_in_graph = self._is_in_graph
        is_copied = self._is_in_graph = was_in_graph or _torch_private.has_graph(module)
        try:
            native = super().read(module, parent)
        finally:
            self._is_in_graph = was_in_graph
        if not is_copied and _torch_private.has_python_state(module):
            LiveLayer(native, module, is_own=False)
        return native


def is_described(native: _native.Module, layer: nn.Module) -> bool:
    """Whether the table holds what its constructor takes, and not its state."""
    return not native.is_snapshot and type(layer) is not nn.Module


def listed_children(native: _native.Module, modules: ModuleBuilder) -> dict[str, Any]:
    built = {name: modules.build(child, name) for name, child in native.children}
    return {name: child for name, child in built.items() if not name.startswith(UNLISTED)}


def _has_saved_form(arg: _native.Arg) -> bool:
    return arg.kind == "object" or any(map(_has_saved_form, arg.items))
