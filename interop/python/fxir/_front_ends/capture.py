"""The ways in that start from a model: each makes a torch.fx graph and hands it to `from_fx`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from fxir._error import ArgumentError, expect
from fxir._front_ends.fx import from_fx
from fxir._module import GraphModule


def capture(
    model: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    front_end: Literal["trace", "export", "compile"] | None = None,
    dynamic_shapes: Any = None,
) -> GraphModule:
    """The graph of `model(*args, **kwargs)`, with shapes. It shares the model's weights.

    By default this tries torch.fx.symbolic_trace, which keeps torch.nn's layers whole, and then
    torch.export. `front_end` asks for one alone; "compile" gives the graph that a torch.compile
    backend gets, whose weights are inputs. `dynamic_shapes` is torch.export's, and asks for it.
    A parameter that is not given is fixed at its default.
    """
    import torch

    from fxir._front_ends import tracing

    expect(Callable, "a module or a function", model=model)
    if isinstance(model, GraphModule):
        model = model.to_fx()
    expect(Iterable, "a tuple of inputs", args=args)
    expect(Iterable | None, "a dict", kwargs=kwargs or None)
    if isinstance(args, Mapping):
        raise ArgumentError(
            "args is a mapping; give it as kwargs, or in a tuple if it is one argument"
        )
    args = (args,) if isinstance(args, torch.Tensor) else tuple(args)
    kwargs = dict(kwargs or {})
    if front_end not in (None, *tracing.BY_NAME):
        raise ArgumentError(
            f"front_end is {front_end!r}; it must be 'trace', 'export' or 'compile'"
        )
    if dynamic_shapes is not None:
        if front_end not in (None, "export"):
            raise ArgumentError(f"dynamic_shapes is for front_end='export', not {front_end!r}")
        return tracing.export(model, args, kwargs, dynamic_shapes)
    if front_end is not None:
        return tracing.BY_NAME[front_end](model, args, kwargs)
    if isinstance(model, (torch.jit.ScriptModule, torch.jit.ScriptFunction)) and not kwargs:
        return from_torchscript(model, args)
    return tracing.first_that_works(model, args, kwargs)


def from_torchscript(module: Any, example_inputs: Sequence[Any] | None = None) -> GraphModule:
    """The graph of a scripted, traced or frozen module, or of a scripted or traced function.

    Constants and lists become plain arguments, and `prim::If` and `prim::Loop` nested graphs that
    `fxir.runtime` runs. Weights are shared. Example inputs add shapes. Raises Error, naming the
    node, for one that has no counterpart in Python.
    """
    from fxir._front_ends.torchscript import translate

    return from_fx(translate.to_graph_module(module), example_inputs)
