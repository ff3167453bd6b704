"""The steps after torch.export, beside torch's own: time and peak memory, at two depths."""

import ctypes
import gc
import importlib.util
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import llama
from tables import figure, markdown
from timing import check

# How many times as fast as torch each step must be.
TARGETS = {
    "shapes": 100,
    "read a `.pt2`": 100,
    "read it into an `ExportedProgram`": 15,
    "write a `.pt2`": 15,
    "lower an `ExportedProgram`": 25,
    "lower from file to file": 100,
}
# From the shallowest model to the deepest, fxir's time for a node may grow by this much.
MOST_GROWTH = 1.5


class Step(NamedTuple):
    ours: Callable[[], Any]
    theirs: Callable[[], Any]


def steps_of(program: Any, folder: Path) -> dict[str, Step]:
    import torch
    from torch.fx.passes.fake_tensor_prop import FakeTensorProp

    import fxir

    source, target = folder / "in.pt2", folder / "out.pt2"
    module = fxir.from_fx(program)
    fxir.save(module, source)
    fakes = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")]

    def propagate() -> None:
        propagation = FakeTensorProp(program.graph_module, fakes[-1].fake_mode)
        propagation.propagate_dont_convert_inputs(*fakes)

    def lowered(module: Any) -> Any:
        module.run_passes("functionalize,decompose")
        return module

    steps = [
        Step(lambda: fxir.record_shapes(module), propagate),
        Step(lambda: fxir.load(source), lambda: torch.export.load(source)),
        Step(lambda: fxir.load(source).to_exported_program(), lambda: torch.export.load(source)),
        Step(
            lambda: fxir.save(fxir.from_fx(program), target),
            lambda: torch.export.save(program, target),
        ),
        Step(
            lambda: lowered(fxir.from_fx(program)).to_exported_program(),
            program.run_decompositions,
        ),
        Step(
            lambda: fxir.save(lowered(fxir.load(source)), target),
            lambda: torch.export.save(torch.export.load(source).run_decompositions(), target),
        ),
    ]
    return dict(zip(TARGETS, steps, strict=True))


def resident_megabytes(field: str) -> float:
    (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e6


def cost_of(work: Callable[[], Any], rounds: int) -> dict[str, float]:
    """The least CPU milliseconds, and the most megabytes by which resident memory rose."""
    times, peaks = [], []
    for _ in range(rounds):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before, start = resident_megabytes("VmRSS"), time.process_time()
        result = work()
        times.append(1000 * (time.process_time() - start))
        peaks.append(resident_megabytes("VmHWM") - before)
        del result
    return {"ms": min(times), "mb": max(peaks)}


def measure_depth(layers: int, rounds: int, with_torch: bool) -> dict[str, Any]:
    import torch

    import fxir

    program, tokens = llama.narrow(layers, dynamic=True)
    with tempfile.TemporaryDirectory() as folder:
        steps = steps_of(program, Path(folder))
        ours = {name: cost_of(step.ours, rounds) for name, step in steps.items()}
        lowered = fxir.load(Path(folder) / "out.pt2")
        with torch.no_grad():
            torch.testing.assert_close(lowered.to_fx()(tokens), program.module()(tokens))
        check("aten.linear" not in str(lowered.graph), "the written program is lowered")
        theirs = {name: cost_of(step.theirs, 1) for name, step in steps.items() if with_torch}
    return {"layers": layers, "nodes": len(program.graph.nodes), "fxir": ours, "torch": theirs}


def measure(depths: list[int], most_for_torch: int, rounds: int) -> dict[str, Any]:
    if not importlib.util.find_spec("transformers"):
        print("The pipeline is left out; it needs transformers.", file=sys.stderr)
        return {"depths": []}
    measure_depth(1, 1, with_torch=most_for_torch > 0)  # So that no step pays for an import.
    return {"depths": [measure_depth(n, rounds, n <= most_for_torch) for n in sorted(depths)]}


def speedup(depth: dict[str, Any], step: str) -> float:
    return float(depth["torch"][step]["ms"] / depth["fxir"][step]["ms"])


def growth(depths: list[dict[str, Any]], step: str) -> float:
    first, last = (depth["fxir"][step]["ms"] / depth["nodes"] for depth in (depths[0], depths[-1]))
    return float(last / first)


def table_of(depth: dict[str, Any], shallowest: dict[str, Any]) -> str:
    def each(side: str, unit: str) -> list[str]:
        return [figure(depth[side][step][unit]) for step in TARGETS]

    columns = {"fxir, ms": each("fxir", "ms")}
    if depth["torch"]:
        columns["torch, ms"] = each("torch", "ms")
        columns["Times as fast"] = [f"{figure(speedup(depth, step))}x" for step in TARGETS]
        columns["Target"] = [f"{target}x" for target in TARGETS.values()]
    if depth is not shallowest:
        title = f"Time a node, against {shallowest['layers']} layers"
        columns[title] = [f"{growth([shallowest, depth], step):.2f}" for step in TARGETS]
    columns["fxir, MB"] = each("fxir", "mb")
    if depth["torch"]:
        columns["torch, MB"] = each("torch", "mb")
    rows = [list(row) for row in zip(TARGETS, *columns.values(), strict=True)]
    return markdown([f"{depth['layers']} layers, {depth['nodes']:,} nodes", *columns], rows)


def table(results: dict[str, Any]) -> str:
    depths = results["depths"]
    tables = [table_of(depth, depths[0]) for depth in depths]
    return "\n\n".join(tables) or "The pipeline was not measured."


def misses(results: dict[str, Any]) -> list[str]:
    depths = results["depths"]
    slow = [
        f"{step} at {depth['layers']} layers is {figure(speedup(depth, step))} times torch; "
        f"the target is {target}"
        for depth in depths
        for step, target in TARGETS.items()
        if depth["torch"] and speedup(depth, step) < target
    ]
    growing = [
        f"{step} takes {growth(depths, step):.2f} times as long a node at "
        f"{depths[-1]['layers']} layers; the limit is {MOST_GROWTH}"
        for step in TARGETS
        if depths and growth(depths, step) > MOST_GROWTH
    ]
    return slow + growing
