"""Plugins and extension modules, built from examples/ against the installed package."""

import gc
import importlib
import re
import sys

import pytest
import torch

import fxir

GRAPH = """graph():
    %x = placeholder[target=x]
    %swish = call_function[target=mylib.swish](args = (%x,))
    %square = call_function[target=operator.pow](args = (%x, 2))
    %cube = call_function[target=operator.pow](args = (%square, 3))
    return cube
"""


def targets(text):
    return re.findall(r"call_function\[target=([\w.]+)\]", text)


def traced():
    return fxir.from_fx(torch.fx.symbolic_trace(lambda x: torch.relu(x) + 1))


@pytest.fixture
def load(built_examples, monkeypatch):
    monkeypatch.syspath_prepend(built_examples)
    return importlib.import_module


@pytest.fixture(params=["pybind11_example", "nanobind_example"])
def extension(request, load):
    return load(request.param)


def test_the_cli_loads_a_pass_and_an_operator(cli, built_examples):
    def optimise(*plugins):
        flags = [word for name in plugins for word in ("--plugin", built_examples / name)]
        output = cli("opt", "-", *flags, "--passes", "square_to_mul,dce", input=GRAPH).stdout
        return targets(output)

    assert optimise("pass_plugin.so") == ["mylib.swish", "operator.mul", "operator.pow"]
    assert optimise("pass_plugin.so", "operator_plugin.so") == ["operator.mul", "operator.pow"]
    listed = cli("opt", "--plugin", built_examples / "pass_plugin.so", "--list").stdout
    assert "Turns x ** 2 into x * x" in listed


def test_python_loads_a_pass(built_examples):
    fxir.load_plugin(built_examples / "pass_plugin.so")
    m = fxir.parse(GRAPH)
    m.run_passes("square_to_mul")
    assert targets(m.to_text()) == ["mylib.swish", "operator.mul", "operator.pow"]


def test_a_missing_plugin_is_named(cli):
    with pytest.raises(fxir.Error, match="'absent.so'.*no such file"):
        fxir.load_plugin("absent.so")
    result = cli("opt", "--plugin", "absent.so", "--list", check=False)
    assert result.returncode != 0
    assert "'absent.so'" in result.stderr


def test_pybind11_edits_the_live_graph(load):
    m = traced()
    _, relu, *_ = m.graph.nodes
    assert relu.target is torch.relu
    assert load("pybind11_example").retarget(m, "torch.relu", "torch.neg") == 1
    assert relu.target is torch.neg
    assert m.to_fx()(torch.tensor(3.0)) == -2


def test_nanobind_edits_the_live_graph(load):
    m = traced()
    x, *_ = m.graph.nodes
    assert load("nanobind_example").clean_inputs(m) == 1
    assert [user.target for user in x.users] == [torch.nan_to_num]
    assert m.to_fx()(torch.tensor(torch.nan)) == 1


def test_a_module_made_in_cpp_outlives_its_source(extension):
    m = traced()
    text = m.to_text()
    copy = extension.clone(m)
    del m
    gc.collect()
    assert isinstance(copy, fxir.GraphModule)
    assert copy.to_text() == text


def test_errors_arrive_as_fxir_errors(extension):
    m = traced()
    _, relu, add, _ = m.graph.nodes
    add.append(relu)
    with pytest.raises(fxir.Error) as direct:
        m.graph.lint()
    with pytest.raises(fxir.Error) as passed_on:
        extension.lint(m)
    assert str(passed_on.value) == str(direct.value)
    assert vars(passed_on.value) == vars(direct.value)


@pytest.mark.parametrize("other", [None, "graph", fxir.Graph()], ids=["None", "str", "Graph"])
def test_other_objects_are_refused(extension, other):
    with pytest.raises(TypeError, match="fxir.GraphModule"):
        extension.lint(other)


def test_an_extension_for_another_release_is_told_to_rebuild(extension, monkeypatch):
    check = fxir._native.check_build
    monkeypatch.setattr(fxir._native, "check_build", lambda _: check("fxir 0.9 and libc++"))
    with pytest.raises(fxir.Error, match=r"built with fxir 0\.9 and libc\+\+; rebuild it"):
        extension.lint(fxir.GraphModule())


def test_calls_leak_no_reference(extension):
    m = traced()
    before = sys.getrefcount(m)
    for _ in range(10):
        extension.clone(m)
    assert sys.getrefcount(m) == before
