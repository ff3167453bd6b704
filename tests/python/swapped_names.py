"""Makes some of torch's own modules see fxir's classes where they name torch.fx's."""

import contextlib
import importlib
from unittest import mock

import torch
from torch import fx

import fxir

NAMES = {name: getattr(fxir, name) for name in ("Node", "Graph", "GraphModule", "map_arg")}
NAMES["symbolic_trace"] = lambda model: fxir.from_fx(fx.symbolic_trace(as_fx(model)))


def as_fx(module):
    return module.to_fx() if isinstance(module, fxir.GraphModule) else module


class Overlay:
    """A module with some names replaced."""

    def __init__(self, base, **names):
        vars(self).update(names, _base=base)

    def __getattr__(self, name):
        return getattr(self._base, name)


def torch_modules(names):
    return [importlib.import_module(f"torch.{name}") for name in names]


@contextlib.contextmanager
def swapped_in(modules):
    parts = {
        part: Overlay(getattr(fx, part), **NAMES) for part in ("node", "graph", "graph_module")
    }
    our_fx = Overlay(fx, **NAMES, **parts)
    ours = {id(getattr(fx, name)): value for name, value in (NAMES | parts).items()}
    ours |= {
        id(fx.graph.map_arg): fxir.map_arg,
        id(fx): our_fx,
        id(torch): Overlay(torch, fx=our_fx),
    }
    with contextlib.ExitStack() as stack:
        for module in modules:
            found = {
                name: ours[id(value)] for name, value in vars(module).items() if id(value) in ours
            }
            stack.enter_context(mock.patch.dict(vars(module), found))
        yield
