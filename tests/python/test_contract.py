"""What each front end promises of a graph's inputs, and that nothing later narrows or loses it."""

import copy
import re

import pytest
import torch
from torch import fx, nn
from torch._dynamo.backends.common import aot_autograd
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.fx.passes.shape_prop import ShapeProp
from trips import through_torch

import fxir

aten = torch.ops.aten


def contract(m):
    """For each input that has one, its contract with symbols' bounds: `float32[s<0..9>, 3]`."""
    diff = fxir.diff(fxir.GraphModule(), m, values=True, table=False)
    return [re.sub(r"\bs\d+", "s", text) for text in re.findall(r"\{contract=(.*)\}", diff)]


class Double(nn.Module):
    def forward(self, x):
        return aten.mul.Tensor(x, 2)


class Pair(nn.Module):
    def forward(self, x, y):
        return x.sum() + y.sum()


def example():
    return torch.ones(3, 4).t()


def exported(dim=None):
    dim = dim or Dim("batch", max=50)
    return torch.export.export(Double(), (example(),), dynamic_shapes=({0: dim},))


def compiled(wrap=lambda backend: backend, x=None, dynamic=False):
    graphs = []
    torch._dynamo.reset()
    backend = wrap(lambda gm, _: graphs.append(gm) or gm)
    torch.compile(Double(), backend=backend, dynamic=dynamic)(example() if x is None else x)
    return graphs[0]


def through_aot(compiler):
    return aot_autograd(fw_compiler=compiler)


def propagated(gm, x):
    ShapeProp(gm).propagate(x)
    FakeTensorProp(gm).propagate(x)
    return gm


EXPORTED, CAPTURED = ["float32[s<0..50>, 3]"], ["float32[4, 3][1, 4]"]
CASES = {
    "program": (exported, EXPORTED),
    "module": (lambda: exported().module(), EXPORTED),
    "hook": (lambda: exported().module(check_guards=False), EXPORTED),
    "graph_module": (lambda: exported().graph_module, EXPORTED),
    "decomposed": (lambda: exported().run_decompositions().graph_module, EXPORTED),
    "loaded": (lambda: through_torch(exported()).graph_module, EXPORTED),
    "at_least_3": (lambda: exported(Dim("batch", min=3)), ["float32[s<3..>, 3]"]),
    "compile": (compiled, CAPTURED),
    "aot_inference": (lambda: compiled(through_aot), CAPTURED),
    "aot_training": (lambda: compiled(through_aot, example().requires_grad_()), CAPTURED),
    "make_fx": (lambda: make_fx(Double())(example()), CAPTURED),
    "make_fx_symbolic": (
        lambda: make_fx(Double(), tracing_mode="symbolic")(torch.ones(4)),
        ["float32[s<2..>][1]"],
    ),
    "trace": (lambda: propagated(fx.symbolic_trace(Double()), example()), []),
    "retraced": (
        lambda: propagated(fx.symbolic_trace(make_fx(Double())(example())), example()),
        [],
    ),
    "rerecorded_export": (lambda: propagated(exported().graph_module, example()), []),
    "rerecorded_compile": (lambda: propagated(compiled(), torch.ones(5, 3)), []),
}


@pytest.mark.parametrize("case", CASES)
def test_the_contract_is_the_front_ends_and_stays_so(case):
    make, want = CASES[case]
    m = fxir.from_fx(make())
    assert contract(m) == want
    m = fxir.from_bytes(m.to_bytes())
    fxir.record_shapes(m, inputs=[(7,) if case == "make_fx_symbolic" else (7, 3)])
    assert contract(m) == want
    assert contract(fxir.from_bytes(m.to_bytes())) == want
    assert contract(fxir.parse(m.to_text())) == want
    assert contract(fxir.from_fx(copy.deepcopy(m.to_fx()))) == want


def test_examples_promise_nothing():
    x = example()
    assert contract(fxir.from_fx(exported(), (x,))) == EXPORTED
    assert contract(fxir.capture(Double(), (x,), front_end="trace")) == []
    assert contract(fxir.from_torchscript(torch.jit.trace(Double(), (x,)), (x,))) == []


def test_an_edit_in_place_does_not_narrow_it():
    gm = exported().graph_module
    with fxir.edit(gm) as m:
        fxir.record_shapes(m, inputs=[(7, 3)])
    assert contract(fxir.from_fx(gm)) == EXPORTED


def test_sizes_that_are_inputs_share_their_symbols():
    m = fxir.from_fx(compiled(x=torch.ones(4), dynamic=True))
    assert contract(m) == ["SymInt(s<2..>)", "float32[s<2..>][1]"]


@pytest.mark.parametrize("check_guards", [True, False])
def test_an_export_promises_the_relations_that_it_checks(check_guards):
    n = Dim("n", max=9)
    inputs = (torch.ones(3), torch.ones(6))
    program = torch.export.export(Pair(), inputs, dynamic_shapes=({0: n}, {0: 2 * n}))
    gm = program.module(check_guards=check_guards)
    assert contract(fxir.from_fx(gm)) == ["float32[s<0..9>]", "float32[2*s<0..9>]"]
    gm(torch.ones(0), torch.ones(0))
    with pytest.raises((AssertionError, RuntimeError)):
        gm(torch.ones(3), torch.ones(4))


def test_an_export_or_a_trace_needs_no_new_field():
    for gm in (exported(), exported().module(check_guards=False), fx.symbolic_trace(Double())):
        m = fxir.from_fx(gm)
        assert "contract=" not in m.to_text()
        assert "fxir_contract" not in m.to_fx().meta
