"""`fxir.GraphModule`, which wraps the C++ module, and `native_of`, which unwraps it for a call."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fxir import _native, _passes, _signature
from fxir._error import ArgumentError, Error, expect, expect_flags
from fxir._live import copies, ownership
from fxir._objects.resolve import package_names
from fxir._table import ModuleTable

if TYPE_CHECKING:
    import torch
    from torch.export import ExportedProgram

    from fxir._crossing.decode import Builder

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


class GraphModule(ModuleTable):
    """A graph with the layers, weights and nested graphs that its nodes name.

    `GraphModule()` is empty. As in FX, `GraphModule(root, graph)` takes `graph` and what it names
    of `root`, which is another GraphModule, an nn.Module, or a mapping from paths.
    """

    __module__ = "fxir"
    _wrappers: weakref.WeakValueDictionary[int, GraphModule] = weakref.WeakValueDictionary()

    def __init__(
        self, root: Any = None, graph: _native.Graph | None = None, class_name: str | None = None
    ):
        expect(str | None, "a str", class_name=class_name)
        native = (
            _native.GraphModule.create() if graph is None else ownership.module_for(root, graph)
        )
        if class_name is not None:
            native.name = class_name
        self._attach(native)

    def _attach(self, native: _native.GraphModule) -> None:
        vars(self).update(_native=native, _graph=native.graph)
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

    @graph.setter
    def graph(self, graph: _native.Graph) -> None:
        ownership.set_graph(self, graph)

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
        reports = _passes.run(native_of(self), _passes.find(passes))
        self._show_changes()
        return reports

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

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the module on its live layers. Each call generates code; `to_fx` does that once."""
        from fxir._live.layers import runnable

        copies.stop_sharing(self)
        native_of(self).lint()
        return runnable(self._native)(*args, **kwargs)

    __call__ = forward

    def print_readable(self, print_output: bool = True, *args: Any, **options: Any) -> str:
        """FX's source of this graph and the nested ones, with shapes, and with FX's options."""
        expect_flags(print_output=print_output)
        from fxir._live.source import printable

        return printable(self._native).print_readable(print_output, *args, **options)

    def to_folder(self, folder: str | os.PathLike[str], module_name: str = "FxModule") -> None:
        """FX's dump of the source and the weights as a Python package."""
        expect((str, os.PathLike), "a path", folder=folder)
        expect(str, "a str", module_name=module_name)
        self.to_fx().to_folder(folder, module_name)

    def to_exported_program(self, allow_imports: Iterable[str] = ()) -> ExportedProgram:
        """A new torch.export.ExportedProgram, made with no tracing. See docs/export.md.

        It shares weights and imports packages as `to_fx` does.
        """
        from fxir._crossing import programs

        return programs.build(native_of(self), package_names(allow_imports))

    def to(self, device: str | torch.device | torch.dtype) -> GraphModule:
        """Moves the weights, the inputs and the devices written in the graph. Returns `self`.

        As in torch, a dtype casts the weights alone.
        """
        import torch

        from fxir._crossing.tensors import device_name

        if isinstance(device, torch.dtype):
            return torch.nn.Module.to(self, device)  # type: ignore[call-overload]
        _native.move_to_device(native_of(self), device_name(device))
        self._show_changes()
        return self

    def cpu(self) -> GraphModule:
        return self.to("cpu")

    def cuda(self, device: int | str | torch.device = 0) -> GraphModule:
        return self.to(f"cuda:{device}" if isinstance(device, int) else device)

    def to_bytes(self) -> bytes:
        """What `fxir.save` writes, without the weights."""
        data, dropped = _native.to_bytes(native_to_save(self))
        report_dropped(dropped)
        return data

    def to_text(self, *, values: bool = True, metadata: bool = True) -> str:
        """The exact text, which `fxir.parse` reads back to an equal module, weights aside."""
        expect_flags(values=values, metadata=metadata)
        return _native.to_text(native_to_save(self, strict=False), values, metadata)

    def delete_all_unused_submodules(self) -> None:
        """Runs the pass `prune`, which also deletes the weights that no node reaches."""
        self.run_passes("prune")

    def compact(self) -> None:
        """Gives back the memory of erased nodes, in this graph and each nested one.

        Each `Node` stays valid, erased or not. A running loop over `graph.nodes` and an earlier
        `EffectAnalysis` raise when next used. It is refused within a pass, a callback or `edit`.
        """
        _native.compact(self._native)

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

    def __copy__(self) -> GraphModule:
        """Copies graphs and table, and shares the weights."""
        return self._wrap(native_of(self).clone())

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> GraphModule:
        """The same, but it takes its own weights once either is used as an nn.Module."""
        twin = self.__copy__()
        if memo is not None:
            memo[id(self.graph)] = twin.graph
        copies.deepen(self, twin, {} if memo is None else memo)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        graph, weights, dropped = _native.to_bundle(native_to_save(self))
        report_dropped(dropped)
        return _unpickle, (graph, weights)

    def _builder(self, allow_imports: Iterable[str] = ()) -> Builder:
        from fxir._crossing.decode import Builder

        return Builder(self._native, allow_imports)


def native_of(module: GraphModule) -> _native.GraphModule:
    """The C++ module behind an argument, brought up to date with the weights that it shares."""
    if not isinstance(module, GraphModule):
        raise ArgumentError(
            f"expected a fxir.GraphModule, not {type(module).__module__}.{type(module).__name__}; "
            "fxir.from_fx and fxir.capture make one, and `with fxir.edit(gm) as module:` lends one"
        )
    module._take_stray_attributes()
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


def _refuse_unknown_paths(native: _native.GraphModule) -> None:
    for _, child in native.children:
        if isinstance(child, _native.GraphModule) and child.is_bare:
            _refuse_unknown_paths(child)
    native.is_bare = False
    try:
        native.graph.lint()
    except Error as error:
        if any(node.name == error.node for node in native.graph.find_nodes(op="placeholder")):
            return  # The caller passes a lifted weight.
        message = f"{error}: the text that this graph was read from does not hold it"
        raise Error(message, error.code, error.node) from None
    finally:
        native.is_bare = True
