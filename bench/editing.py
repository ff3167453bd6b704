"""The editing workloads on every IR that is at hand, as one table of ratios."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tables import figure, markdown
from timing import run_program, selecting

PEERS = {"mlir": "MLIR", "torchscript": "TorchScript", "torch_fx": "torch.fx"}
MEMORY_NODES = 1_000_000
MOST_BYTES_PER_NODE = 128


@dataclass(frozen=True)
class Row:
    name: str
    label: str
    target: float | None = None  # Times MLIR.
    # Where a peer is quadratic, it runs at this fraction of the size, which flatters it.
    shrink: dict[str, int] = field(default_factory=dict)

    def size(self, ir: str, nodes: int) -> int:
        return max(nodes // self.shrink.get(ir, 1), 100)


ROWS = [
    Row("build", "build", 5),
    Row("iterate", "iterate", 2.5),
    Row("insert", "insert", 4.5),
    Row("fan_replace", "fan replace", 4.5, {"torchscript": 10}),
    Row("set_argument", "set argument", 2),
    Row("erase", "erase", 3.5),
    Row("dce", "DCE", 5),
    Row("cse", "CSE", 10),
    Row("clone", "clone", 12),
    Row("lint", "lint", 30),
    Row("one_spot", "one spot", 3, {"torchscript": 10}),
    Row("one_spot_queried", "one spot, queried", 100, {"mlir": 10, "torchscript": 10}),
    Row("wide_cat", "wide cat", 4, {"torch_fx": 100}),
    Row("to_bytes", "to bytes", 4),
    Row("from_bytes", "from bytes", 3),
    Row("build_cold", "build, cold heap", 1),
    Row("insert_shuffled", "insert, random order", 1.3),
    Row("iterate_aged", "iterate, aged graph", 1),
]
TIMES_TORCH_FX = {"build": 150, "insert": 150}


def least_time(program: Path, workload: str, nodes: int, repetitions: int) -> float:
    flags = selecting([workload]), f"--benchmark_repetitions={repetitions}"
    return min(run["ns"] for run in run_program(program, nodes, *flags))


def measure(programs: Path, irs: list[str], nodes: int, rounds: int) -> dict[str, Any]:
    """Nanoseconds a node by IR and workload, and bytes a node by IR."""
    native = {ir: programs / f"bench_{ir}" for ir in irs if ir != "torch_fx"}
    ns: dict[str, dict[str, float]] = {ir: {} for ir in irs}
    for round_ in range(rounds):
        for row in ROWS:  # The IRs take turns, so that a busy spell hits them alike.
            for ir, program in native.items():
                if ir == "torchscript" and round_ > 0:
                    continue  # It is slow, and no target depends on it.
                repetitions = 2 if ir == "torchscript" else 5
                time = least_time(program, row.name, row.size(ir, nodes), repetitions)
                ns[ir][row.name] = min(time, ns[ir].get(row.name, time))
    memory = {
        ir: run_program(program, MEMORY_NODES, selecting(["build_cold"]))[0]["bytes_per_node"]
        for ir, program in native.items()
    }
    if "torch_fx" in irs:
        import on_torch_fx  # Imports torch.

        sizes = {row.name: row.size("torch_fx", nodes) for row in ROWS}
        ns["torch_fx"], memory["torch_fx"] = on_torch_fx.run(sizes)
    return {"nodes": nodes, "ns": ns, "bytes_per_node": memory}


def speedup(results: dict[str, Any], peer: str, workload: str) -> float:
    return float(results["ns"][peer][workload] / results["ns"]["fxir"][workload])


def table(results: dict[str, Any]) -> str:
    peers = [peer for peer in PEERS if peer in results["ns"]]

    def cell(row: Row, peer: str) -> str:
        time, ratio = results["ns"][peer][row.name], speedup(results, peer, row.name)
        return f"{figure(time)} ({figure(ratio)}x){' q' if peer in row.shrink else ''}"

    rows = [
        [row.label, figure(results["ns"]["fxir"][row.name])]
        + [cell(row, peer) for peer in peers]
        + [f"{row.target}x" if row.target else ""]
        for row in ROWS
    ]
    memory = [figure(results["bytes_per_node"][ir]) for ir in ["fxir", *peers]]
    rows.append(["memory, bytes a node", *memory, f"at most {MOST_BYTES_PER_NODE}"])
    header = ["Workload", "fxir", *(PEERS[peer] for peer in peers), "Target against MLIR"]
    caption = (
        f"CPU nanoseconds a node at {results['nodes']:,} nodes; in brackets, how many times as "
        "fast fxir is.\nq: the peer is quadratic, and ran on a smaller graph."
    )
    return f"{caption}\n\n{markdown(header, rows)}"


def misses(results: dict[str, Any]) -> list[str]:
    wanted = [("mlir", row.name, row.target) for row in ROWS if row.target]
    wanted += [("torch_fx", name, times) for name, times in TIMES_TORCH_FX.items()]
    found = [
        f"{name} is {ratio:.2f} times {PEERS[peer]}; the target is {target}"
        for peer, name, target in wanted
        if peer in results["ns"] and (ratio := speedup(results, peer, name)) < target
    ]
    if (size := results["bytes_per_node"]["fxir"]) > MOST_BYTES_PER_NODE:
        found.append(f"a node takes {figure(size)} bytes; the target is {MOST_BYTES_PER_NODE}")
    return found
