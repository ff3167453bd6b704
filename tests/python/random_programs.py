"""Seeded random programs full of views, in-place writes, random draws, duplicates and dead code.

A program is built while it runs, so every step in it is one that eager torch accepts.
"""

import operator
import random

import torch
import torch.nn.functional as F
from torch import fx, nn

aten = torch.ops.aten
X, Y = object(), object()  # Stand for earlier values, all of which are 4 by 4.

# Each step is a target (a method's name, or "@" and a layer's), its arguments and its keywords.
PURE = [
    ("sin", (X,), {}),
    ("clone", (X,), {}),
    (torch.tanh, (X,), {}),
    (operator.add, (X, Y), {}),
    (operator.mul, (X, 1), {}),
    (operator.mul, (X, 0.5), {}),
    (aten.add.Tensor, (X, 0), {}),
    (aten.sub.Tensor, (X, Y), {"alpha": 2}),
    ("@linear", (X,), {}),
    ("@frozen_norm", (X,), {}),
    ("@pure_graph", (X,), {}),
]
VIEWS = [
    ("t", (X,), {}),
    ("detach", (X,), {}),
    ("contiguous", (X,), {}),
    ("reshape", (X, 4, 4), {}),
    ("float", (X,), {}),
    ("type_as", (X, Y), {}),
    (getattr, (X, "mT"), {}),
    (operator.getitem, (X, slice(None)), {}),
    (torch.einsum, ("ij->ji", X), {}),
    (aten.alias.default, (X,), {}),
    (F.dropout, (X, 0.5, False), {}),
    ("@identity", (X,), {}),
    ("@idle_dropout", (X,), {}),
]
WRITES = [
    ("add_", (X, 1), {}),
    ("t_", (X,), {}),
    ("copy_", (X, Y), {}),
    (operator.iadd, (X, Y), {}),
    (operator.setitem, (X, 0, 2.0), {}),
    (F.relu, (X,), {"inplace": True}),
    (torch.neg, (X,), {"out": Y}),
    (aten.mul_.Tensor, (X, 0.5), {}),
    ("@clip", (X,), {}),
    ("@norm", (X,), {}),
    ("@writing_graph", (X,), {}),
]
RANDOM = [
    (torch.rand_like, (X,), {}),
    ("uniform_", (X,), {}),
    (F.dropout, (X,), {}),
    ("@dropout", (X,), {}),
]


def unknown(x):
    return x.sub_(1)


def make_root():
    torch.manual_seed(0)
    root = nn.Module()
    root.linear, root.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
    root.frozen_norm = nn.BatchNorm1d(4).eval()
    root.frozen_norm.running_mean = root.norm.running_mean
    root.identity, root.clip = nn.Identity(), nn.Hardtanh(inplace=True)
    root.dropout, root.idle_dropout = nn.Dropout(), nn.Dropout().eval()
    root.pure_graph = fx.symbolic_trace(lambda t: t.cos().mul_(2) + t.cos())
    root.writing_graph = fx.symbolic_trace(lambda t: (t[1].zero_(), t.t())[1])
    root.register_buffer("state", torch.randn(4, 4))
    return root.requires_grad_(False)


def make_inputs():
    """The third input is a view of the first."""
    generator = torch.Generator().manual_seed(1)
    x, y = (torch.randn(4, 4, generator=generator) for _ in range(2))
    return x, y, x.t()


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.root, self.graph = make_root(), fx.Graph()
        self.values = {
            self.graph.placeholder(name): x for name, x in zip("xyz", make_inputs(), strict=True)
        }
        self.steps = []
        # Some programs have few writes, which leaves the passes more to do.
        self.weights = [5, 4, self.random.choice([0.3, 1, 3]), 0.7, 0.05]

    def build(self, length):
        for _ in range(length):
            roll = self.random.random()
            if roll < 0.3 and self.steps:
                self.add(*self.random.choice(self.steps[-6:]))
            elif roll < 0.35:
                self.values[self.graph.get_attr("state")] = self.root.state
            elif roll < 0.4:
                self.add_round_trip_through_a_tuple()
            else:
                families = [PURE, VIEWS, WRITES, RANDOM, [(unknown, (X,), {})]]
                target, *call = self.random.choice(self.random.choices(families, self.weights)[0])
                self.add(target, *fx.node.map_aggregate(tuple(call), self.fill))
        results = [self.fill(X) for _ in range(4)]
        total = self.graph.call_function(torch.stack, (results[2:],))
        self.graph.output((*results[:2], total))
        return self.graph

    def fill(self, leaf):
        return self.random.choice(list(self.values)[-8:]) if leaf in (X, Y) else leaf

    def add(self, target, args, kwargs):
        real_args, real_kwargs = fx.map_arg((args, kwargs), self.values.get)
        if not isinstance(target, str):
            op, function = "call_function", target
        elif target.startswith("@"):
            op, function = "call_module", self.root.get_submodule(target[1:])
        else:
            op, function = "call_method", getattr(torch.Tensor, target)
        try:
            result = function(*real_args, **real_kwargs)
        except RuntimeError:  # A write to memory that it also reads.
            return
        name = target.lstrip("@") if isinstance(target, str) else target
        node = self.graph.create_node(op, name, args, kwargs)
        self.steps.append((target, args, kwargs))
        if result is not None:
            self.values[node] = result

    def add_round_trip_through_a_tuple(self):
        source = self.fill(X)
        parts = self.graph.call_method("split", (source, 4))
        joined = self.graph.call_function(operator.add, (parts, parts))
        item = self.graph.call_function(operator.getitem, (joined, 1))
        self.values[item] = self.values[source][:]


def random_program(seed, length=25):
    """A graph that runs on the members of `make_root()` and on `make_inputs()`."""
    return Builder(seed).build(length)
