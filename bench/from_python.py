"""Editing from Python, with both crossings, beside the same work in torch.fx."""

import copy
import functools
import gc
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import llama
from tables import figure, markdown
from timing import check, timed

BLOCKS = 1000
LAYERS = 32


class Row(NamedTuple):
    """Each way takes what `setup` makes. Given `inputs`, it returns a module that takes those."""

    target: float  # How many times as fast fxir must be, before any call.
    setup: Callable[[], Any]
    ours: Callable[[Any], Any]
    theirs: Callable[[Any], Any]
    inputs: tuple[Any, ...] | None = None


def fill(graph: Any) -> Any:
    """Each block has a dead node, a duplicate, and SiLU spelled out."""
    import torch

    aten, call = torch.ops.aten, graph.call_function
    x = graph.placeholder("x")
    for _ in range(BLOCKS):
        call(aten.abs.default, (x,))
        y = call(aten.add.Tensor, tuple(call(aten.div.Tensor, (x, 2)) for _ in range(2)))
        x = call(aten.mul.Tensor, (y, call(aten.sigmoid.default, (y,))))
    graph.output(x)
    return graph


def chain() -> Any:
    """Those blocks as a module, with a fake tensor on each node."""
    import torch

    gm = torch.fx.GraphModule(torch.nn.Module(), fill(torch.fx.Graph()))
    with torch._subclasses.FakeTensorMode():
        for node in list(gm.graph.nodes)[:-1]:
            node.meta["val"] = torch.empty(4, 8)
    return gm


def chain_rows() -> dict[str, Row]:
    import torch
    from torch.fx.passes.dialect.common.cse_pass import CSEPass

    import fxir

    aten, inputs = torch.ops.aten, (torch.full((4, 8), 30.0),)
    rule = lambda x: aten.mul.Tensor(x, aten.sigmoid.default(x)), lambda x: aten.silu.default(x)

    def optimize(gm: Any) -> Any:
        with fxir.edit(gm) as module:
            module.run_passes("cse,dce")
            fxir.replace_pattern(module, *rule)
        return gm

    def optimize_in_fx(gm: Any) -> Any:
        gm = CSEPass()(gm).graph_module
        gm.graph.eliminate_dead_code()
        torch.fx.replace_pattern(gm, *rule)
        return gm

    return {
        "chain: build": Row(
            10, tuple, lambda _: fill(fxir.Graph()), lambda _: fill(torch.fx.Graph())
        ),
        "chain: CSE, DCE and a rewrite": Row(15, chain, optimize, optimize_in_fx, inputs),
        "chain: round trip, against `deepcopy`": Row(
            4, chain, lambda gm: fxir.from_fx(gm).to_fx(), copy.deepcopy, inputs
        ),
    }


def llama_rows() -> dict[str, Row]:
    import torch

    import fxir

    program, tokens = llama.narrow(LAYERS, dynamic=True)
    gm = program.module()
    graph = fxir.from_fx(gm).graph

    def with_dead_node() -> Any:
        with gm.graph.inserting_before(gm.graph.output_node()):
            gm.graph.call_function(torch.ops.aten.neg.default, (next(iter(gm.graph.nodes)),))
        return gm

    def eliminate(gm: Any) -> Any:
        with fxir.edit(gm) as module:
            module.run_passes("dce")
        return gm

    def eliminate_in_fx(gm: Any) -> Any:
        gm.graph.eliminate_dead_code()
        gm.recompile()
        return gm

    def read(graph: Any, _: Any) -> list[Any]:
        return [(n.op, n.target, n.args, len(n.users), n.meta.get("val")) for n in graph.nodes]

    return {
        "Llama: DCE of one node": Row(3, with_dead_node, eliminate, eliminate_in_fx, (tokens,)),
        "Llama: read each node's fields": Row(
            0.5, tuple, functools.partial(read, graph), functools.partial(read, gm.graph)
        ),
    }


def run_once(row: Row, way: Callable[[Any], Any]) -> tuple[list[float], Any]:
    """Milliseconds until it is done and, for a module, until its first call has returned."""
    import torch

    subject = row.setup()
    gc.collect()
    seconds, result = timed(lambda: way(subject))
    if row.inputs is None:
        return [1000 * seconds], None
    seconds += timed(lambda: result.code)[0]
    with torch.no_grad():
        call, output = timed(functools.partial(result, *row.inputs))
    return [1000 * seconds, 1000 * (seconds + call)], (len(result.graph.nodes), output)


def measure_row(row: Row, rounds: int) -> dict[str, Any]:
    import torch

    runs = []
    for _ in range(rounds):
        (ours, mine), (theirs, other) = run_once(row, row.ours), run_once(row, row.theirs)
        if row.inputs is not None:
            check(mine[0] == other[0], "both ways leave the same number of nodes")
            torch.testing.assert_close(mine[1], other[1])
        runs.append((ours, theirs))
    ours, theirs = ([min(ms) for ms in zip(*side, strict=True)] for side in zip(*runs, strict=True))
    return {"fxir": ours, "torch.fx": theirs, "target": row.target}


def measure(rounds: int) -> dict[str, Any]:
    rows = chain_rows() if importlib.util.find_spec("torch") else {}
    if importlib.util.find_spec("transformers"):
        rows |= llama_rows()
    else:
        print("The Llama is left out; it needs transformers.", file=sys.stderr)
    return {"rows": {name: measure_row(row, rounds) for name, row in rows.items()}}


def speedups(row: dict[str, Any]) -> list[float]:
    return [theirs / ours for ours, theirs in zip(row["fxir"], row["torch.fx"], strict=True)]


def table(results: dict[str, Any]) -> str:
    rows = []
    for name, row in results["rows"].items():
        lines = zip(row["fxir"], row["torch.fx"], speedups(row), strict=True)
        labels = (name, f"{row['target']}x"), ("the same, and the first call", "")
        for (label, target), (ours, theirs, ratio) in zip(labels, lines, strict=False):
            rows.append([label, figure(ours), figure(theirs), f"{figure(ratio)}x", target])
    if not rows:
        return "Nothing was measured from Python."
    return markdown(["CPU time, ms", "fxir", "torch.fx", "Times as fast", "Target"], rows)


def misses(results: dict[str, Any]) -> list[str]:
    return [
        f"{name} is {speedups(row)[0]:.2f} times torch.fx; the target is {row['target']}"
        for name, row in results["rows"].items()
        if speedups(row)[0] < row["target"]
    ]
