"""Runs clang-tidy on every core, over a build's sources and the example projects.

usage: tidy.py CLANG_TIDY BUILD_DIR [FILE...]
"""

import json
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind
import pybind11

ROOT = Path(__file__).resolve().parents[1]


def build_sources(build: Path) -> list[Path]:
    """What the build compiles, less generated code and nanobind's own."""
    commands = json.loads((build / "compile_commands.json").read_text())
    files = {Path(command["file"]) for command in commands}
    return sorted(f for f in files if f.is_relative_to(ROOT) and not f.is_relative_to(build))


def example_flags(build: Path) -> list[str]:
    """The example projects are no part of the build, so it has no commands for them."""
    system = [sysconfig.get_path("include"), nanobind.include_dir(), pybind11.get_include()]
    return [
        "-std=c++20",
        "-Wall",
        "-Wextra",
        f"-I{build}/include",
        *(f"-isystem{d}" for d in system),
    ]


def main(clang_tidy: str, build_dir: str, *only: str) -> int:
    build = Path(build_dir).resolve()
    jobs = {source: ["-p", build_dir] for source in build_sources(build)}
    jobs |= {source: ["--", *example_flags(build)] for source in ROOT.glob("examples/*/*.cc")}
    sources = [Path(name).resolve() for name in only] or list(jobs)

    def is_clean(source: Path) -> bool:
        command = [clang_tidy, "--quiet", str(source), *jobs[source]]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failed = list(pool.map(is_clean, sources)).count(False)
    print(f"clang-tidy: findings in {failed} of {len(sources)} files")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
