"""Turning what a user gives as a pattern or a replacement into a graph."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import operator
import sys
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fxir import _native
from fxir._api.operators import resolve_call
from fxir._error import ArgumentError
from fxir._front_ends.fx import from_fx
from fxir._module import GraphModule, native_of

_MOST_ARGUMENTS = 16


def to_pattern(source: Any, replacement: Any) -> _native.Pattern:
    """One of torch's callables takes as many arguments as a replacement of the user's does."""
    if classes := _classes_of(source):
        return _chain_of(classes)
    is_own = inspect.isfunction(replacement) and not is_torch_callable(replacement)
    return _to_graph(source, len(_required_parameters(replacement)) if is_own else None, _Tracing())


def to_replacement(source: Any, pattern: Any, num_inputs: int) -> _native.Pattern | None:
    if source is None:
        return None
    if isinstance(source, type):
        source = _instance_of(source)
    with _warning_of_random_draws():
        return _to_graph(source, num_inputs, _Tracing(num_inputs, bool(_classes_of(pattern))))


@contextlib.contextmanager
def _warning_of_random_draws() -> Iterator[None]:
    torch = sys.modules.get("torch")  # A graph of fxir's own needs none.
    before = torch and torch.get_rng_state()
    yield
    if torch and not torch.equal(torch.get_rng_state(), before):
        warnings.warn(
            "the replacement drew random numbers while it was traced, so they are constants now; "
            "to draw at each call, use torch.rand_like(x) or the like",
            stacklevel=6,
        )


def is_torch_callable(source: Any) -> bool:
    return not isinstance(source, GraphModule) and callable(source) and bool(_as_target(source))


class _Tracing(NamedTuple):
    # Parameters beyond these are fixed at their defaults.
    num_inputs: int | None = None
    # Whether buffers are read at each call, so that trained ones can take their place.
    reads_buffers: bool = False


def _classes_of(source: Any) -> Sequence[type]:
    items = source if isinstance(source, (list, tuple)) else [source]
    return items if all(isinstance(item, type) for item in items) else ()


def _chain_of(classes: Sequence[type]) -> _native.Pattern:
    """The calls are named `conv2d`, `batchnorm2d`, `conv2d_1` and so on."""
    layers: dict[str, str] = {}
    for cls in classes:
        name, number = cls.__name__.lower(), 0
        while name in layers:
            number += 1
            name = f"{cls.__name__.lower()}_{number}"
        layers[name] = f"{cls.__module__}.{cls.__qualname__}"
    return _native.Pattern.of_layers(list(layers.items()))


def _instance_of(cls: type) -> Any:
    try:
        inspect.signature(cls).bind()
    except (TypeError, ValueError) as error:
        raise ArgumentError(
            f"cannot make a graph of the class {cls.__name__} ({error}); give a layer of it"
        ) from None
    return cls()


def _to_graph(source: Any, num_inputs: int | None, how: _Tracing) -> _native.Pattern:
    if isinstance(source, _native.Graph):
        return _native.Pattern(native_of(source.owning_module))
    if not isinstance(source, GraphModule):
        from fxir._front_ends.simple_functions import trace_if_simple

        source = (
            _call_of(source, num_inputs) or trace_if_simple(source) or from_fx(_trace(source, how))
        )
    return _native.Pattern(native_of(source))


def _trace(source: Any, how: _Tracing) -> Any:
    from torch import fx, nn

    if isinstance(source, fx.GraphModule):
        return source
    if isinstance(source, fx.Graph):
        return fx.GraphModule(source.owning_module or nn.Module(), copy.deepcopy(source))
    if not callable(source):
        raise ArgumentError(
            f"cannot make a graph of {source!r}; give a function, a module or a graph"
        )
    if isinstance(source, nn.Module):
        if fx.Tracer().is_leaf_module(source, ""):
            source = nn.Sequential(OrderedDict({type(source).__name__.lower(): source}))
        source = copy.copy(source)  # Tracing leaves its constants on the module.

    from fxir import _torch_private
    from fxir._front_ends.tracing import drop_fixed_parameters

    function = source.forward if isinstance(source, nn.Module) else source
    parameters = [] if how.num_inputs is None else _parameters_of(function)
    fixed = {p.name: p.default for p in parameters[how.num_inputs :] if p.default is not p.empty}
    tracer = fx.Tracer()
    tracer.proxy_buffer_attributes = how.reads_buffers
    try:
        graph = tracer.trace(source, fixed or None)
    except fx.proxy.TraceError:
        if not how.reads_buffers:
            raise
        return _trace(source, how._replace(reads_buffers=False))  # It may branch on one.
    if fixed:
        drop_fixed_parameters(graph, {p.name for p in parameters} - set(fixed))
    if any(node.op in ("get_attr", "call_module") for node in graph.nodes):
        return fx.GraphModule(tracer.root, graph)
    return _torch_private.uncompiled_module(graph, "GraphModule")  # It is never called.


def _as_target(function: Any) -> tuple[str, Any] | None:
    """The opcode and target of a node that calls one of torch's callables. None for any other."""
    import torch

    from fxir import _torch_private

    function = _torch_private.unwrap_custom_op(function)
    name = getattr(function, "__name__", "")
    if name and getattr(torch.Tensor, name, None) is function:
        is_operator = name.startswith("__") and hasattr(operator, name)
        return ("call_function", getattr(operator, name)) if is_operator else ("call_method", name)
    is_torchs = inspect.isfunction(function) and str(function.__module__).split(".")[0] == "torch"
    if is_torchs or inspect.isbuiltin(function) or _torch_private.is_part_of_ops(function):
        return "call_function", function
    return None


def _call_of(source: Any, num_inputs: int | None) -> GraphModule | None:
    """The graph of one call, if `source` is one of torch's callables or a partial of one.

    It takes `num_inputs` arguments if the callable can, and otherwise its required ones.
    """
    given = source if isinstance(source, functools.partial) else functools.partial(lambda: None)
    target = _as_target(source.func if given is source else source)
    if target is None:
        return None

    def call_on(names: list[str]) -> GraphModule:
        module = GraphModule()
        graph = module.graph
        inputs = (*given.args, *(graph.placeholder(name) for name in names))
        graph.output(graph.create_node(*target, inputs, given.keywords))
        return module

    required = _required_parameters(source)
    counts = [len(required)] if required else range(1, _MOST_ARGUMENTS + 1)
    for count in [num_inputs, *counts] if num_inputs else counts:
        *inputs, node, _ = call_on([f"input_{i}" for i in range(count)]).graph.nodes
        call = resolve_call(node)
        names = {
            value: name for name, value in call.args.items() if isinstance(value, _native.Node)
        }
        # An input that is no argument of the operator has gone to a flag such as `inplace`.
        if call.name is not None and (count != num_inputs or "inplace" not in call.args):
            own = ["input", *(names.get(each, each.name) for each in inputs[1:])]
            return call_on([*required, *own[len(required) :]][:count])
    return call_on(required or ["input"])


def _parameters_of(function: Any) -> list[inspect.Parameter]:
    """Empty where Python cannot tell them, as for a builtin."""
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return []


def _required_parameters(function: Any) -> list[str]:
    parameters = _parameters_of(function)
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return []
    names = [p.name for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    return ["input" if name == "self" else name for name in names]
