"""The lint that keeps the C++ units depending on each other in one direction."""

import runpy

import pytest


@pytest.mark.parametrize(
    ("path", "header", "problem"),
    [
        ("passes/transforms/new.cc", "ir/graph.h", None),
        ("ir/new.cc", "passes/analysis/effects.h", "'ir' may not depend on 'aliasing'"),
        ("passes/transforms/new.cc", "serialization/file.h", "may not depend on 'serialization'"),
        ("passes/analysis/new.cc", "ir/graph.h", "belongs to no unit"),
    ],
)
def test_an_include_may_only_point_downwards(path, header, problem, source_dir, tmp_path):
    for name, text in {header: "", path: f'#include "fxir/{header}"\n'}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = runpy.run_path(str(source_dir / "tools/check_layers.py"))["find_problems"](tmp_path)
    assert [problem in line for line in found] == ([True] if problem else [])
