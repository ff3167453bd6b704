"""specialize fixes sizes, folds their arithmetic, and refuses all other inputs from then on."""

import pytest
import torch
from torch import fx, nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import fxir

REFUSED = (AssertionError, RuntimeError)


class Model(nn.Module):
    def forward(self, x, y):
        n, m = x.shape[0], x.size(1)
        return x.reshape(n * m)[:100] / (n + 1) + (2 - n) ** y.sum()


def inputs(n, m, rows_of_y=None):
    return torch.arange(1.0 * n * m).view(n, m), torch.ones(n if rows_of_y is None else rows_of_y)


def program():
    n, m = Dim("n", min=3, max=9), Dim("m", max=9)
    return torch.export.export(Model(), inputs(3, 4), dynamic_shapes=({0: n, 1: m}, {0: n}))


def traced():
    m = fxir.from_fx(fx.symbolic_trace(Model()), inputs(3, 4))
    fxir.record_shapes(m, inputs=[("n", "m"), ("n",)])
    return m


FRONT_ENDS = {
    "guards": lambda: fxir.from_fx(program()),
    "hook": lambda: fxir.from_fx(program().module(check_guards=False)),
    "make_fx": lambda: fxir.from_fx(make_fx(Model(), tracing_mode="symbolic")(*inputs(3, 4))),
    "trace": traced,
}


def size_arithmetic(m):
    calls = [fxir.resolve_call(node) for node in m.graph.nodes if node.op.startswith("call")]
    return [call.name for call in calls if call.name in ("size", "sym_size", "getattr")]


def expect_takes_only(m, taken, refused):
    for gm in (m.to_fx(), fxir.from_bytes(m.to_bytes()).to_fx(), fxir.from_fx(m.to_fx()).to_fx()):
        for sizes in taken:
            torch.testing.assert_close(gm(*inputs(*sizes)), Model()(*inputs(*sizes)))
        for sizes in refused:
            with pytest.raises(REFUSED, match="Guard failed|mismatch|Expected input"):
                gm(*inputs(*sizes))


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_it_fixes_the_hints_or_the_given_sizes(front_end):
    start = FRONT_ENDS[front_end]().to_bytes()
    for given, sizes in [(None, (3, 4)), ([(5, 6), (5,)], (5, 6))]:
        m = fxir.from_bytes(start)
        assert size_arithmetic(m)
        assert fxir.specialize(m, inputs=given) > 0
        assert size_arithmetic(m) == []
        assert f"float32[{sizes[0] * sizes[1]}]" in m.to_text()
        assert fxir.specialize(m) == 0
        m.run_passes("simplify,cse,dce,prune")
        assert not any(fxir.resolve_call(n).name in ("slice", "getitem") for n in m.graph.nodes)
        expect_takes_only(m, [sizes], [(7, sizes[1]), (sizes[0], 7), (*sizes, 7)])


@pytest.mark.parametrize("front_end", ["guards", "hook", "trace"])
def test_the_sizes_that_are_not_named_stay_open(front_end):
    m = FRONT_ENDS[front_end]()
    fxir.specialize(m, dims={"n": 5})
    expect_takes_only(m, [(5, 2), (5, 8)], [(3, 4), (5, 4, 3)])
    fxir.specialize(m, dims={"m": 2})
    assert size_arithmetic(m) == []
    expect_takes_only(m, [(5, 2)], [(5, 8)])


def test_sizes_of_one_name_are_checked_to_be_equal():
    m = fxir.from_fx(fx.symbolic_trace(Model()))
    fxir.specialize(m, inputs=[("n", 4), ("n",)])
    expect_takes_only(m, [(3, 4), (40, 4)], [(3, 5), (3, 4, 2)])
    with pytest.raises(RuntimeError, match="dtype mismatch"):
        m.to_fx()(torch.ones(3, 4).double(), torch.ones(3))


def test_it_refuses_what_the_module_refused():
    m = fxir.from_fx(program())
    for _ in range(2):  # The second time, only the contract has the symbols.
        text = m.to_text()
        for options, message in [
            ({"dims": {"n": 10}}, "at most 9"),
            ({"dims": {"n": 2}}, "at least 3"),
            ({"dims": {"k": 2}}, "no input has the symbol 'k'"),
            ({"inputs": [(10, 4)]}, "at most 9"),
            ({"inputs": [(4, 4), (5,)]}, "'y' cannot be"),
            ({"inputs": [(4, 4, 1)]}, "'x' cannot be"),
            ({"inputs": [torch.ones(4, 4).double()]}, "'x' cannot be"),
        ]:
            with pytest.raises(fxir.Error, match=message):
                fxir.specialize(m, **options)
            assert m.to_text() == text
        with pytest.raises(fxir.Error, match="at most 9"):
            fxir.infer_shapes(m, inputs=[(10, 4)])
        fxir.record_shapes(m, dims={"n": 4, "m": 4})
    fxir.specialize(m, dims={"n": 6, "m": 2})
    assert "float32[12]" in m.to_text()
    expect_takes_only(m, [(6, 2)], [(4, 4)])


def test_it_refuses_sizes_that_only_a_guard_or_an_assert_rules_out():
    class Even(nn.Module):
        def forward(self, x):
            return x * 2 if x.size(0) % 2 == 0 else x

    def asserts(x):
        torch._assert(x.size(0) % 2 == 0, "odd")
        return x * 2

    even = torch.export.export(Even(), (torch.ones(4),), dynamic_shapes=({0: Dim.AUTO},))
    for m in (fxir.from_fx(even), fxir.from_fx(fx.symbolic_trace(asserts))):
        with pytest.raises(fxir.Error, match="guards refuse|fails for these sizes"):
            fxir.specialize(m, inputs=[(5,)])
        fxir.specialize(m, inputs=[(6,)])
        assert "%" not in m.code
        assert torch.equal(m.to_fx()(torch.ones(6)), torch.full((6,), 2.0))


def test_it_folds_within_control_flow():
    class Branches(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, lambda x: x * (x.size(0) + 1), lambda x: -x, (x,))

    x = torch.ones(5)
    m = fxir.from_fx(torch.export.export(Branches(), (x[:3],), dynamic_shapes=({0: Dim("n")},)))
    fxir.specialize(m, dims={"n": 5})
    gm = m.to_fx()
    assert "x, 6)" in gm.true_graph_0.code
    assert torch.equal(gm(x), x * 6)


def test_it_checks_the_integer_inputs_of_a_compiled_graph():
    graphs, x = [], torch.ones(3)
    torch.compiler.reset()
    torch.compile(
        lambda x: x * x.size(0), backend=lambda gm, _: graphs.append(gm) or gm, dynamic=True
    )(x)
    m = fxir.from_fx(graphs[0])
    m.run_passes("specialize,specialize,dce")
    gm = m.to_fx()
    assert "* 3" in gm.code and torch.equal(gm(3, x)[0], x * 3)
    with pytest.raises(RuntimeError, match="range"):
        gm(4, x)


def test_the_command_takes_sizes(cli, tmp_path):
    path = tmp_path / "m.fxir"
    fxir.save(fxir.from_fx(program()), path)
    assert "at most 9" in cli("opt", path, "-p", "specialize", "--dim", "n=10", check=False).stderr
    cli("opt", path, "-p", "specialize", "--dim", "n=5", "-o", path)
    expect_takes_only(fxir.load(path), [(5, 2), (5, 8)], [(3, 4)])


def test_the_pass_takes_sizes_as_options(cli, tmp_path):
    path = tmp_path / "m.fxir"
    fxir.save(fxir.from_fx(program()), path)
    cli("opt", path, "-p", "specialize{dim=n=5}", "--dim", "m=2", "-o", path)
    expect_takes_only(fxir.load(path), [(5, 2)], [(5, 8), (3, 2)])
    assert "dim=TEXT..." in cli("opt", "--list").stdout
