"""CPU time of Python calls, and of the Google Benchmark programs."""

import gc
import json
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


def check(holds: object, what: str) -> None:
    if not holds:
        raise RuntimeError(f"expected that {what}")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """CPU seconds and the result. The collector is off, as in timeit."""
    gc.disable()
    try:
        start = time.process_time()
        result = work()
        return time.process_time() - start, result
    finally:
        gc.enable()


def selecting(names: Iterable[str]) -> str:
    return f"--benchmark_filter=^({'|'.join(names)})/"


def run_program(program: Path, nodes: int, *flags: str) -> list[dict[str, Any]]:
    """Google Benchmark's record of each run, with its `workload` and `ns` a node added."""
    command = [str(program), f"--nodes={nodes}", "--benchmark_format=json", *flags]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [
        run | {"workload": run["name"].split("/")[0], "ns": 1e9 / run["items_per_second"]}
        for run in json.loads(output)["benchmarks"]
        if run["run_type"] == "iteration"
    ]
