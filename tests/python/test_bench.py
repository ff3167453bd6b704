"""The benchmark's reporting, on made-up figures. Nothing here depends on a time."""

import importlib
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCH = Path(__file__).resolve().parents[2] / "bench"


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module("run")


@pytest.fixture
def figures(bench):
    ours = {row.name: 10.0 for row in bench.editing.ROWS}
    ns = {"fxir": ours, "mlir": dict.fromkeys(ours, 2000.0)}
    memory = {"fxir": 110, "mlir": 150}
    return {"editing": {"nodes": 1000, "ns": ns, "bytes_per_node": memory, "machine": "a desk"}}


def show(figures, folder):
    (folder / "run.json").write_text(json.dumps(figures))
    command = [sys.executable, BENCH / "run.py", "--load", folder / "run.json", "--check"]
    return subprocess.run(command, capture_output=True, text=True)


def test_check_fails_only_on_a_missed_target(figures, tmp_path):
    assert show(figures, tmp_path).returncode == 0
    figures["editing"]["ns"]["mlir"]["clone"] = 40.0
    result = show(figures, tmp_path)
    assert result.returncode == 1
    assert "clone is 4.00 times MLIR; the target is 12" in result.stdout


def test_growth_past_twice_is_a_miss(bench):
    counts = {"cse:star": {"instructions": [100, 199]}, "cse:aged": {"instructions": [100, 900]}}
    results = {"sizes": [100, 1000], "workloads": counts}
    assert [miss.split()[0] for miss in bench.scaling.misses(results)] == ["cse:aged"]
    assert "aged" in bench.scaling.table(results)


def test_docs_get_the_new_table_and_keep_the_rest(bench, figures, tmp_path):
    page = tmp_path / "performance.md"
    original = (BENCH.parent / "docs/performance.md").read_text()
    page.write_text(original)
    bench.write_docs(figures, page)
    assert "2,000 (200x)" in page.read_text()
    assert page.read_text().split("<!-- /editing -->")[1] == original.split("<!-- /editing -->")[1]
    assert ElementTree.parse(tmp_path / "performance.svg").getroot().tag.endswith("svg")


def test_every_workload_passes_its_check_on_torch_fx(bench):
    sizes = {row.name: 48 for row in bench.editing.ROWS}
    times, _ = importlib.import_module("on_torch_fx").run(sizes)
    assert times.keys() == sizes.keys()
