"""Checks that the C++ sources include each other in one direction.

Each file belongs to one unit of UNITS, and may include only its own unit and those above it.
Run it from anywhere; it prints each include that points the wrong way, and fails if there is one.
"""

import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Lowest first. A pattern's `*` stays within one folder, and a folder stands for all within it.
UNITS = {
    "ir": "ir/",
    "serialization": "serialization/",
    "plain types": "passes/analysis/work.* passes/pipeline.h passes/pass_options.* "
    "passes/operators/trait.*",
    "schemas": "passes/operators/internal/schema/",
    "operator table": "passes/operators/internal/table/ passes/operators/operator.* "
    "passes/operators/operator_info.*",
    "binding": "passes/operators/internal/bind/ passes/operators/call.*",
    "aliasing": "passes/analysis/internal/alias/ passes/analysis/effects.*",
    "scopes": "passes/analysis/internal/scopes/ passes/analysis/scope.*",
    "state": "passes/analysis/internal/state/",
    "shapes": "passes/analysis/internal/shapes/ passes/analysis/shapes.* "
    "passes/analysis/call_shapes.* passes/analysis/verify.*",
    "memory": "passes/analysis/internal/memory/",
    "report text": "passes/analysis/internal/text/",
    "memory plan": "passes/analysis/memory_plan.* passes/analysis/memory_plan_text.cc",
    "work": "passes/analysis/internal/cost/",
    "latency": "passes/analysis/internal/latency/ passes/analysis/device.* passes/analysis/cost.h",
    "cost": "passes/analysis/cost.cc passes/analysis/cost_text.cc",
    "evaluation": "passes/operators/internal/evaluation/",
    "definitions": "passes/operators/internal/defs/ passes/operators/internal/decompositions/",
    "editing": "passes/internal/edit/",
    "lowering": "passes/internal/lowering/ passes/transforms/builder.*",
    "layers": "passes/analysis/internal/layers/ passes/analysis/layers.*",
    "drawing": "passes/analysis/internal/draw/ passes/analysis/draw.*",
    "transforms": "passes/transforms/",
    "rewriting": "passes/rewrite/",
    "pipeline": "passes/registry.cc passes/pipeline.cc passes/internal/builtin_pass.h "
    "passes/internal/pass_list.*",
    "exported programs": "interop/pt2/",
    "extensions": "interop/extension/ interop/fxir.h",
    "command": "interop/cli/",
    "python": "interop/python/",
}

# These stand side by side: nothing under the first may include anything under the second.
APART = [("passes/", "serialization/"), ("interop/python/", "interop/cli/")]

FOLDERS = ("ir", "serialization", "passes", "interop")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]fxir/([^">]+)[">]', re.MULTILINE)


def matches(path: str, pattern: str) -> bool:
    if pattern.endswith("/"):
        return path.startswith(pattern)
    return path.count("/") == pattern.count("/") and fnmatchcase(path, pattern)


def unit_of(path: str) -> str | None:
    for unit, patterns in UNITS.items():
        if any(matches(path, pattern) for pattern in patterns.split()):
            return unit
    return None


def find_problems(root: Path) -> list[str]:
    files = [file for folder in FOLDERS for file in sorted((root / folder).rglob("*"))]
    sources = [str(f.relative_to(root)) for f in files if f.suffix in (".h", ".cc", ".inc")]
    units = {path: unit_of(path) for path in sources}
    order = list(UNITS)
    problems = []
    for path, unit in units.items():
        if unit is None:
            problems.append(f"{path}: belongs to no unit; add it to UNITS in {Path(__file__).name}")
            continue
        for header in INCLUDE.findall((root / path).read_text()):
            other = units.get(header)  # None for a generated header.
            is_apart = any(path.startswith(a) and header.startswith(b) for a, b in APART)
            if other is not None and (is_apart or order.index(other) > order.index(unit)):
                problems.append(f"{path}: '{unit}' may not depend on '{other}' ({header})")
    return problems


if __name__ == "__main__":
    sys.exit("\n".join(find_problems(ROOT)) or None)
