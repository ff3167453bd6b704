"""Instructions a node on a small and a large graph, which callgrind counts exactly."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tables import figure, markdown
from timing import selecting

MOST_GROWTH = 2
MOST_JOBS = 4  # Each may take a few gigabytes.
# All but the graphs that "mixed" is made of.
USUAL = "^[^:]*$|:mixed|:fan|:long_run"
ROWS_SHOWN = 3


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


def measure(programs: Path, sizes: list[int], pattern: str) -> dict[str, Any]:
    if not shutil.which("valgrind"):
        sys.exit("counting instructions needs valgrind; install it and build the benchmarks again")
    workloads: dict[str, dict[str, list[float]]] = {}
    for program in (programs / "bench_fxir", programs / "bench_scaling"):
        names = workloads_of(program, pattern)
        counts = [count_instructions(program, names, nodes) for nodes in sizes]
        workloads |= {name: {"instructions": [each[name] for each in counts]} for name in names}
    if not workloads:
        sys.exit(f"no workload matches {pattern!r}")
    return {"sizes": sizes, "workloads": workloads}


def growth(figures: dict[str, list[float]]) -> float:
    small, large = figures["instructions"]
    return large / small


def table(results: dict[str, Any]) -> str:
    """Only those that grow most. The progress lines and `--json` have them all."""
    workloads = results["workloads"]
    worst = sorted(workloads.items(), key=lambda item: -growth(item[1]))[:ROWS_SHOWN]
    rows = [
        [name, " → ".join(map(figure, figures["instructions"])), f"{growth(figures):.2f}"]
        for name, figures in worst
    ]
    small, large = results["sizes"]
    caption = f"Of {len(workloads)} workloads, these grow most from {small:,} to {large:,} nodes:"
    return f"{caption}\n\n{markdown(['Workload', 'Instructions a node', 'Growth'], rows)}"


def misses(results: dict[str, Any]) -> list[str]:
    return [
        f"{name} grows {growth(figures):.2f} times; the target is at most {MOST_GROWTH}"
        for name, figures in results["workloads"].items()
        if growth(figures) > MOST_GROWTH
    ]
