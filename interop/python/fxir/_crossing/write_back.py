"""Writing what changed in a module back into the torch module that it was read from.

Each entry of the table is compared with a snapshot from the start of the edit. Everything that can
fail is worked out first, as a list of steps, and only then is the first change made. Graphs are
edited in place. A layer that changed is replaced by a new one, since the old may well belong to
the user's model too.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from torch import fx

from fxir import _native, _torch_private
from fxir._crossing import convention, markers
from fxir._crossing.build_module import ModuleBuilder, errors_in
from fxir._crossing.decode import Builder
from fxir._crossing.graphs import set_graph
from fxir._crossing.read_module import EXAMPLE_INPUTS
from fxir._error import Error
from fxir._objects.gc_pause import gc_paused
from fxir._objects.notes import ATTRIBUTE, GRAPH_ATTRIBUTE, HOOKS, WEIGHT_ATTRIBUTES

Step = Callable[[], object]
Entries = Iterable[tuple[str, _native.Arg]]


class _Snapshot:
    """A module with a graph, as it was read."""

    def __init__(self, native: _native.GraphModule):
        self.settings, self.hooks, self.meta = native.settings, native.hooks, native.meta
        self.convention = native.convention
        self.baseline = _native.GraphBaseline(native)
        self.fx_nodes: list[Any] = list(native.origin.graph.nodes)  # type: ignore[attr-defined]


def differences(old: Entries, new: Entries) -> dict[str, _native.Arg | None]:
    """Each entry that is new or has changed, and None for each that is gone."""
    before, after = dict(old), dict(new)
    changed = {k: arg for k, arg in after.items() if k not in before or not arg.equals(before[k])}
    return {**{key: None for key in before if key not in after}, **changed}


class WriteBack:
    def __init__(self, root: _native.GraphModule):
        self._root = root
        self._table = _native.TableBaseline(root)
        self._before = {native.key: _Snapshot(native) for _, native in root.graphs()}

    @gc_paused()
    def run(self, allow_imports: Iterable[str] = ()) -> bool:
        """Returns whether anything had changed."""
        self._root.lint()  # Which takes the edits of live layers, too.
        _native.update_values(self._root)
        modules = ModuleBuilder(Builder(self._root, allow_imports), self._reusable)
        steps: list[Step] = []
        for path, native in reversed(self._root.graphs()):
            if native.key in self._before:
                with modules.builder.within(native):
                    with errors_in(path):
                        steps += self._plan_graph(native, modules.builder)
                    steps += self._plan_table(native, path, modules)
                    with errors_in(path):
                        steps += self._plan_notes(native, modules)
        for step in steps:
            step()
        modules.finish()
        return bool(steps)

    def _reusable(self, native: _native.Module) -> Any:
        """The torch module that needs no replacing, if there is one."""
        return native.origin if self._table.is_reusable(native) else None

    def _plan_table(self, native: _native.Module, path: str, modules: ModuleBuilder) -> list[Step]:
        if self._table.is_unchanged(native):
            return []
        module: Any = native.origin
        members = modules.members(native, path)
        old, new = dict(self._before[native.key].settings), dict(native.settings)
        with errors_in(path):
            changed = {
                name: arg.decode(modules.builder)
                for name, arg in new.items()
                if name not in old or not arg.equals(old[name])
            }

        def apply() -> None:
            _torch_private.clear_members(module)
            _torch_private.add_members(module, members)
            for name in old.keys() - new.keys():
                vars(module).pop(name, None)
            vars(module).update(changed, training=native.training)
            if differences(self._before[native.key].hooks, native.hooks):
                _torch_private.clear_hooks(module)
                markers.build_hooks(module, native, modules.builder)

        return [apply]

    def _plan_notes(self, native: _native.Module, modules: ModuleBuilder) -> list[Step]:
        """For `meta`, and for the attributes that were set on the module or on its graph."""
        module: Any = native.origin
        steps: list[Step] = []
        for key, arg in differences(self._before[native.key].meta, native.meta).items():
            if key.startswith((HOOKS, WEIGHT_ATTRIBUTES, EXAMPLE_INPUTS)):
                continue
            if key.startswith(ATTRIBUTE):
                table, key = vars(module), key.removeprefix(ATTRIBUTE)
                if arg is None and native.kind_of(key) == "setting":
                    continue
            elif key.startswith(GRAPH_ATTRIBUTE):
                table, key = vars(module.graph), key.removeprefix(GRAPH_ATTRIBUTE)
            else:
                table = vars(module).setdefault("meta", {})
            if arg is not None:
                steps.append(functools.partial(table.update, {key: arg.decode(modules.builder)}))
            elif key not in _torch_private.GRAPH_NOTES:  # Which every fx.Graph must have.
                steps.append(functools.partial(table.pop, key, None))
        return steps

    def _plan_graph(self, native: _native.GraphModule, builder: Builder) -> list[Step]:
        before = self._before[native.key]
        module: Any = native.origin
        graph: fx.Graph = module.graph
        if before.baseline.is_unchanged() and native.convention.equals(before.convention):
            return []
        if list(graph.nodes) != before.fx_nodes:
            raise Error("the torch.fx graph was changed while it was being edited through fxir")
        patch = _native.GraphPatch(before.baseline, graph, before.fx_nodes, builder)
        convention.build(native, builder)  # Fails here, if it is going to.
        return [patch.apply, functools.partial(set_graph, module, graph, native, builder)]
