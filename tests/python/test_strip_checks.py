"""strip_checks erases what only tests sizes, dtypes and ranges, and nothing else."""

import pytest
import torch
from corpus.models import Fn
from torch import fx

import fxir

X = torch.tensor([[1.0, -2.0, 3.0], [0.0, 5.0, -6.0]])


def names(m):
    graphs = [each.graph for each in m.to_fx().modules() if isinstance(each, fx.GraphModule)]
    return [node.name for graph in graphs for node in graph.nodes if node.op.startswith("call")]


def test_exports_checks_go_in_nested_graphs_too():
    def body(x):
        with torch.no_grad():
            y = x.to(torch.float64)[x > 0]
        return y.sum() + x.to(torch.float64)

    program = torch.export.export(Fn(body), (X,), dynamic_shapes=[({0: torch.export.Dim.AUTO},)])
    m = fxir.from_fx(program)
    is_check = lambda name: f"{name}_".startswith(("_assert", "_guards", "sym_", "ge_", "le"))  # noqa: E731
    before = names(m)
    assert sum(map(is_check, before)) >= 4
    m.run_passes("strip_checks")
    assert names(m) == [name for name in before if not is_check(name)]
    assert m.run_passes("strip_checks")[0].changes == 0
    for result in (m.to_fx(), m.to_exported_program().module()):
        torch.testing.assert_close(result(X.repeat(2, 1)), body(X.repeat(2, 1)))


def test_an_assert_on_elements_stays():
    def body(x):
        torch._assert(x.size(0) == 2, "two rows")
        torch._assert(x.sum() > 0, "a positive sum")
        return x * x.size(1)

    m = fxir.from_fx(fx.symbolic_trace(body))
    m.run_passes("strip_checks")
    assert names(m) == ["sum_1", "gt", "_assert_1", "size_1", "mul"]
    torch.testing.assert_close(m.to_fx()(X[:1]), X[:1] * 3)
    with pytest.raises(AssertionError, match="a positive sum"):
        m.to_fx()(-X)


def test_later_passes_still_rely_on_the_contract():
    m = fxir.from_fx(torch.export.export(Fn(lambda x: (x.sin()[:2].float()).cos()), (X,)))
    m.run_passes("strip_checks")
    m = fxir.from_fx(m.to_fx())
    m.run_passes("simplify")
    assert names(m) == ["sin", "cos"]


def test_an_assert_on_elements_that_were_written_stays():
    def body(x):
        total = torch.zeros(x.size(1))
        total.add_(x[0])
        torch._assert(total.sum() > 0, "a positive sum")
        return total

    m = fxir.from_fx(fx.symbolic_trace(body))
    assert m.run_passes("strip_checks")[0].changes == 0
    with pytest.raises(AssertionError, match="a positive sum"):
        m.to_fx()(-X)
