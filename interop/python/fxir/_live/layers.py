"""Handing out live layers and weights: building each once, and keeping it up to date."""

from collections.abc import Iterable
from typing import Any

from torch import nn

from fxir import _hooks, _native, _torch_private
from fxir._crossing import markers
from fxir._crossing.build_module import ModuleBuilder
from fxir._crossing.decode import Builder
from fxir._live.layer import LinkingReader, LiveLayer, is_described
from fxir._live.links import modules_along, outermost_around, part_of, set_part, take_edits


def layer_of(root: _native.GraphModule, native: _native.Module) -> Any:
    """The live layer of an entry of `root`'s table, with all below it as the table has it.

    That of a graph is a plain nn.Module that holds its members and hooks.
    """
    live = part_of(native, LiveLayer)
    if live is not None and live.epoch == _native.table_epoch():
        return live.layer
    take_edits(root, native.linked_modules())
    share_weights(root, native.unshared_tensors())
    return _Visit(root, is_deep=True).run(native)


def runnable(root: _native.GraphModule) -> Any:
    """An fx.GraphModule of the graph as it is now, whose layers are the live ones."""
    layer_of(root, root)
    modules = ModuleBuilder(
        Builder(root),
        lambda native: None if isinstance(native, _native.GraphModule) else layer_of(root, native),
    )
    _native.update_values(root)
    module = modules.build(root)
    modules.finish()
    return module


def follow_table(root: _native.GraphModule) -> None:
    """Has the layers that were handed out show what C++ has changed."""
    for native in root.linked_modules():
        if part_of(native, LiveLayer):
            layer_of(root, native)


def follow_table_along(root: _native.GraphModule, path: str) -> None:
    """The same after a change of one entry, in time that does not grow with the table."""
    for native in reversed(list(modules_along(root, path.rpartition(".")[0]))):
        if part_of(native, LiveLayer):
            _Visit(root, is_deep=False).run(native)


def share_weights(root: _native.GraphModule, tensors: Iterable[_native.Tensor]) -> None:
    """Moves weights that only C++ holds into torch's memory, where a write reaches the table.

    All that lie in the same storages move with them, also in the modules around `root`.
    """
    storages = {tensor.storage_key for tensor in tensors}
    if not storages:
        return
    root = outermost_around(root)
    builder, encoder = Builder(root), _native.Encoder()
    moved = [tensor for tensor in root.unshared_tensors() if tensor.storage_key in storages]
    root.replace_tensors([(tensor, encoder.constant(builder.tensor(tensor))) for tensor in moved])


class _Visit(ModuleBuilder):
    """Builds the layers that are not live yet. If it is deep, it updates those that are."""

    def __init__(self, root: _native.GraphModule, is_deep: bool):
        super().__init__(Builder(root), self._present)
        self._root, self._is_deep = root, is_deep
        self._epoch = _native.table_epoch() if is_deep else None
        self._new: list[tuple[_native.Module, nn.Module]] = []

    def run(self, native: _native.Module) -> Any:
        layer = self._updated(native)
        if layer is None:
            is_graph = isinstance(native, _native.GraphModule)
            layer = self._new_holder(native) if is_graph else self.build(native)
        self.finish()
        for each, made in self._new:
            self._link(each, made)
        return layer

    def _present(self, native: _native.Module) -> Any:
        if isinstance(native, _native.GraphModule):
            return _hooks.GraphModule._wrap(native)
        live = part_of(native, LiveLayer)
        if live is not None and (not self._is_deep or live.epoch == self._epoch):
            return live.layer
        return self._updated(native)

    def _updated(self, native: _native.Module) -> Any:
        live = part_of(native, LiveLayer)
        if live is None:
            return None
        if not live.follow(native, self):
            return set_part(native, LiveLayer, None)
        if self._is_deep:
            live.epoch = self._epoch
        return live.layer

    def build_anew(self, native: _native.Module, path: str, present: nn.Module | None) -> Any:
        if not self._is_deep:
            share_weights(self._root, native.unshared_tensors())
        layer = super().build_anew(native, path, present)
        if _torch_private.has_python_state(layer):
            self._new.append((native, layer))
        return layer

    def _new_holder(self, native: _native.Module) -> nn.Module:
        holder = _torch_private.blank_module(nn.Module)
        holder.training = native.training
        _torch_private.add_members(holder, self.members(native, ""))
        markers.build_hooks(holder, native, self.builder)
        self._new.append((native, holder))
        return holder

    def _link(self, native: _native.Module, layer: nn.Module) -> None:
        live = LiveLayer(native, layer, is_own=True)
        live.epoch = self._epoch
        if not is_described(native, layer):
            return
        # What its constructor has drawn would be drawn anew by to_fx, so the table takes it now.
        parameters, buffers, children, _ = _torch_private.members(layer)
        members = (parameters | buffers | children).items()
        if any(value is not None and not native.kind_of(name) for name, value in members):
            live.write_into(native, LinkingReader(self._root))
