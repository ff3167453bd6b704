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


def test_the_pipeline_misses_a_slow_step_and_a_growing_one(bench):
    def costs(ms):
        return {step: {"ms": ms, "mb": 1.0} for step in bench.pipeline.TARGETS}

    shallow = {"layers": 2, "nodes": 100, "fxir": costs(1.0), "torch": costs(100.0)}
    deep = {"layers": 20, "nodes": 1000, "fxir": costs(12.0), "torch": {}}
    results = {"depths": [shallow, deep]}
    assert bench.pipeline.misses(results) == [] and "1.20" in bench.pipeline.table(results)
    shallow["torch"]["shapes"]["ms"], deep["fxir"]["write a `.pt2`"]["ms"] = 99.0, 16.0
    assert [miss.split()[0] for miss in bench.pipeline.misses(results)] == ["shapes", "write"]


def test_peak_memory_counts_what_was_freed_before_the_end(bench):
    assert 90 < bench.pipeline.cost_of(lambda: len(b"x" * 100_000_000), 1)["mb"] < 120
    assert bench.pipeline.cost_of(lambda: None, 1)["mb"] < 10


def test_the_first_call_is_shown_but_has_no_target(bench):
    row = {"fxir": [1.0, 8.0], "torch.fx": [4.0, 6.0], "target": 4}
    results = {"rows": {"round trip": row}}
    assert bench.from_python.misses(results) == [] and "0.8x" in bench.from_python.table(results)
    row["target"] = 5
    assert len(bench.from_python.misses(results)) == 1


@pytest.mark.slow
def test_the_python_parts_pass_their_checks(bench, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr(bench.from_python, "BLOCKS", 10)
    monkeypatch.setattr(bench.from_python, "LAYERS", 1)
    assert "first call" in bench.from_python.table(bench.from_python.measure(1))
    assert "torch, MB" in bench.pipeline.table(bench.pipeline.measure([1], 1, 1))


def test_fusions_miss_where_the_pass_by_hand_is_faster(bench):
    ms = {"fast": [50.0, 120.0], "slow": [109.0, 170.0], bench.fusions.BY_HAND: [100.0, 110.0]}
    results = {"nodes": 9, "ms": ms}
    assert bench.fusions.misses(results) == [
        "fast, and the first call: 1.09 times as long as by hand",
        "slow, three fusions: 1.09 times as long as by hand",
        "slow, and the first call: 1.55 times as long as by hand",
    ]
    assert "50.0 (2.00x)" in bench.fusions.table(results)
