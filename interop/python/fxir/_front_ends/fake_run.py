"""Example inputs: runs a graph on fake tensors, to record shapes and what opaque calls do.

It runs copies of the layers, whose weights are fake too, so the real ones stay as they are. For a
call that has no shape rule, it also records the ATen operators that the call ran, by which C++ can
price it.
"""

from __future__ import annotations

import contextlib
import operator
import random
import types
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import fx, nn

from fxir import _native, _torch_private
from fxir._error import ArgumentError, Error, expect
from fxir._module import GraphModule

_FAILED = object()  # The value of a node that could not run.
_PLAIN = (
    type(None),
    bool,
    int,
    float,
    str,
    torch.dtype,
    torch.device,
    torch.layout,
    torch.memory_format,
)


def record_examples(gm: Any, module: GraphModule, example_inputs: Sequence[Any]) -> None:
    """Sets `meta["val"]` on the nodes of `module`, which was just read from `gm`."""
    expect(Iterable, "a tuple of inputs", example_inputs=example_inputs)
    inputs = (example_inputs,) if isinstance(example_inputs, torch.Tensor) else example_inputs
    run = _FakeRun()
    fake_gm = run.fake_copy(gm)
    flat = gm.graph.process_inputs(*run.fake_copy(tuple(inputs)))
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        for mode in (_torch_private.quiet_fake_tensors(), run.fake_mode, run.watcher):
            stack.enter_context(mode)
        run.graph(fake_gm, module, flat)
    if run.failures:
        warnings.warn(
            f"the example inputs gave no shapes from these nodes on: {'; '.join(run.failures)}",
            stacklevel=3,
        )


class _FakeRun:
    def __init__(self) -> None:
        self.fake_mode = _torch_private.new_fake_mode()
        self.watcher = _torch_private.OperatorWatcher(self._on_operator)
        self.failures: list[str] = []
        self._calls: list[tuple[Any, Any, Any]] = []
        self._modules: dict[int, nn.Module] = {}

    def fake_copy(self, value: Any) -> Any:
        """A copy with fake tensors, of modules and of the containers that might hold them."""
        if isinstance(value, torch.Tensor):
            return _torch_private.to_fake(self.fake_mode, value)
        if isinstance(value, nn.Module):
            return self._module(value)
        if isinstance(value, types.MethodType) and isinstance(value.__self__, nn.Module):
            return types.MethodType(value.__func__, self._module(value.__self__))
        if isinstance(value, (dict, set)):
            value = value.copy()
            if isinstance(value, dict):
                for key, item in value.items():
                    dict.__setitem__(value, key, self.fake_copy(item))
        elif type(value) in (list, tuple):
            value = type(value)(map(self.fake_copy, value))
        elif isinstance(value, tuple) and hasattr(value, "_make"):
            value = value._make(map(self.fake_copy, value))
        return value

    def _module(self, module: nn.Module) -> nn.Module:
        if not _torch_private.has_python_state(module):
            return module
        if id(module) not in self._modules:
            copy = self._modules[id(module)] = object.__new__(type(module))
            vars(copy).update({name: self.fake_copy(value) for name, value in vars(module).items()})
        return self._modules[id(module)]

    def _on_operator(self, function: Any, args: Any, kwargs: Any) -> Any:
        if str(function).startswith("aten.quantize_per_"):
            raise Error("a fake tensor cannot be quantized")
        # A real tensor that a closure holds would otherwise be written for real.
        if function is not torch.ops.aten.lift_fresh.default:
            args, kwargs = self.fake_copy((args, kwargs))
        if getattr(function, "namespace", "") not in ("prim", "profiler"):
            self._calls.append(
                (function, _describe(args), {k: _describe(v) for k, v in kwargs.items()})
            )
        return function(*args, **kwargs)

    def graph(self, root: Any, module: GraphModule, inputs: Sequence[Any]) -> Any:
        values = _bind(root.graph, inputs)
        for node, ours in zip(root.graph.nodes, module.graph.nodes, strict=True):
            if any(values[used] is _FAILED for used in node.all_input_nodes):
                values[node] = _FAILED
            elif node.op != "placeholder":
                values[node] = self._node(root, module, node, ours, values)
            value = values[node]
            if node.op == "output":
                return value
            if value is _FAILED:
                for key in ("val", "example_value"):
                    ours.meta.pop(key, None)
            elif not isinstance(value, nn.Module) and (value is not None or node.users):
                ours.meta["val"] = value
        return None

    def _node(
        self, root: Any, module: GraphModule, node: fx.Node, ours: _native.Node, values: Any
    ) -> Any:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        if node.op == "output":
            return args[0]
        function: Any
        if node.op == "call_method":
            function = operator.methodcaller(str(node.target), *args[1:], **kwargs)
            args, kwargs = args[:1], {}
        elif node.op == "call_function":
            function = node.target
        else:
            function = operator.attrgetter(str(node.target))(root)
            if node.op == "get_attr":
                return function
            nested = module._native.find_submodule(str(node.target))
            if isinstance(nested, _native.GraphModule) and not (kwargs or nested.hooks):
                return self.graph(
                    function, module._wrap(nested), function.graph.process_inputs(*args)
                )

        self._calls = []
        try:
            value = function(*args, **kwargs)
        except Exception as error:  # Such as a branch on a tensor's data.
            _native.has_rule(ours)  # Raises if the inputs do not fit the model.
            self.failures.append(f"'{node.name}' ({type(error).__name__}: {_first_line(error)})")
            return _FAILED
        if not _has_rule(ours) and all(called is not node.target for called, *_ in self._calls):
            calls = tuple((f"torch.ops.{called}", *rest) for called, *rest in self._calls)
            _native.record_trace(ours, _native.Encoder().constant(calls))
        return value


def _has_rule(node: _native.Node) -> bool:
    try:
        return _native.has_rule(node)
    except Error:  # torch has just run it, so the analysis is left to say what it finds wrong.
        return True


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200]


def _bind(graph: fx.Graph, inputs: Sequence[Any]) -> dict[fx.Node, Any]:
    """A value for each placeholder, as a call with these positional arguments gives them."""
    rest = list(inputs)
    values: dict[fx.Node, Any] = {}
    for node in graph.find_nodes(op="placeholder"):
        if node.target.startswith("**"):
            values[node] = {}
        elif node.target.startswith("*"):
            values[node], rest = tuple(rest), []
        elif rest or node.args:
            values[node] = rest.pop(0) if rest else node.args[0]
        else:
            raise ArgumentError(f"there is no example input for '{node.name}'", node=node.name)
    if rest:
        raise ArgumentError(
            f"there are {len(inputs)} example inputs for a graph that takes {len(values)}"
        )
    return values


def _describe(value: Any) -> Any:
    """An argument as plain data. What has no such form, such as a symbolic size, becomes `...`."""
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
        sizes, strides = _describe(value.shape), _describe(value.stride())
        return (
            ...
            if ... in sizes + strides
            else {"dtype": value.dtype, "sizes": sizes, "strides": strides}
        )
    if isinstance(value, (list, tuple)):
        return tuple(map(_describe, value))
    return value if type(value) in _PLAIN else ...
