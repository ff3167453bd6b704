"""The single operators that a device profile is fitted to, each built from a name and sizes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import fx

import fxir
from fxir import _native


class Benchmark(NamedTuple):
    operator: str
    size: dict[str, int]

    def __str__(self) -> str:
        return " ".join([self.operator, *(f"{name}={value}" for name, value in self.size.items())])

    def build(
        self, dtype: torch.dtype, device: str
    ) -> tuple[Callable[..., Any], list[torch.Tensor]]:
        function, shapes = _function_and_shapes(self.operator, self.size)
        return function, [torch.rand(shape, dtype=dtype, device=device) for shape in shapes]


def _function_and_shapes(name: str, size: dict[str, int]) -> tuple[Any, list[tuple[int, ...]]]:
    def shape(*names: str) -> tuple[int, ...]:
        return tuple(size[name] for name in names)

    if name == "conv2d":
        stride, kernel, groups = shape("stride", "kernel", "groups")
        return (
            lambda x, w: F.conv2d(x, w, None, stride, kernel // 2, 1, groups),
            [
                shape("batch", "in", "side", "side"),
                (size["out"], size["in"] // groups, kernel, kernel),
            ],
        )
    vector, rows, image = ("n",), ("rows", "width"), ("batch", "channels", "side", "side")
    heads, channels = ("batch", "heads", "length", "width"), ("channels",)
    table: dict[str, tuple[Any, ...]] = {
        "add": (lambda x, y: x + y, vector, vector),
        "relu": (lambda x: x.relu(), vector),
        "gelu": (lambda x: F.gelu(x), vector),
        "to_float32": (lambda x: x.float(), vector),
        "to_float64": (lambda x: x.double(), vector),
        "linear": (lambda x, w, b: F.linear(x, w, b), ("m", "k"), ("n", "k"), ("n",)),
        "layer_norm": (
            lambda x, w, b: F.layer_norm(x, shape("width"), w, b),
            rows,
            ("width",),
            ("width",),
        ),
        "softmax": (lambda x: x.softmax(-1), rows),
        "mul_broadcast": (lambda x, w: x * w, rows, ("width",)),
        "mean": (lambda x: x.mean(-1), rows),
        "transpose_copy": (lambda x: x.t().contiguous(), rows),
        "sdpa": (lambda q, k, v: F.scaled_dot_product_attention(q, k, v), heads, heads, heads),
        "batch_norm": (lambda x, c: F.batch_norm(x, c, c, c, c), image, channels),
        "max_pool2d_3_2_1": (lambda x: F.max_pool2d(x, 3, 2, 1), image),
        "cat_channels": (lambda x, y: torch.cat([x, y], 1), image, image),
    }
    function, *operands = table[name]
    return function, [shape(*names) for names in operands]


def suite(is_gpu: bool, dtype: torch.dtype) -> Iterator[Benchmark]:
    """For each family of kernels, from sizes where overhead counts to sizes past the cache."""

    def each(operators: str, names: str, *sizes: tuple[int, ...]) -> Iterator[Benchmark]:
        for size in sizes:
            for name in operators.split():
                yield Benchmark(name, dict(zip(names.split(), size, strict=True)))

    batch = 64 if is_gpu else 4
    cast = "to_float64" if dtype == torch.float32 else "to_float32"
    lengths = (1 << 10, 1 << 16, 1 << 20, batch << 18, batch << 21)
    yield from each(f"add relu gelu {cast}", "n", *((n,) for n in lengths))
    yield from each(
        "linear",
        "m k n",
        *[
            (1, 64, 64),
            (1, 2048, 1000),
            (512, 768, 768),
            (128, 768, 3072),
            (64 * batch, 1024, 1024),
        ],
        (256 * batch, 768, 768),
    )
    yield from each(
        "layer_norm softmax mul_broadcast mean transpose_copy",
        "rows width",
        *[(64, 96), (512, 768), (256 * batch, 2048), (3136 * batch, 96)],
    )
    yield from each(
        "sdpa",
        "batch heads length width",
        (1, 2, 64, 64),
        (1, 12, 512, 64),
        (batch // 2, 12, 256, 64),
    )
    for n in (1, batch):
        yield from each(
            "conv2d",
            "batch in out side kernel stride groups",
            *[(n, 3, 64, 224, 7, 2, 1), (n, 64, 64, 56, 3, 1, 1), (n, 64, 256, 56, 1, 1, 1)],
            *[(n, 256, 256, 14, 3, 1, 1), (n, 1024, 256, 14, 1, 1, 1), (n, 512, 512, 7, 3, 1, 1)],
            *[
                (n, 256, 256, 28, 3, 1, 32),
                (n, 144, 144, 56, 3, 1, 144),
                (n, 384, 384, 14, 7, 1, 384),
            ],
        )
        yield from each(
            "batch_norm max_pool2d_3_2_1 cat_channels",
            "batch channels side",
            *[(n, 64, 112), (n, 256, 56), (n, 1024, 14)],
        )


def graph_of(benchmark: Benchmark, dtype: torch.dtype) -> fxir.GraphModule:
    function, inputs = benchmark.build(dtype, "meta")
    module = fxir.from_fx(fx.symbolic_trace(function))
    fxir.record_shapes(module, inputs=inputs)
    return module


def fit(
    name: str, dtype: torch.dtype, timed: Iterable[tuple[Benchmark, float]], is_gpu: bool
) -> tuple[dict[str, Any], list[float]]:
    """The profile that fits these times in seconds best, and its relative error on each."""
    graphs = [(graph_of(benchmark, dtype), seconds) for benchmark, seconds in timed]
    profile = json.loads(_native.fit_profile(name, [(m._native, seconds) for m, seconds in graphs]))
    if is_gpu:  # A CPU fetches its weights ahead.
        profile["uncached_step"] = profile["cache_bandwidth"] / profile["bandwidth"]
    return profile, [(fxir.cost(m, profile).seconds or 0) / seconds - 1 for m, seconds in graphs]


def profile_text(profile: dict[str, Any]) -> str:
    """JSON with a line for each family."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f'"{key}": {text(item)}' for key, item in value.items()) + "}"
        return f"{value:.3g}" if isinstance(value, float) else json.dumps(value)

    lines = [f'  "{key}": {text(value)},' for key, value in profile.items() if key != "families"]
    families = ",\n".join(
        f'    "{key}": {text(value)}' for key, value in profile["families"].items()
    )
    return "\n".join(["{", *lines, '  "families": {', families, "  }", "}\n"])
