"""Runs clang-tidy on every core, over a build's sources and the example projects.

usage: tidy.py CLANG_TIDY BUILD_DIR [FILE...]

Most of a file's time goes to its headers, so files with the same flags are first checked as one
text. Any that has a finding there is then checked alone, which tells a true finding from a clash
between two files' private names.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind
import pybind11

ROOT = Path(__file__).resolve().parents[1]
BATCH_SIZE = 16

Flags = tuple[str, ...]


def build_sources(build: Path) -> dict[Path, Flags]:
    """What the build compiles, less generated code and nanobind's own."""
    sources = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source, words = Path(entry["file"]), shlex.split(entry["command"])
        if source.is_relative_to(ROOT) and not source.is_relative_to(build):
            sources[source] = tuple(words[1 : words.index("-o")])
    return sources


def example_flags(build: Path) -> Flags:
    """The example projects are no part of the build, so it has no commands for them."""
    system = [sysconfig.get_path("include"), nanobind.include_dir(), pybind11.get_include()]
    return (
        "-std=c++20",
        "-Wall",
        "-Wextra",
        f"-I{build}/include",
        *(f"-isystem{d}" for d in system),
    )


def findings(clang_tidy: str, source: Path, flags: Flags) -> str:
    """What clang-tidy says of a file; empty if it is clean."""
    command = [clang_tidy, "--quiet", f"--config-file={ROOT}/.clang-tidy", str(source), "--"]
    result = subprocess.run([*command, *flags, "-ferror-limit=0"], capture_output=True, text=True)
    return "" if result.returncode == 0 else result.stdout or result.stderr or "clang-tidy failed\n"


def as_one_text(texts: list[str]) -> str:
    """Keeps each line in its place. An include counts as repeated only within its own file."""
    included: set[str] = set()
    joined = ""
    for text in texts:
        own = set(re.findall(r"^#include .*\n", text, re.MULTILINE))
        for line in own & included:
            text = text.replace(line, "\n", 1)
        included |= own
        joined += text
    return joined


def suspects(clang_tidy: str, batch: list[Path], flags: Flags) -> list[Path]:
    """The files that cannot be cleared by checking all of `batch` as one."""
    if len(batch) == 1:
        return batch
    texts = [source.read_text() for source in batch]
    owners = [s for s, text in zip(batch, texts, strict=True) for _ in range(text.count("\n"))]
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder, "batch.cc")
        joined.write_text(as_one_text(texts))
        report = findings(clang_tidy, joined, (*flags, *(f"-iquote{s.parent}" for s in batch)))
    places = re.findall(r"^(.+):(\d+):\d+: error: ", report, re.MULTILINE)
    is_located = places and all(path == str(joined) for path, _ in places)
    if report and (not is_located or "file not found" in report):
        return batch
    return sorted({owners[int(line) - 1] for _, line in places})


def main(clang_tidy: str, build_dir: str, *only: str) -> int:
    build = Path(build_dir).resolve()
    flags_of = build_sources(build)
    flags_of |= dict.fromkeys(ROOT.glob("examples/*/*.cc"), example_flags(build))
    sources = sorted([Path(name).resolve() for name in only] or flags_of)
    groups = defaultdict(list)
    for source in sources:
        groups[flags_of[source]].append(source)
    batches = [g[i : i + BATCH_SIZE] for g in groups.values() for i in range(0, len(g), BATCH_SIZE)]

    def count_failures(batch: list[Path]) -> int:
        flags = flags_of[batch[0]]
        reports = [findings(clang_tidy, s, flags) for s in suspects(clang_tidy, batch, flags)]
        print(*reports, sep="", end="", flush=True)
        return sum(map(bool, reports))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = sum(pool.map(count_failures, sorted(batches, key=len, reverse=True)))
    print(f"clang-tidy: findings in {failed} of {len(sources)} files")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
