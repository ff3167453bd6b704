"""Compares what fxir infers for a graph with what eager torch was seen to give. Needs no torch."""

import collections
import functools
import math
import pathlib
import pickle
import re
import subprocess
import sys
from typing import NamedTuple

import fxir


class Tensor(NamedTuple):
    sizes: tuple
    dtype: str
    strides: tuple
    shares: list  # The names of the call's inputs that have the same storage.


class Run(NamedTuple):
    dims: dict
    results: dict  # By node: a Tensor, a number, None, or a tuple of these.


class Case(NamedTuple):
    name: str
    graph: bytes
    runs: list


FUNCTIONS = {
    "Min": min,
    "Max": max,
    "Mod": lambda a, b: a % b,
    "PythonMod": lambda a, b: a % b,
    "FloorToInt": math.floor,
    "CeilToInt": math.ceil,
    "TruncToInt": math.trunc,
    "ToFloat": float,
    "IntTrueDiv": lambda a, b: a / b,
    "FloatTrueDiv": lambda a, b: a / b,
}
compiled = functools.cache(lambda text: compile(text, "size", "eval"))


def evaluate(size, dims):
    """None if the size depends on data that has not been seen."""
    if not isinstance(size, str):
        return size
    code = compiled(size)
    if any(name[0] == "u" and name not in dims for name in code.co_names):
        return None
    return eval(code, FUNCTIONS, dims)


def differ(got, want, dims):
    """A symbol that depends on data takes the value at which it is first seen."""
    if isinstance(got, str) and got.isidentifier():
        dims.setdefault(got, want)
    return evaluate(got, dims) not in (None, want)


def tensor_fault(got, want, dims):
    if not isinstance(got, fxir.Shape) or len(got.sizes) != len(want.sizes):
        return "rank"
    if any(differ(*pair, dims) for pair in zip(got.sizes, want.sizes, strict=True)):
        return "sizes"
    if got.dtype != want.dtype:
        return "dtype"
    if got.strides is not None and 0 not in want.sizes:
        for size, *strides in zip(want.sizes, got.strides, want.strides, strict=True):
            if size > 1 and differ(*strides, dims):
                return "strides"
    return None


def fault(got, want, dims):
    """The part of an inferred value that is wrong. What is unknown is not wrong."""
    if got is None:
        return None
    if isinstance(want, Tensor):
        return tensor_fault(got, want, dims)
    if isinstance(want, tuple):
        if not isinstance(got, tuple) or len(got) != len(want):
            return "length"
        return next(
            filter(None, [fault(*pair, dims) for pair in zip(got, want, strict=True)]), None
        )
    if isinstance(got, (fxir.Shape, tuple)):
        return "kind"
    return "number" if type(want) is int and differ(got, want, dims) else None


def tensors(got, want):
    """Pairs each tensor that torch gave with what was inferred for it."""
    if isinstance(want, Tensor):
        yield got, want
    elif isinstance(want, tuple):
        for i, item in enumerate(want):
            yield from tensors(got[i] if isinstance(got, tuple) and i < len(got) else None, item)


class Score:
    """Counts the nodes that give tensors. One is right only if it is so in every run."""

    def __init__(self):
        self.nodes = self.right = self.with_strides = self.views = self.views_found = 0
        self.wrong = {}  # By (operator, part), the first example.
        self.unknown, self.without_strides = collections.Counter(), collections.Counter()

    def __str__(self):
        return (
            f"{self.nodes} tensor nodes: {self.right} right ({self.right / self.nodes:.1%}), "
            f"{self.with_strides} of them with strides ({self.with_strides / self.nodes:.1%}), "
            f"{self.unknown.total()} unknown, {self.nodes - self.right - self.unknown.total()} "
            f"wrong; {self.views_found} of {self.views} views found"
        )

    def add(self, case, keep_symbols):
        module = fxir.from_bytes(case.graph)
        verdicts = collections.defaultdict(set)
        for run in case.runs:
            for name, verdict in self.judge(case, module, run, keep_symbols):
                verdicts[name].add(verdict)
        for node in module.graph.nodes:
            found = verdicts.get(node.name, set())
            self.nodes += bool(found)
            if "unknown" in found and "wrong" not in found:
                self.unknown[case.name, operator_of(node)] += 1
            elif found and "wrong" not in found:
                self.right += 1
                self.with_strides += "no strides" not in found
                self.without_strides[case.name, operator_of(node)] += "no strides" in found
                self.views += bool(found & {"view", "missed view"})
                self.views_found += "view" in found and "missed view" not in found

    def judge(self, case, module, run, keep_symbols):
        nodes = {node.name: node for node in module.graph.nodes}
        try:
            shapes = fxir.infer_shapes(module, keep_symbols=keep_symbols)
            if run.dims and not keep_symbols:
                given = {name: run.dims[name] for name in shapes.symbols if name in run.dims}
                shapes = fxir.infer_shapes(module, dims=given)
        except fxir.Error as error:
            if error.node in run.results or not error.node:  # Else torch refused it too.
                self.wrong.setdefault((case.name, "error"), f"{error} at {run.dims}")
                yield error.node, "wrong"
            return
        dims = dict(run.dims)
        for name, want in run.results.items():
            got, base = shapes.get(name), shapes.view_of(name)
            pairs = list(tensors(got, want))
            part = fault(got, want, dims)
            shared = [each.shares for _, each in pairs if 0 not in each.sizes]
            if base in nodes and nodes[base] in nodes[name].all_input_nodes:
                part = part or ("view" if any(base not in each for each in shared) else None)
            if part:
                inputs = [shapes.get(node) for node in nodes[name].all_input_nodes]
                self.wrong.setdefault(
                    (operator_of(nodes[name]), part),
                    f"{case.name}: {arguments_of(module, name)} of {brief(inputs)} "
                    f"is {brief(want)}, not {brief(got)}, at {run.dims}",
                )
                yield name, "wrong"
                continue
            for inferred, each in pairs:
                is_known = inferred is not None
                yield name, "right" if is_known else "unknown"
                if is_known and inferred.strides is None and math.prod(each.sizes) > 1:
                    yield name, "no strides"
            if isinstance(want, Tensor) and any(shared):
                yield name, "view" if base else "missed view"


def score_without_torch(cases, keep_symbols):
    """In a process that cannot import torch, so that only fxir's own rules can answer."""
    program = "import sys; sys.modules['torch'] = None; import shape_check; shape_check.serve()"
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps((cases, keep_symbols)),
        stdout=subprocess.PIPE,
        cwd=pathlib.Path(__file__).parent,
        check=True,
    )
    return pickle.loads(done.stdout)


def serve():
    cases, keep_symbols = pickle.load(sys.stdin.buffer)
    score = Score()
    for case in cases:
        score.add(case, keep_symbols)
    pickle.dump(score, sys.stdout.buffer)


def operator_of(node):
    return re.sub(r"_\d+$", "", node.name)


def arguments_of(module, name):
    (line,) = (line for line in module.to_text().splitlines() if f"%{name} " in line.split("=")[0])
    return line.partition("](args = ")[2]


def brief(value):
    if isinstance(value, (fxir.Shape, Tensor)):
        return f"{value.dtype}{list(value.sizes)}{value.strides}".replace("'", "")
    return f"({', '.join(map(brief, value))})" if isinstance(value, (list, tuple)) else str(value)
