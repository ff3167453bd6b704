"""`fxir.GraphModule`, which wraps the C++ module, and `native_of`, which unwraps it for a call."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fxir import _native, _passes, _signature
from fxir._error import ArgumentError, Error, expect, expect_flags

if TYPE_CHECKING:
    import torch
    from torch.export import ExportedProgram

    from fxir._crossing.decode import Builder
    from fxir._crossing.read_module import ModuleReader

_MOST_BOXES_IN_A_NOTEBOOK = 150

# torch's records of its own capture. Nearly every graph has some, so losing them is no news.
BOOKKEEPING = (
    "from_node",
    "__dict__",
    "dynamo_",
    "eager_input_vals",
    "attribute:",
    "graph:",
    "hooks:",
    "grapharg",
    "source_fn_stack",
    "fwd_",
    "fxir_example_inputs",
)


def report_dropped(keys: Iterable[str]) -> None:
    if notable := [key for key in keys if not key.startswith(BOOKKEEPING)]:
        warnings.warn(
            f"metadata with no saved form was left out: {', '.join(notable)}", stacklevel=3
        )


class GraphModule:
    """A graph with the layers, weights and nested graphs that its nodes name.

    `GraphModule()` is empty. As in FX, `GraphModule(root, graph)` takes `graph` and what it names
    of `root`, which is another GraphModule, an nn.Module, or a mapping from paths.
    """

    __module__ = "fxir"
    _wrappers: weakref.WeakValueDictionary[int, GraphModule] = weakref.WeakValueDictionary()

    def __init__(self, root: Any = None, graph: _native.Graph | None = None):
        native = _native.GraphModule.create() if graph is None else _module_for(root, graph)
        self._attach(native)

    def _attach(self, native: _native.GraphModule) -> None:
        self._native, self._graph = native, native.graph
        self._wrappers[native.key] = self

    @classmethod
    def _wrap(cls, native: _native.GraphModule) -> GraphModule:
        """The one wrapper of a native module."""
        module = cls._wrappers.get(native.key)
        if module is None:
            module = cls.__new__(cls)
            module._attach(native)
        return module

    @property
    def graph(self) -> _native.Graph:
        return self._graph

    @property
    def training(self) -> bool:
        return self._native.training

    @property
    def code(self) -> str:
        """The source of a module-level `forward(self, ...)`, with its imports."""
        return _native.to_python(native_of(self))

    @property
    def signature(self) -> _signature.GraphSignature:
        """What each input and result is: the user's, or a lifted weight, a mutation and so on."""
        return _signature.signature_of(self._native)

    def weight_of(self, node: _native.Node, name: str = "weight") -> torch.Tensor | None:
        """The tensor behind a get_attr or a lifted input, or a called layer's weight `name`."""
        expect(_native.Node, "a fxir.Node", node=node)
        expect(str, "a str", name=name)
        return _native.weight_of(native_of(self), node, name)  # type: ignore[return-value]

    def add_input(self, name: str, value: Any = None) -> _native.Node:
        """A new last positional argument. `value` is its example: a tensor, a number or a Shape."""
        expect(str, "a str", name=name)
        is_shape = hasattr(value, "sizes")
        if not (is_shape or value is None or hasattr(value, "__float__")):
            raise ArgumentError(
                f"`value` must be a tensor, a number or a fxir.Shape, not {type(value).__name__}"
            )
        return _native.add_input(self._native, name, value, is_shape)

    def remove_input(self, node: _native.Node) -> None:
        """Erases a placeholder that only export's guards use, so that callers no longer pass it."""
        expect(_native.Node, "a fxir.Node", node=node)
        _native.remove_input(self._native, node)

    def add_output(self, node: _native.Node) -> None:
        """Also returns `node`, last. A result that is no tuple or list becomes a tuple's first."""
        expect(_native.Node, "a fxir.Node", node=node)
        _native.add_output(self._native, node)

    def remove_output(self, node: _native.Node | int) -> None:
        """No longer returns `node`, or the result of that index among the user's."""
        expect(_native.Node | int, "a fxir.Node or an index", node=node)
        _native.remove_output(self._native, _signature.result_index(self._native, node))

    def recompile(self) -> None:
        """Does nothing, since `code` is always current. FX passes call it."""

    def lint(self) -> None:
        """Graph.lint on this graph and each nested one."""
        self._native.lint()

    def run_passes(self, passes: _passes.Passes) -> list[_passes.PassReport]:
        """Runs passes in order, and lints after each that changed something.

        `passes` is a list such as "cse,specialize{dim=batch=8}", a function as for
        `register_pass`, or several.
        """
        return _passes.run(native_of(self), _passes.find(passes))

    def to_fx(self, allow_imports: Iterable[str] = ()) -> torch.fx.GraphModule:
        """A new torch.fx.GraphModule, which shares the weights that came from torch.

        Only torch's own modules and the packages in `allow_imports` are imported for it.
        """
        from fxir._crossing.build_module import build_module

        self.lint()
        if self._native.is_bare:
            _refuse_unknown_paths(self._native)
        _native.update_values(native_of(self))
        return build_module(self._native, self._builder(allow_imports))

    def to_exported_program(self, allow_imports: Iterable[str] = ()) -> ExportedProgram:
        """A new torch.export.ExportedProgram, made with no tracing. See docs/export.md.

        It shares weights and imports packages as `to_fx` does.
        """
        from fxir._crossing import programs

        return programs.build(native_of(self), allow_imports)

    def to(self, device: str | torch.device) -> GraphModule:
        """Moves the weights, the inputs and the devices written in the graph. Returns the module."""
        from fxir._crossing.tensors import device_name

        _native.move_to_device(native_of(self), device_name(device))
        return self

    def to_bytes(self) -> bytes:
        """What `fxir.save` writes, without the weights."""
        data, dropped = _native.to_bytes(native_to_save(self))
        report_dropped(dropped)
        return data

    def to_text(self, *, values: bool = True, metadata: bool = True) -> str:
        """The exact text, which `fxir.parse` reads back to an equal module, weights aside."""
        expect_flags(values=values, metadata=metadata)
        return _native.to_text(native_to_save(self, strict=False), values, metadata)

    def add_submodule(self, target: str, m: torch.nn.Module | GraphModule) -> bool:
        """Puts a layer or a nested graph at a dotted path, in place of what is there."""
        expect(str, "a path", target=target)
        self._native.add_submodule(target, _to_native(m, self._reader))
        return True

    def get_submodule(self, target: str) -> Any:
        """A nested GraphModule itself, or else a copy of the layer that shares its weights.

        To change a layer's settings, change the copy and `add_submodule` it again.
        """
        expect(str, "a path", target=target)
        native = self._native.find_submodule(target)
        if native is None:
            raise AttributeError(f"there is no submodule '{target}'")
        return self._from_native(native, None)

    def named_modules(self) -> Iterator[tuple[str, Any]]:
        """Each submodule once, as `get_submodule` gives it."""
        from fxir._crossing.build_module import ModuleBuilder

        modules = ModuleBuilder(self._builder())
        for path, native in self._native.modules():
            yield path, self._from_native(native, modules)

    def delete_submodule(self, target: str) -> bool:
        expect(str, "a path", target=target)
        return self._native.find_submodule(target) is not None and self._native.delete(target)

    def delete_all_unused_submodules(self) -> None:
        """Runs the pass `prune`, which also deletes the weights that no node reaches."""
        self.run_passes("prune")

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        """As nn.Module's, but `name` may be a dotted path."""
        expect(str, "a path", name=name)
        self._native.add_parameter(name, self._reader().weight("param", param))

    def register_buffer(
        self, name: str, tensor: torch.Tensor | None, persistent: bool = True
    ) -> None:
        """As nn.Module's, but `name` may be a dotted path."""
        expect(str, "a path", name=name)
        expect_flags(persistent=persistent)
        self._native.add_buffer(name, self._reader().weight("tensor", tensor), persistent)

    def get_attribute(self, target: str) -> Any:
        """The parameter, buffer or setting at a dotted path, such as "conv.kernel_size"."""
        expect(str, "a path", target=target)
        arg = self._native.find_attribute(target)
        if arg is None:
            raise AttributeError(f"there is no parameter, buffer or setting '{target}'")
        return self._graph._decode(arg)

    get_parameter = get_buffer = get_attribute

    def __str__(self) -> str:
        return self.to_text(metadata=False)

    def __repr__(self) -> str:
        return f"<fxir.GraphModule {self._native.name} of {len(self._graph.nodes)} nodes>"

    def _repr_svg_(self) -> str | None:
        """A picture with blocks folded to fit. None, for the plain repr, if there can be none."""
        try:
            return _native.draw(
                native_of(self), format="svg", max_boxes=_MOST_BOXES_IN_A_NOTEBOOK
            ).decode()
        except Error:
            return None

    def __deepcopy__(self, memo: Any = None) -> GraphModule:
        """Copies graphs and table. Weights, which fxir never writes, are shared."""
        return self._wrap(self._native.clone())

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        graph, weights, dropped = _native.to_bundle(native_to_save(self))
        report_dropped(dropped)
        return _unpickle, (graph, weights)

    def _builder(self, allow_imports: Iterable[str] = ()) -> Builder:
        from fxir._crossing.decode import Builder

        return Builder(self._native, allow_imports)

    def _reader(self) -> ModuleReader:
        from fxir._crossing.read_module import ModuleReader

        return ModuleReader(self._native)

    def _from_native(self, native: _native.Module, modules: Any) -> Any:
        if isinstance(native, _native.GraphModule):
            return self._wrap(native)
        from fxir._crossing.build_module import ModuleBuilder

        modules = modules or ModuleBuilder(self._builder())
        layer = modules.build(native)
        modules.finish()
        return layer


def native_of(module: GraphModule) -> _native.GraphModule:
    """The C++ module behind an argument, brought up to date with the weights that it shares."""
    if not isinstance(module, GraphModule):
        raise ArgumentError(
            f"expected a fxir.GraphModule, not {type(module).__module__}.{type(module).__name__}; "
            "fxir.from_fx and fxir.capture make one, and `with fxir.edit(gm) as module:` lends one"
        )
    module._native.refresh_weights()
    return module._native


def native_to_save(module: GraphModule, strict: bool = True) -> _native.GraphModule:
    """As `native_of`, with the weights' attributes. If `strict`, each must have a saved form.

    Stale values are then inferred again, too. Otherwise, as for printing, writers leave them out.
    """
    native = native_of(module)
    if strict:
        _native.update_values(native)
    if shared := native.shared_tensors():
        from fxir._crossing import weight_attributes

        weight_attributes.record(native, shared, strict)
    return native


def _unpickle(graph: bytes, weights: bytes) -> GraphModule:
    return GraphModule._wrap(_native.from_bundle(graph, weights))


def _to_native(module: Any, reader: Any) -> _native.Module:
    if isinstance(module, GraphModule):
        return module._native
    import torch

    if not isinstance(module, torch.nn.Module):
        raise ArgumentError(
            f"a submodule must be an nn.Module or a GraphModule, not {type(module).__name__}"
        )
    return reader().read(module)


def _refuse_unknown_paths(native: _native.GraphModule) -> None:
    native.is_bare = False
    try:
        native.graph.lint()
    except Error as error:
        message = f"{error}: a graph in FX's printed form has no layers or weights of its own"
        raise Error(message, error.code, error.node) from None
    finally:
        native.is_bare = True


def _module_for(root: Any, graph: _native.Graph) -> _native.GraphModule:
    """The module of `GraphModule(root, graph)`. A graph that had none becomes its own."""
    from fxir._crossing.read_module import ModuleReader

    expect(_native.Graph, "a fxir.Graph", graph=graph)
    table = _native.Module.create()
    if isinstance(root, Mapping):
        if not all(isinstance(path, str) for path in root):
            raise ArgumentError("the keys of `root` must be paths, each a str")
        reader = ModuleReader()
        for path, value in sorted(root.items(), key=lambda entry: entry[0].count(".")):
            reader.add(table, path, value)
    elif root is not None:
        table = _to_native(root, ModuleReader).clone()
    native = graph._module if graph._module.is_bare else graph._module.clone()
    native.adopt_named(table)
    return native
