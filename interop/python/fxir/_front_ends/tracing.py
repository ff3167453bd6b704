"""Runs torch's front ends on a model, leaving the model as it was.

symbolic_trace runs the model once on proxies, and whatever does not touch a proxy happens then and
is missing from the graph. Most of this file notices such things, so that export can be tried.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import fx, nn

from fxir import _torch_private
from fxir._error import Error
from fxir._front_ends import module_notes, training_flag
from fxir._front_ends.fx import from_fx
from fxir._module import GraphModule
from fxir._native import EffectAnalysis, Graph

_Model = Callable[..., Any]


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True  # Or a write to a buffer happens now, and not again.

    def __init__(self) -> None:
        super().__init__()
        self._modes = _modes()

    def create_node(self, kind: str, *args: Any, **kwargs: Any) -> fx.Node:
        if kind.startswith("call_") and _modes() != self._modes:
            raise Error("a trace would leave out a change of grad mode or autocast")
        return super().create_node(kind, *args, **kwargs)


def _modes() -> list[Any]:
    devices = ("cpu", "cuda")
    autocast = [torch.is_autocast_enabled(d) and torch.get_autocast_dtype(d) for d in devices]
    return [torch.is_grad_enabled(), *autocast]


def trace(model: _Model, args: tuple[Any, ...], kwargs: dict[str, Any]) -> GraphModule:
    """symbolic_trace, refusing where it is known to give a wrong graph in silence."""
    is_module = isinstance(model, nn.Module)
    if is_module and _torch_private.has_forward_hooks(model):
        raise Error("a trace would leave out the model's own hooks")
    signature = inspect.signature(model.forward if isinstance(model, nn.Module) else model)
    given = signature.bind(*args, **kwargs).arguments
    if any(value is None for value in (*args, *kwargs.values())):
        raise Error("a trace would take an argument that is None for a tensor")
    defaults = {
        name: parameter.default
        for name, parameter in signature.parameters.items()
        if name not in given and parameter.default is not parameter.empty
    }
    tracer = _Tracer()
    readers: dict[str, None] = {}
    with _refusing_changes(model), _refusing_random_draws():
        with training_flag.watching(readers), module_notes.marking_results(model):
            graph = tracer.trace(model, defaults)
        drop_fixed_parameters(graph, set(signature.parameters) - set(defaults))
        _torch_private.forget_tracer(graph)
        gm = fx.GraphModule(tracer.root, graph, _name_of(model))
    inputs = inspect.signature(gm.forward).bind(*args, **kwargs)
    if inputs.kwargs:
        raise Error("a trace cannot tell apart the arguments in **kwargs")
    module = from_fx(gm, inputs.args)
    _refuse_writes_to_constants(module.graph)
    training_flag.warn(readers)
    return module


def export(
    model: _Model, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any = None
) -> GraphModule:
    module = model if isinstance(model, nn.Module) else _as_module(model)
    with module_notes.marking_results(model):
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    captured = from_fx(program)
    module_notes.note_aliases(captured, model)
    return captured


def compile_(model: _Model, args: tuple[Any, ...], kwargs: dict[str, Any]) -> GraphModule:
    """Stops before the graph runs, so no buffer or input is written."""
    captured: list[GraphModule] = []
    readers: list[str] = []

    class Captured(Exception):
        pass

    def stop(*_: Any) -> None:
        raise Captured

    def backend(gm: fx.GraphModule, _: Any) -> Callable[..., None]:
        captured.append(from_fx(gm))
        readers.extend(_torch_private.modules_read_for_training())
        return stop

    with contextlib.suppress(Captured), _torch_private.unlimited_recompiles():
        torch.compile(model, backend=backend, fullgraph=True, dynamic=False)(*args, **kwargs)
    if not captured:
        raise Error(f"torch.compile found no tensor operation in {_name_of(model)}")
    training_flag.warn(readers)
    module_notes.note_aliases(captured[0], model)
    return captured[0]


BY_NAME: dict[str, Callable[..., GraphModule]] = {
    "trace": trace,
    "export": export,
    "compile": compile_,
}


def first_that_works(model: _Model, args: tuple[Any, ...], kwargs: dict[str, Any]) -> GraphModule:
    try:
        return trace(model, args, kwargs)
    except Exception as error:  # The model's own code runs, so it may be any.
        trace_failure = _summary(error)
    try:
        return export(model, args, kwargs)
    except Exception as error:
        advice = (
            "If it returns a cache, as transformers' decoders do, set use_cache=False."
            if "Cache" in str(error)
            else "If it branches on data, use torch.cond, or script it for fxir.from_torchscript."
        )
        raise Error(
            f"cannot capture {_name_of(model)}.\n  symbolic_trace: {trace_failure}\n"
            f"  torch.export: {_summary(error)}\n{advice}"
        ) from error


def _summary(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _name_of(model: _Model) -> str:
    return getattr(model, "__name__", type(model).__name__)


def _as_module(function: _Model) -> nn.Module:
    """Export reads the signature of `forward`, which a builtin does not have."""
    module = nn.Module()
    module.forward = function if inspect.isfunction(function) else lambda *a, **k: function(*a, **k)
    return module


def drop_fixed_parameters(graph: fx.Graph, kept: set[str]) -> None:
    """FX keeps a renamed placeholder for a fixed parameter, and asserts that it has that value."""
    for placeholder in graph.find_nodes(op="placeholder"):
        if str(placeholder.target).lstrip("*") in kept:
            continue
        checks = [placeholder]
        for check in checks:
            checks.extend(check.users)
        for check in reversed(checks):
            graph.erase_node(check)


def _refuse_writes_to_constants(graph: Graph) -> None:
    """A trace makes `torch.zeros(3)` once, so each run would see what the last one wrote to it."""
    fetched = graph.find_nodes(op="get_attr")
    constants = [node for node in fetched if _torch_private.is_traced_constant(node.target)]
    if not constants:
        return
    effects = EffectAnalysis(graph)
    alias_sets = set(map(effects._alias_set_of, constants))
    for node in graph.nodes:
        written = () if effects.effects_of(node).unknown else effects.written_inputs(node)
        if alias_sets.intersection(map(effects._alias_set_of, written)):
            raise Error(f"a trace would have '{node.name}' write to a constant")


@contextlib.contextmanager
def _refusing_changes(model: _Model) -> Iterator[None]:
    """A trace runs `self.x = ...` once, with a proxy, and the graph never does. Undoes that."""
    modules = model.named_modules() if isinstance(model, nn.Module) else ()
    before = [(path, module, _attributes(module)) for path, module in modules]
    changed = []
    try:
        yield
    finally:
        for path, module, old in before:
            for name, value in _attributes(module).items():
                if name not in old:
                    delattr(module, name)  # A constant of FX's, or a value kept for later.
                elif value is not old[name]:
                    setattr(module, name, old[name])
                    changed.append(f"{path}.{name}".lstrip("."))
    if changed:
        raise Error(f"a trace would leave out the assignment to '{changed[0]}'")


def _attributes(module: nn.Module) -> dict[str, Any]:
    return vars(module) | dict(module.named_buffers(recurse=False, remove_duplicate=False))


@contextlib.contextmanager
def _refusing_random_draws() -> Iterator[None]:
    """A trace runs `torch.rand(3)` once, and keeps the result as a constant."""
    before = torch.get_rng_state()
    try:
        yield
        if not torch.equal(torch.get_rng_state(), before):
            raise Error("a trace would turn random numbers into constants")
    finally:
        torch.set_rng_state(before)
