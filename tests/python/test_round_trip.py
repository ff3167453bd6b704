"""Graphs from every front end come back whole: in memory, and in a new process."""

import functools
import sys
import warnings

import pytest
import torch
from corpus import compare, hard_cases, real_graphs

import fxir

HOLDS_A_CLOSURE = "trace_leaf_and_hooks"
HARD = [name for name, make in hard_cases.CASES.items() if make.kind == "roundtrip"]
MISSPELT_BY_FX = "rt_negative_base_pow"  # to_fx keeps what the original computed.

READER = """
import sys, torch, fxir
from corpus import compare, real_graphs
for name in sys.argv[1:]:
    snapshot, inputs, result = torch.load(f"{name}.pt", weights_only=False)
    gm = fxir.load(f"{name}.copy.fxir").to_fx(allow_imports=["torchvision", "timm", "transformers"])
    compare.expect_snapshot(gm, snapshot)
    compare.expect_run(gm, inputs, result)
    print(name)
"""


@functools.cache
def built(name):
    gm, inputs = real_graphs.CASES[name].build()
    return gm, inputs, compare.snapshot(gm), compare.run(gm, inputs)


@pytest.mark.parametrize("name", real_graphs.CASES)
def test_real_graph_in_memory(name):
    gm, inputs, snapshot, result = built(name)
    module = fxir.from_fx(gm)
    back = module.to_fx()
    assert str(module.graph) == str(gm.graph)
    for subject in (gm, back):
        compare.expect_snapshot(subject, snapshot)
    assert [n.meta.keys() for n in back.graph.nodes] == [n.meta.keys() for n in gm.graph.nodes]
    compare.expect_run(back, inputs, result)


def test_real_graphs_through_the_cli_into_a_new_process(cli, run, source_dir, tmp_path):
    names = [name for name in real_graphs.CASES if name != HOLDS_A_CLOSURE]
    for name in names:
        gm, inputs, snapshot, result = built(name)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            fxir.save(fxir.from_fx(gm), tmp_path / f"{name}.fxir")
        cli("opt", f"{name}.fxir", "-o", f"{name}.copy.fxir", cwd=tmp_path)
        torch.save((snapshot, inputs, result), tmp_path / f"{name}.pt")
    program = f"import sys; sys.path.insert(0, {str(source_dir / 'tests/python')!r}){READER}"
    assert run(sys.executable, "-c", program, *names, cwd=tmp_path).stdout.split() == names


@pytest.mark.parametrize("name", [name for name in HARD if name != MISSPELT_BY_FX])
def test_hard_case_through_a_file_matches_eager(name, tmp_path):
    make = hard_cases.CASES[name]
    gm, inputs = make()
    fxir.save(fxir.from_fx(gm), tmp_path / "m.fxir")
    got = hard_cases.observe(fxir.load(tmp_path / "m.fxir").to_fx(), inputs)
    assert hard_cases.differences(hard_cases.observe(*make.eager()), got) == []
