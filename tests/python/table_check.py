"""Runs one call for real, and compares what it does with what the operator table says."""

import collections
import dataclasses

import torch
from torch import fx, nn
from torch.utils._python_dispatch import TorchDispatchMode

import fxir


def memory_of(tensor):
    """The addresses of the storages behind a tensor, but for empty ones."""
    if tensor.layout == torch.sparse_coo:
        return memory_of(tensor._values()) | memory_of(tensor._indices())
    if tensor.layout != torch.strided:
        return memory_of(tensor.values())
    storage = tensor.untyped_storage()
    return {storage.data_ptr()} if storage.nbytes() else set()


def state_of(tensor):
    dense = tensor.detach().to_dense().resolve_conj().resolve_neg()
    contents = dense.clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)
    layout = tensor.stride() if tensor.layout == torch.strided else None
    return tensor.shape, layout, tensor.requires_grad, contents.numpy().tobytes()


def tensors_in(value):
    leaves = []
    fx.node.map_aggregate(value, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


class AtenRecorder(TorchDispatchMode):
    """Keeps a copy of the first call of each ATen overload."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func not in self.calls:
            self.calls[func] = fresh((args, kwargs or {}))
        return func(*args, **(kwargs or {}))


def fresh(value):
    return fx.node.map_aggregate(
        value, lambda leaf: leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf
    )


@dataclasses.dataclass
class Checker:
    """Collects each way in which the table says less than the truth."""

    mistakes: set[str] = dataclasses.field(default_factory=set)
    unknown: set[str] = dataclasses.field(default_factory=set)
    counts: collections.Counter = dataclasses.field(default_factory=collections.Counter)

    def check(self, target, args, kwargs):
        """`target` is a function, a method's name or a layer. A call that raises is passed over."""
        args, kwargs = fresh((tuple(args), dict(kwargs)))
        tensors = tensors_in((args, kwargs))
        weights = [*target.parameters(), *target.buffers()] if isinstance(target, nn.Module) else []
        before = {id(tensor): state_of(tensor) for tensor in [*tensors, *weights]}
        stream = torch.get_rng_state()
        try:
            result = _call(target, args, kwargs)
        except Exception:
            return

        def has_changed(tensor):
            return state_of(tensor) != before[id(tensor)]

        module, node, inputs = _graph_of(target, args, kwargs)
        analysis = fxir.EffectAnalysis(module.graph)
        effects = analysis.effects_of(node)
        label = type(target).__name__ if isinstance(target, nn.Module) else node.target_name
        self.counts["calls"] += 1
        if effects.unknown:
            self.counts["unknown"] += 1
            self.unknown.add(label)

        if not effects.random and not torch.equal(stream, torch.get_rng_state()):
            self.mistakes.add(f"{label} is random")
        if not effects.writes and any(map(has_changed, weights)):
            self.mistakes.add(f"{label} writes to its weights")
        returned = set().union(*map(memory_of, tensors_in(result)))
        for source, tensor in inputs.items():
            if source not in analysis.written_inputs(node) and has_changed(tensor):
                self.mistakes.add(f"{label} writes to {source}")
            if source not in analysis.aliased_inputs(node) and memory_of(tensor) & returned:
                self.mistakes.add(f"{label} aliases {source}")


def _call(target, args, kwargs):
    if isinstance(target, str):
        return getattr(args[0], target)(*args[1:], **kwargs)
    return target(*args, **kwargs)


def _graph_of(target, args, kwargs):
    """A graph of the one call, in which each tensor is an input."""
    module = fxir.GraphModule()
    inputs = {}

    def lift(leaf):
        if not isinstance(leaf, torch.Tensor):
            return leaf
        source = module.graph.placeholder(f"input{len(inputs)}")
        inputs[source] = leaf
        return source

    args, kwargs = fx.node.map_aggregate((args, kwargs), lift)
    if isinstance(target, nn.Module):
        module.add_submodule("layer", target)
        node = module.graph.call_module("layer", args, kwargs)
    elif isinstance(target, str):
        node = module.graph.call_method(target, args, kwargs)
    else:
        node = module.graph.call_function(target, args, kwargs)
    return module, node, inputs
