"""Instructions a node on a small and a large graph, which callgrind counts exactly. Time grows with
cache misses as well, so it is shown beside MLIR's."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import editing
from tables import figure, markdown
from timing import run_program, selecting

MOST_GROWTH = 2
MOST_JOBS = 4  # Each may take a few gigabytes.
# All but the graphs that "mixed" is made of.
USUAL = "^[^:]*$|:mixed|:fan"
# Quadratic in MLIR.
NOT_ON_MLIR = {row.name for row in editing.ROWS if "mlir" in row.shrink}


def workloads_of(program: Path, pattern: str) -> list[str]:
    listing = subprocess.check_output([program, "--benchmark_list_tests"], text=True)
    names = [line.split("/")[0] for line in listing.split()]
    return [name for name in names if re.search(pattern, name)]


def count_instructions(program: Path, names: list[str], nodes: int) -> dict[str, float]:
    # A second run leaves out what a process does once, which would hide growth from a small size.
    runs = f"--benchmark_repetitions={2 if nodes < 100_000 else 1}"

    def count(name: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"]
            command += [f"--callgrind-out-file={folder}/dump", str(program), f"--nodes={nodes}"]
            ran = subprocess.run(
                [*command, runs, selecting([name])], capture_output=True, text=True
            )
            dumps = "".join(path.read_text() for path in Path(folder).glob("dump.*"))
        totals = re.findall(r"^totals: (\d+)", dumps, re.MULTILINE)
        if ran.returncode != 0 or not totals:
            raise RuntimeError(f"callgrind could not count {name}:\n{ran.stderr}")
        each = min(map(int, totals)) / nodes
        print(f"{name} at {nodes:,} nodes: {figure(each)} instructions a node", file=sys.stderr)
        return each

    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_JOBS)) as pool:
        return dict(zip(names, pool.map(count, names), strict=True))


def least_times(program: Path, names: list[str], nodes: int) -> dict[str, float]:
    runs = run_program(program, nodes, selecting(names), "--benchmark_repetitions=2")
    return {name: min(run["ns"] for run in runs if run["workload"] == name) for name in names}


def measure(programs: Path, sizes: list[int], pattern: str) -> dict[str, Any]:
    if not shutil.which("valgrind"):
        sys.exit("counting instructions needs valgrind; install it and build the benchmarks again")
    workloads: dict[str, dict[str, list[float]]] = {}

    def add(column: str, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            workloads.setdefault(name, {}).setdefault(column, []).append(value)

    shared = workloads_of(programs / "bench_fxir", pattern)
    on_mlir = [name for name in shared if name not in NOT_ON_MLIR]
    own = workloads_of(programs / "bench_scaling", pattern)
    for nodes in sizes:
        if shared:
            add("instructions", count_instructions(programs / "bench_fxir", shared, nodes))
            add("fxir", least_times(programs / "bench_fxir", shared, nodes))
        if on_mlir and (programs / "bench_mlir").exists():
            add("mlir", least_times(programs / "bench_mlir", on_mlir, nodes))
        if own:
            add("instructions", count_instructions(programs / "bench_scaling", own, nodes))
    if not workloads:
        sys.exit(f"no workload matches {pattern!r}")
    return {"sizes": sizes, "workloads": workloads}


def growth(figures: dict[str, list[float]]) -> float:
    small, large = figures["instructions"]
    return large / small


def table(results: dict[str, Any]) -> str:
    def pair(values: list[float]) -> str:
        return " → ".join(map(figure, values))

    workloads = results["workloads"]
    timed = [
        [
            name,
            pair(f["instructions"]),
            f"{growth(f):.2f}",
            pair(f["fxir"]),
            pair(f.get("mlir", [])),
        ]
        for name, f in workloads.items()
        if "fxir" in f
    ]
    # The others are many, so each operation shows the graph on which it grows most.
    worst: dict[str, tuple[str, dict[str, list[float]]]] = {}
    for name, figures in sorted(workloads.items(), key=lambda item: growth(item[1])):
        if "fxir" not in figures:
            operation, graph = name.split(":")
            worst[operation] = graph, figures
    counted = [
        [operation, pair(figures["instructions"]), f"{growth(figures):.2f}", graph]
        for operation, (graph, figures) in sorted(worst.items())
    ]
    small, large = results["sizes"]
    parts = [f"For each node, at {small:,} → {large:,} nodes ({len(workloads)} workloads):"]
    if timed:
        parts.append(markdown(["Workload", "Instructions", "Growth", "fxir ns", "MLIR ns"], timed))
    if counted:
        parts.append(markdown(["Operation", "Instructions", "Growth", "Worst graph"], counted))
    return "\n\n".join(parts)


def misses(results: dict[str, Any]) -> list[str]:
    return [
        f"{name} grows {growth(figures):.2f} times; the target is at most {MOST_GROWTH}"
        for name, figures in results["workloads"].items()
        if growth(figures) > MOST_GROWTH
    ]
