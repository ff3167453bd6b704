"""Lowers a captured call with fxir, and compares the result with what eager torch gave."""

import collections
from typing import NamedTuple

import torch
from torch.utils import _pytree as pytree

import fxir

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float64: 1e-6}


class Trial(NamedTuple):
    kind: str
    inputs: list
    results: list
    # Of the same call in float32, for 16-bit inputs. A decomposition may round less than a kernel.
    finer_results: list | None = None


class Case(NamedTuple):
    name: str
    module: fxir.GraphModule
    trials: list
    # The operators outside core ATen that `run_decompositions()` leaves, where that was found out.
    left_by_torch: set | None
    is_reproducible: bool


def copies(tensors):
    return [x.clone() for x in tensors]


def is_core(operator):
    """torch leaves its checks in a lowered program, though they have no tag."""
    if not isinstance(operator, torch._ops.OpOverload):
        return operator.__module__ in ("_operator", "math") or operator.__name__.startswith("sym_")
    is_check = operator.name().startswith(("aten::_assert", "aten::sym_constrain_range"))
    return torch.Tag.core in operator.tags or is_check


def outside_core(gm):
    """Python's own operators are left for sizes and tuples."""
    return {
        str(node.target)
        for node in gm.graph.nodes
        if node.op == "call_method" or (node.op == "call_function" and not is_core(node.target))
    }


def compare(got, want, tolerance, compares_values):
    assert len(got) == len(want), f"{len(got)} results, and not {len(want)}"
    for a, b in zip(got, want, strict=True):
        if not isinstance(b, torch.Tensor):
            assert a == b or (a != a and b != b), f"{a} is not {b}"
            continue
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{brief(a)} is not {brief(b)}"
        if compares_values:
            bound = tolerance if b.is_floating_point() or b.is_complex() else 0
            torch.testing.assert_close(a, b, rtol=bound, atol=bound, equal_nan=True)


def brief(x):
    return f"{x.dtype}{list(x.shape)}".removeprefix("torch.")


class Score:
    """A case counts towards the share if torch lowers it to core ATen alone."""

    def __init__(self):
        self.cases = self.trials = self.by_torch = self.by_both = self.by_fxir_alone = 0
        self.wrong = []
        self.left = collections.defaultdict(list)  # For an operator, the cases that end in it.

    def __str__(self):
        return (
            f"{self.cases} samples, {self.trials} runs, {len(self.wrong)} wrong; fxir lowers "
            f"{self.by_both} of the {self.by_torch} that torch does "
            f"({self.by_both / max(self.by_torch, 1):.1%}), and {self.by_fxir_alone} others"
        )

    def add(self, case):
        module = case.module
        try:
            module.run_passes("functionalize")
        except fxir.Error as error:
            if "cannot functionalize" not in str(error):
                raise
        module.run_passes("decompose")
        gm = module.to_fx()
        left = outside_core(gm)
        if case.left_by_torch == left == set():
            try:
                module.to_exported_program()
            except Exception as error:
                self.wrong.append(f"{case.name}(), program: {' '.join(str(error).split())}")
        self.cases += 1
        counts = case.left_by_torch == set()
        self.by_torch += counts
        self.by_both += counts and not left
        self.by_fxir_alone += not (counts or left)
        for operator in left if counts else ():
            self.left[operator].append(case.name)
        for kind, inputs, results, finer_results in case.trials:
            self.trials += 1
            dtypes = [x.dtype for x in [*inputs, *results] if isinstance(x, torch.Tensor)]
            tolerance = max((TOLERANCES.get(dtype, 1e-4) for dtype in dtypes), default=0)
            try:
                got = pytree.tree_leaves(gm(*copies(inputs)))
                try:
                    compare(got, results, tolerance, case.is_reproducible)
                except AssertionError:
                    compare(got, finer_results or results, tolerance, case.is_reproducible)
            except Exception as error:
                given = ", ".join(map(brief, inputs))
                self.wrong.append(f"{case.name}({given}), {kind}: {' '.join(str(error).split())}")
