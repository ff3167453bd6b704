"""The table of real graphs, and the decorators that fill it."""

import dataclasses
import importlib
from typing import Callable, Dict, Optional, Tuple

import torch


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    make: Callable
    requires: Tuple[str, ...] = ()
    # Export cases only: builds the ExportedProgram the graph comes from.
    program: Optional[Callable] = None

    @property
    def frontend(self):
        return self.name.split("_")[0]

    def missing(self):
        absent = []
        for package in self.requires:
            try:
                importlib.import_module(package)
            except Exception:  # a torchvision built for another torch raises RuntimeError
                absent.append(package)
        return absent

    def build(self):
        torch.manual_seed(0)
        gm, inputs = self.make()
        return gm, tuple(inputs)


CASES: Dict[str, Case] = {}


def case(*requires):
    def register(make):
        CASES[make.__name__] = Case(make.__name__, make, requires)
        return make

    return register


def export_case(*requires, lifted=False):
    """Registers a function returning an ExportedProgram.

    The graph is `.module()`, or `.graph_module` (weights are inputs) if lifted.
    """

    def register(program):
        def make():
            ep = program()
            args, kwargs = ep.example_inputs
            if lifted:
                return ep.graph_module, ep._graph_module_flat_inputs(args, kwargs)
            return ep.module(), args

        CASES[program.__name__] = Case(program.__name__, make, requires, program)
        return program

    return register
