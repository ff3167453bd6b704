"""From torch's modules to the module table. The originals are only read.

A module becomes a snapshot: its class's name, its weights, children and hooks, and the rest of its
`__dict__` as settings. A graph's nodes are read natively, in `bind_import.cc`.
"""

import warnings
from typing import Any

import torch
from torch import fx, nn

from fxir import _hooks, _native, _torch_private
from fxir._crossing import contracts, convention, markers, signatures
from fxir._error import expect
from fxir._native import Arg
from fxir._objects.names import importable_name
from fxir._objects.notes import ATTRIBUTE, GRAPH_ATTRIBUTE

# Starts the name of a child that torch does not list, since an attribute holds it in a container.
UNLISTED = "unlisted:"
# In a module's `meta`: the first path of each submodule that has several.
ALIASES = "fxir_aliases"
# In a module's `meta`: the name of the symbol for each `Dim` that it was exported with.
DIM_NAMES = "fxir_dim_names"
# In a module's `meta`: the example inputs of the program that it was read from.
EXAMPLE_INPUTS = "fxir_example_inputs"


class ModuleReader:
    """Reads modules that may share submodules and tensors; the table then shares them too."""

    def __init__(self, joining: _native.Module | None = None):
        """`joining` is the table that the results will be added to."""
        self.encoder = _native.Encoder()
        self._read: dict[int, _native.Module] = {}
        self._unfinished: set[int] = set()
        if joining is not None:
            self.encoder.remember_tensors(joining)

    def read(self, module: nn.Module, parent: nn.Module | None = None) -> Any:
        if id(module) in self._read:
            return self._read[id(module)]
        if isinstance(module, _hooks.GraphModule):
            module._native.refresh_weights()
            return self._read.setdefault(id(module), module._native.clone())
        is_container = _torch_private.is_container(module)  # As are most of an export's modules.
        has_graph = not is_container and _torch_private.has_graph(module)
        native = self._read[id(module)] = (
            _native.GraphModule if has_graph else _native.Module
        ).create()
        native.origin, native.training, native.is_snapshot = module, module.training, True
        self._unfinished.add(id(module))
        if is_container:
            self._read_members(module, native)
        else:
            self._read_state(module, native, parent)
        self._unfinished.remove(id(module))
        if not self._unfinished:
            _native.accept_values(native)
        return native

    def _read_state(
        self, module: nn.Module, native: _native.Module, parent: nn.Module | None
    ) -> None:
        self.read_class(module, native)
        if not _torch_private.has_python_state(module):
            native.set_setting("__class__", markers.marker("as_it_is", Arg.opaque(module)))
            return
        self._read_members(module, native)
        markers.read_hooks(module, native, self.encoder)
        attributes = _torch_private.own_attributes(module)
        if isinstance(native, _native.GraphModule):
            attributes = self._read_graph(module, native, attributes)
            self._read_dim_names(module, native, parent is None)
        if _torch_private.is_guards_module(module) and "forward" in attributes:
            guards = markers.read_guards(attributes["forward"], parent, self.encoder)
            if guards is not None:
                del attributes["forward"]
                native.set_setting("guards", guards)
        for name, value in attributes.items():
            value = value if isinstance(native, _native.GraphModule) else self.hold(value, native)
            native.set_setting(name, markers.read(module, name, value, self.encoder))
        if isinstance(native, _native.GraphModule):
            _native.promise_checked(native)

    def hold(self, value: Any, holder: _native.Module, depth: int = 3) -> Any:
        """Makes the modules in a plain list or dict unlisted children, and refers to those."""
        if isinstance(value, nn.Module):
            if any(id(inner) in self._unfinished for inner in value.modules()):
                return value  # A table has no cycles, so this stays a handle.
            name = f"{UNLISTED}{len(holder.children)}"
            holder.add_submodule(name, self.read(value))
            return markers.marker("unlisted", self.encoder.constant(name))
        if depth > 0 and type(value) in (list, tuple):
            return type(value)(self.hold(item, holder, depth - 1) for item in value)
        if depth > 0 and type(value) is dict:
            return {key: self.hold(item, holder, depth - 1) for key, item in value.items()}
        return value

    def weight(self, argument: str, tensor: Any) -> Arg:
        expect(torch.Tensor | None, "a tensor or None", **{argument: tensor})
        return self.encoder.constant(tensor)

    def add(self, table: _native.Module, path: str, value: Any) -> None:
        """Puts any value at a path, as what FX would make of it."""
        if isinstance(value, nn.Module):
            table.add_submodule(path, self.read(value))
        elif isinstance(value, nn.Parameter):
            table.add_parameter(path, self.encoder.constant(value))
        elif isinstance(value, torch.Tensor):
            table.add_buffer(path, self.encoder.constant(value), True)
        else:
            table.add_setting(path, self.encoder.constant(value))

    def read_class(self, module: nn.Module, native: _native.Module) -> None:
        kind = _torch_private.declared_class(module)
        name = importable_name(kind)
        native.type = (
            ("torch.fx", "GraphModule")
            if kind is fx.GraphModule
            else name or (kind.__module__, kind.__qualname__)
        )
        if torch.nn.utils.parametrize.is_parametrized(module):
            native.set_setting(
                "__class__", markers.marker("parametrized", self.encoder.constant(kind))
            )
        elif name is None:
            native.set_setting("__class__", Arg.opaque(kind))

    def _read_members(self, module: nn.Module, native: _native.Module) -> None:
        parameters, buffers, children, transient = _torch_private.members(module)
        for name, parameter in parameters.items():
            native.add_parameter(name, self.encoder.constant(parameter))
        for name, buffer in buffers.items():
            native.add_buffer(name, self.encoder.constant(buffer), name not in transient)
        for name, child in children.items():
            if child is None:
                native.set_setting(name, Arg())
            else:
                native.add_submodule(name, self.read(child, module))

    def _read_dim_names(self, module: Any, native: _native.GraphModule, is_root: bool) -> None:
        """They are plain data and no handle, so that C++ can read them."""
        names = vars(module).get("meta", {}).get(DIM_NAMES)
        if names is None and (is_root or "range_constraints" in vars(module)):
            inputs = module.graph.find_nodes(op="placeholder")
            names = _torch_private.dim_names(node.meta.get("val") for node in inputs)
        if names:
            native.set_meta(DIM_NAMES, self.encoder.constant(names))

    def _read_graph(
        self, module: Any, native: _native.GraphModule, attributes: dict[str, Any]
    ) -> dict[str, Any]:
        """Returns the attributes that may bear on behaviour, and files the rest as metadata."""
        graph = module.graph
        native.name = type(module).__name__
        with _torch_private.raw_tensors():
            _native.import_nodes(native, list(graph.nodes), fx.Node, self.encoder)
        _native.import_namespace(native, *_torch_private.namespace_of(graph))
        native.convention = convention.read(_torch_private.codegen_of(module), self.encoder)
        if _torch_private.checks_inputs_itself(module):
            native.set_hook(markers.EXPORT_CHECKS, self.encoder.constant(True))

        spare_graphs = [name for name, value in attributes.items() if isinstance(value, fx.Graph)]
        if any(str(attributes[name]) != str(graph) for name in spare_graphs):
            warnings.warn(
                f"{native.name} switches between several graphs; only the current one is read",
                stacklevel=2,
            )
        attributes = {name: value for name, value in attributes.items() if name not in spare_graphs}

        fetched = {node.target.partition(".")[0] for node in graph.find_nodes(op="get_attr")}
        may_read_any = native.type[0].partition(".")[0] != "torch"
        notes = dict(attributes.pop("meta", {}))
        notes.pop(contracts.KEY, None)
        notes.pop(signatures.KEY, None)
        notes |= {
            GRAPH_ATTRIBUTE + k: v for k, v in _torch_private.own_graph_attributes(graph).items()
        }
        settings = {}
        for name, value in attributes.items():
            matters = (
                name in fetched
                or name in _torch_private.EXPORT_SETTINGS
                or isinstance(value, torch.Tensor)
                or hasattr(nn.Module, name)
            )
            if matters or (may_read_any and name not in _torch_private.GRAPH_MODULE_NOTES):
                settings[name] = value
            else:
                notes[ATTRIBUTE + name] = value
        for key, value in notes.items():
            native.set_meta(str(key), Arg() if value is None else Arg.opaque_metadata(value))
        for key in ALIASES, "dynamo_flat_name_to_original_fqn":
            if key in notes:  # As plain data, so that C++ can read it.
                native.set_meta(key, self.encoder.constant(notes[key]))
        return settings
