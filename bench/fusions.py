"""Three fusions on an exported Llama: as fxir's patterns, and written by hand for torch.fx."""

import copy
import functools
import gc
import importlib.util
import operator
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama
from tables import figure, markdown
from timing import check, timed

LAYERS = 32
STEPS = ["three fusions", "and the first call"]
BY_HAND = "by hand in torch.fx"
FUSIONS = {"rms_norm": 2 * LAYERS + 1, "split": LAYERS, "silu_mul": LAYERS}


@functools.cache
def silu_mul() -> Any:
    """Stands for a backend's own kernel."""
    import torch

    def kernel(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(gate) * up

    torch.library.custom_op("fxir_bench::silu_mul", kernel, mutates_args=()).register_fake(kernel)
    return torch.ops.fxir_bench.silu_mul.default


def fuse_with_patterns(gm: Any) -> None:
    import torch
    import torch.nn.functional as F

    import fxir

    def norm(x: Any, weight: Any, eps: Any) -> Any:
        return weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + eps))

    def projections(x: Any, q: Any, k: Any, v: Any) -> Any:
        return F.linear(x, q), F.linear(x, k), F.linear(x, v)

    def one_projection(x: Any, q: Any, k: Any, v: Any) -> Any:
        parts = F.linear(x, torch.cat([q, k, v])).split([q.size(0), k.size(0), v.size(0)], -1)
        return parts[0], parts[1], parts[2]

    with fxir.edit(gm) as module:
        fxir.replace_pattern(module, norm, lambda x, w, eps: F.rms_norm(x, [x.size(-1)], w, eps))
        fxir.replace_pattern(module, projections, one_projection)
        fxir.replace_pattern(module, lambda gate, up: F.silu(gate) * up, silu_mul())


def fuse_with_rules(gm: Any) -> None:
    """The same patterns from a rules file, so that one sweep applies all three."""
    import fxir

    with fxir.edit(gm) as module:
        fxir.apply_rules(module, Path(__file__).with_suffix(".rules").read_text())


def fuse_norms(graph: Any, aten: Any) -> None:
    for root in graph.find_nodes(op="call_function", target=aten.rsqrt.default):
        add = root.args[0]
        mean = add.args[0]
        square = mean.args[0]
        (scaled,) = root.users
        (cast,) = (user for user in scaled.users if user.target is aten.to.dtype)
        (result,) = cast.users
        x = square.args[0]
        with graph.inserting_before(result):
            args = (x, [x.meta["val"].shape[-1]], result.args[0], add.args[1])
            fused = graph.call_function(aten.rms_norm.default, args)
        result.replace_all_uses_with(fused, propagate_meta=True)
        for node in result, *reversed(scaled.users), scaled, root, add, mean, square:
            graph.erase_node(node)


def fuse_projections(graph: Any, aten: Any) -> None:
    by_input: dict[Any, list[Any]] = {}
    for node in graph.find_nodes(op="call_function", target=aten.linear.default):
        by_input.setdefault(node.args[0], []).append(node)
    for x, nodes in by_input.items():
        if len(nodes) != 3:
            continue
        weights = [node.args[1] for node in nodes]
        with graph.inserting_before(nodes[0]):
            weight = graph.call_function(aten.cat.default, (weights,))
            whole = graph.call_function(aten.linear.default, (x, weight))
            sizes = [each.meta["val"].shape[0] for each in weights]
            parts = graph.call_function(aten.split.sizes, (whole, sizes, -1))
            items = [graph.call_function(operator.getitem, (parts, i)) for i in range(3)]
        for node, item in zip(nodes, items, strict=True):
            node.replace_all_uses_with(item, propagate_meta=True)
            graph.erase_node(node)


def fuse_gates(graph: Any, aten: Any) -> None:
    for silu in graph.find_nodes(op="call_function", target=aten.silu.default):
        (product,) = silu.users
        with graph.inserting_before(product):
            fused = graph.call_function(silu_mul(), (silu.args[0], product.args[1]))
        product.replace_all_uses_with(fused, propagate_meta=True)
        graph.erase_node(product)
        graph.erase_node(silu)


def fuse_by_hand(gm: Any) -> None:
    """It knows this one graph, checks nothing, and infers no shapes for the new inner nodes."""
    import torch

    for fuse in fuse_norms, fuse_projections, fuse_gates:
        fuse(gm.graph, torch.ops.aten)
    gm.recompile()


def time_fusions(fuse: Callable[[Any], None], module: Any, tokens: Any) -> tuple[float, float]:
    """Milliseconds until the module has its code, and until its first call has returned."""
    import torch

    gm = copy.deepcopy(module)
    gc.collect()
    edit, _ = timed(lambda: (fuse(gm), gm.code))
    with torch.no_grad():
        call, logits = timed(lambda: gm(tokens))
        torch.testing.assert_close(logits, module(tokens))
    names = [getattr(node.target, "__name__", "").split(".")[0] for node in gm.graph.nodes]
    check({name: names.count(name) for name in FUSIONS} == FUSIONS, "every layer is fused")
    return edit * 1000, (edit + call) * 1000


def measure(rounds: int) -> dict[str, Any]:
    if not importlib.util.find_spec("transformers"):
        print("The fusions are left out; they need transformers.", file=sys.stderr)
        return {"ms": {}}
    program, tokens = llama.narrow(LAYERS, dynamic=False)
    module = program.module()
    silu_mul()
    ways = {
        "one rules file": fuse_with_rules,
        "three patterns": fuse_with_patterns,
        BY_HAND: fuse_by_hand,
    }
    runs = [
        {name: time_fusions(ways[name], module, tokens) for name in ways} for _ in range(rounds)
    ]
    ms = {name: [min(run[name][i] for run in runs) for i in range(2)] for name in ways}
    return {"nodes": len(module.graph.nodes), "ms": ms}


def table(results: dict[str, Any]) -> str:
    if not results["ms"]:
        return "The fusions were not measured."
    by_hand = results["ms"][BY_HAND]
    rows = []
    for way, times in results["ms"].items():
        pairs = zip(times, by_hand, strict=True)
        rows.append([way, *(f"{figure(ours)} ({theirs / ours:.2f}x)" for ours, theirs in pairs)])
    title = f"Llama, {results['nodes']:,} nodes: ms, and times as fast"
    return markdown([title, *map(str.capitalize, STEPS)], rows)


def misses(results: dict[str, Any]) -> list[str]:
    ms = results["ms"]
    return [
        f"{way}, {step}: {ours / theirs:.2f} times as long as by hand"
        for way in ms
        for step, ours, theirs in zip(STEPS, ms[way], ms[BY_HAND], strict=True)
        if way != BY_HAND and ours >= theirs
    ]
