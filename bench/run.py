"""Measures fxir beside its peers, and prints a table for each part.

pipeline  shapes, reading, writing and lowering of an exported Llama, beside torch.export
python    editing from Python, with both crossings, beside torch.fx
fusions   three fusions on a Llama, as patterns and by hand in torch.fx
models    an exported Llama and a ResNet-50, beside pickle and torch.export's files
editing   the graph workloads, beside MLIR, TorchScript's C++ IR and torch.fx
scaling   instructions a node from small to large graphs, under callgrind (slow)
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import chart
import editing
import from_python
import fusions
import models
import pipeline
import scaling

ROOT = Path(__file__).resolve().parent.parent
PARTS = {
    "pipeline": pipeline,
    "python": from_python,
    "fusions": fusions,
    "models": models,
    "editing": editing,
    "scaling": scaling,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="default: all but scaling")
    add("--build", type=Path, default=ROOT / "build/release", help="the optimised build's folder")
    add("--nodes", type=int, default=100_000, help="editing: the size of the graphs")
    add("--rounds", type=int, default=3, help="take the least time of this many rounds")
    add("--layers", nargs="+", type=int, default=[32, 320], help="pipeline: the Llama's depths")
    add("--torch-layers", type=int, default=32, help="pipeline: the most that torch is run on")
    add("--peers", nargs="*", choices=editing.PEERS, help="editing: default: all that are found")
    add("--sizes", nargs=2, type=int, default=[10_000, 200_000], help="scaling: small and large")
    add("--only", default=scaling.USUAL, metavar="REGEX", help="scaling: the workloads to count")
    add("--json", type=Path, metavar="FILE", help="write the figures there too")
    add("--load", type=Path, metavar="FILE", help="measure nothing, and show such a file")
    add("--write-docs", action="store_true", help="put the figures in docs/performance.md")
    add("--check", action="store_true", help="fail if a target is missed")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if min(options.layers) < 1:
        parser.error("--layers must be at least 1")
    is_native = not options.parts or {"editing", "scaling"} & set(options.parts)
    if is_native and not options.load and not (options.build / "bench/bench_fxir").exists():
        parser.error(f"{options.build} holds no benchmarks; ./dev bench builds them")
    return options


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    words = f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores"
    if importlib.util.find_spec("torch"):
        words += f", torch {importlib.metadata.version('torch')}"
    return words


def peers_at_hand(programs: Path) -> list[str]:
    found = [peer for peer in editing.PEERS if (programs / f"bench_{peer}").exists()]
    return found + ["torch_fx"] * bool(importlib.util.find_spec("torch"))


def measure(part: str, options: argparse.Namespace) -> dict[str, Any]:
    print(f"Measuring {part}...", file=sys.stderr)
    programs = options.build / "bench"
    if part == "pipeline":
        return pipeline.measure(options.layers, options.torch_layers, options.rounds)
    if part == "python":
        return from_python.measure(options.rounds)
    if part == "models":
        return models.measure(options.build / "bin/fxir", options.rounds)
    if part == "fusions":
        return fusions.measure(options.rounds)
    if part == "scaling":
        return scaling.measure(programs, options.sizes, options.only)
    peers = peers_at_hand(programs)
    for peer in editing.PEERS:
        if peer not in peers:
            print(f"{editing.PEERS[peer]} was not found, and is left out.", file=sys.stderr)
    chosen = [peer for peer in peers if options.peers is None or peer in options.peers]
    return editing.measure(programs, ["fxir", *chosen], options.nodes, options.rounds)


def section(part: str, results: dict[str, Any]) -> str:
    misses = PARTS[part].misses(results)
    verdict = f"Missed: {'. '.join(misses)}." if misses else "No target was missed."
    footer = textwrap.fill(f"Measured on {results['machine']}. {verdict}", 100)
    return f"{PARTS[part].table(results)}\n\n{footer}\n"


def write_docs(figures: dict[str, Any], page: Path) -> None:
    """Replaces what stands between `<!-- PART -->` and `<!-- /PART -->`."""
    text = page.read_text()
    for part, results in figures.items():
        before, rest = text.split(f"<!-- {part} -->")
        _, after = rest.split(f"<!-- /{part} -->")
        text = f"{before}<!-- {part} -->\n{section(part, results)}<!-- /{part} -->{after}"
    page.write_text(text)
    if "editing" in figures:
        page.with_suffix(".svg").write_text(chart.draw(figures["editing"]))


def main() -> int:
    options = parse_arguments()
    loaded = json.loads(options.load.read_text()) if options.load else {}
    figures = {}
    for part in options.parts or loaded or [part for part in PARTS if part != "scaling"]:
        if options.load and part not in loaded:
            sys.exit(f"{options.load} has no figures for {part}")
        figures[part] = loaded.get(part) or measure(part, options) | {"machine": describe_machine()}
        print(section(part, figures[part]), flush=True)
        if options.json:
            options.json.write_text(json.dumps(figures, indent=1) + "\n")
    if options.write_docs:
        write_docs(figures, ROOT / "docs/performance.md")
    return options.check and any(PARTS[part].misses(figures[part]) for part in figures)


if __name__ == "__main__":
    sys.exit(int(main()))
