"""`python -m fxir calibrate`: times single operators here, and fits a device profile to them."""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fxir
from fxir._cli.progress import step

_REPLAYS = 12
_CALLS_IN_A_GRAPH = 20


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "calibrate",
        help="make a profile of this machine's CPU or GPU, for `fxir cost --device`",
        description="Times about a hundred operators, and fits a device profile to them.",
        epilog="example: python -m fxir calibrate && fxir cost m.fxir --device cpu.json",
    )
    parser.add_argument("-o", "--output", help="the file to write (default: cpu.json or cuda.json)")
    parser.add_argument("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    parser.add_argument(
        "--dtype",
        choices=["float32", "float16", "bfloat16"],
        help="that of the models to predict (default: float32 on a CPU, bfloat16 on a GPU)",
    )
    parser.add_argument(
        "--threads",
        type=int,
        help="for a CPU (default: torch's). With 1, CPU time is measured instead of wall time",
    )
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> None:
    kind, _, index = options.device.partition(":")
    if kind not in ("cpu", "cuda") or (index and not index.isdecimal()):
        raise fxir.Error(f"cannot calibrate '{options.device}': --device is cpu, cuda or cuda:N")
    if options.threads is not None and options.threads < 1:
        raise fxir.Error("--threads must be at least 1")
    output = Path(options.output or f"{kind}.json")
    shown = Path(os.fsencode(output).decode(errors="backslashreplace"))
    if not output.parent.is_dir():
        raise fxir.Error(f"cannot write '{output}': there is no folder '{output.parent}'", "io")
    with step("Importing torch"):
        import torch

        from fxir._cli import benchmarks

    is_gpu = kind == "cuda"
    if is_gpu:
        if int(index or 0) >= torch.cuda.device_count():
            raise fxir.Error(f"cannot calibrate '{options.device}': torch finds no such GPU")
        torch.cuda.set_device(int(index or 0))
    if options.threads:
        torch.set_num_threads(options.threads)
    dtype = getattr(torch, options.dtype or ("bfloat16" if is_gpu else "float32"))
    measure = _gpu_seconds if is_gpu else cpu_seconds
    suite = list(benchmarks.suite(is_gpu, dtype))
    timed = []
    with step(f"Timing {len(suite)} operators"), torch.no_grad():
        for benchmark in suite:
            function, inputs = benchmark.build(dtype, options.device)
            timed.append((benchmark, measure(functools.partial(function, *inputs))))
    with step("Fitting"):
        profile, errors = benchmarks.fit(shown.stem, dtype, timed, is_gpu)
    hardware = (
        torch.cuda.get_device_name() if is_gpu else f"CPU, threads: {torch.get_num_threads()}"
    )
    profile["note"] = f"{hardware}; {dtype}; torch {torch.__version__}"
    output.write_text(benchmarks.profile_text(profile))
    print(f"{shown}: median error on the operators {statistics.median(map(abs, errors)):.0%}")


def cpu_seconds(call: Callable[[], Any]) -> float:
    """The median of five rounds of a few milliseconds each."""
    import torch

    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter

    def each_of(count: int) -> float:
        start = clock()
        for _ in range(count):
            call()
        return max(clock() - start, 1e-7) / count

    call()
    count = min(int(0.003 / each_of(1)) + 1, 1000)
    return statistics.median(each_of(count) for _ in range(5))


def _gpu_seconds(call: Callable[[], Any]) -> float:
    """Replays a CUDA graph, which leaves out Python and the launches."""
    import torch

    cuda: Any = torch.cuda
    call()
    cuda.synchronize()
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        for _ in range(_CALLS_IN_A_GRAPH):
            call()
    times = []
    for _ in range(_REPLAYS):
        start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000 / _CALLS_IN_A_GRAPH)
    return float(statistics.median(times))
