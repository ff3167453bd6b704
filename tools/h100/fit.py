"""Fits the built-in H100 profile to operators.csv, and writes it into the library's source.

Both CSV files here were measured on one NVIDIA H100 80GB HBM3, with torch 2.11.0+cu130 and
transformers 5.17, in bfloat16 under no_grad. The unfused eager kernels were replayed as a CUDA
graph, so the times hold no Python or launch overhead, and each is the median of 12 replays. A
single operator ran 20 times in a replay on the same inputs, so small ones ran from cache.

models.csv is only for check.py: nothing is fitted to it.
"""

import csv
import statistics
from pathlib import Path

import torch

from fxir._cli import benchmarks

HERE = Path(__file__).resolve().parent
PROFILE = HERE.parents[1] / "passes/analysis/internal/latency/h100.inc"

# Not measured: the ratios of the card's nominal peak rates. float32 is taken to be float32,
# and not TF32.
MATMUL_SLOWDOWN = {"float32": 15, "float64": 15}
CONV_SLOWDOWN = {"float32": 2, "float64": 15}

# NVIDIA's figures for the H100 SXM, without sparsity.
PEAK_FLOPS = {
    **dict.fromkeys(("float64", "float32"), 67e12),
    **dict.fromkeys(("bfloat16", "float16"), 989e12),
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2", "int8", "qint8", "quint8"), 1979e12),
}


def measurements() -> list[tuple[benchmarks.Benchmark, float]]:
    timed = []
    for row in csv.DictReader((HERE / "operators.csv").read_text().splitlines()):
        size = {name: int(value) for name, value in (p.split("=") for p in row["size"].split())}
        timed.append(
            (benchmarks.Benchmark(row["operator"], size), float(row["microseconds"]) / 1e6)
        )
    return timed


def fitted() -> tuple[str, list[float]]:
    """The text of the source file, and the relative error on each measurement."""
    profile, errors = benchmarks.fit("h100", torch.bfloat16, measurements(), is_gpu=True)
    for family in ("matmul", "attention"):
        profile["families"][family]["slowdown"] = MATMUL_SLOWDOWN
    for family in ("matmul_unaligned", "conv"):
        profile["families"][family]["slowdown"] = CONV_SLOWDOWN
    profile["peak_flops"] = PEAK_FLOPS
    text = benchmarks.profile_text(profile)
    return f'// Written by tools/h100/fit.py.\nR"json({text})json"\n', errors


if __name__ == "__main__":
    source, errors = fitted()
    PROFILE.write_text(source)
    for (benchmark, seconds), error in zip(measurements(), errors, strict=True):
        print(f"{error:+5.0%}  {seconds * 1e6:8.2f} us  {benchmark}")
    print(f"median error {statistics.median(map(abs, errors)):.1%}")
