"""Symbolic sizes, guards and higher-order operators survive a file."""

import dataclasses

import pytest
import torch
from torch import fx, nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from trips import Net, assert_survives, through_file

import fxir


@dataclasses.dataclass
class Batch:
    rows: torch.Tensor
    extra: dict


torch.export.register_dataclass(Batch, serialized_type_name="tests.Batch")


class Picky(nn.Module):
    def forward(self, batch, count, mode, *, max):
        rows = batch.rows
        y = rows * 2 if rows.shape[0] % 2 == 0 else rows + 1
        return Batch(y[1:] + batch.extra["it"], {"n": count * max, "mode": mode})


@pytest.mark.parametrize("check_guards", [True, False])
def test_the_same_inputs_are_rejected(check_guards):
    def call(gm, rows=6, rest=None, width=3, count=2, mode="a", **kwargs):
        batch = Batch(torch.ones(rows, width), {"it": torch.ones(rest or rows - 1, width)})
        try:
            return str(gm(batch, count, mode, **({"max": 0.5} | kwargs)))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            return type(error), str(error)

    half = Dim("half", min=2, max=5)
    example = Batch(torch.ones(6, 3), {"it": torch.ones(5, 3)}), 2, "a"
    dims = [[{0: 2 * half}, {"it": {0: 2 * half - 1}}], None, None, None]
    program = torch.export.export(Picky(), example, {"max": 0.5}, dynamic_shapes=dims)
    gm = program.module(check_guards=check_guards)
    trials = [{}, {"rows": 8}, {"rows": 7}, {"rows": 12}, {"rest": 3}, {"width": 4}, {"count": 3}]
    trials += [{"mode": "b"}, {"max": 1.5}, {"unknown": 1}]
    wanted = [call(gm, **trial) for trial in trials]
    assert sum(isinstance(outcome, str) for outcome in wanted) == 2

    back = through_file(through_file(gm))
    assert [call(back, **trial) for trial in trials] == wanted
    with pytest.raises(NotImplementedError):
        back.train()


@pytest.fixture(scope="module")
def data_dependent():
    net = Net(lambda s, x: s.linear(x)[x.sum(1) > 0].flatten()[1:], linear=nn.Linear(4, 4))
    dims = ({0: Dim("batch", min=2, max=64)},)
    return torch.export.export(net, (torch.randn(8, 4),), dynamic_shapes=dims)


def test_sizes_are_rebuilt_in_one_shape_environment(data_dependent):
    back = assert_survives(data_dependent.module(), torch.randn(5, 4))
    values = [node.meta.get("val") for node in back.graph.nodes]
    (mode,) = {value.fake_mode for value in values if isinstance(value, torch.Tensor)}
    (x,) = back.graph.find_nodes(op="placeholder")
    batch = x.meta["val"].shape[0].node
    bounds = mode.shape_env.var_to_range[batch.expr]
    assert (batch.hint, bounds.lower, bounds.upper) == (8, 2, 64)
    assert mode.shape_env.create_unbacked_symint().node.expr.name not in str(values)
    assert batch.expr in back.range_constraints


def test_torchs_own_passes_accept_the_result(data_dependent):
    back = through_file(data_dependent.graph_module)
    inputs = [node.meta["val"] for node in back.graph.find_nodes(op="placeholder")]
    (result,) = FakeTensorProp(back, inputs[0].fake_mode).propagate_dont_convert_inputs(*inputs)
    assert result.dim() == 1
    again = torch.export.export(through_file(data_dependent), (torch.ones(3, 4),))
    x = torch.randn(3, 4)
    torch.testing.assert_close(again.module()(x), data_dependent.module()(x))


@pytest.mark.slow
def test_inductor_accepts_the_result():
    x = torch.randn(6, 4)
    gm = make_fx(lambda x: (x.view(-1)[2:].sin() * x.shape[0],), tracing_mode="symbolic")(x)
    back = through_file(gm)
    inputs = [node.meta["val"] for node in back.graph.find_nodes(op="placeholder")]
    y = torch.randn(9, 3)
    torch.testing.assert_close(torch._inductor.compile(back, inputs)(y), gm(y))


def mapped(self, x):
    return torch._higher_order_ops.map(lambda row: row.sin(), x)


def scanned(self, x):
    return torch._higher_order_ops.scan(lambda c, row: (c + row, c * row), torch.ones(3), x)


def in_regions(self, x):
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        y = x @ x.T
    return y.float() + x.sum()


@pytest.mark.parametrize("body", [mapped, scanned, in_regions])
def test_higher_order_operator(body):
    x = torch.randn(4, 3)
    assert_survives(torch.export.export(Net(body), (x,)).module(), x)


def test_a_checkpoint_from_torch_compile():
    graphs = []

    def f(x):
        return torch.utils.checkpoint.checkpoint(lambda t: t.sin().cos(), x, use_reentrant=False)

    x = torch.randn(3, requires_grad=True)
    torch.compile(f, backend=lambda gm, _: graphs.append(gm) or gm, fullgraph=True)(x)
    assert_survives(graphs[0], x)


def test_an_unflattened_module_keeps_its_calling_convention():
    net = Net(lambda s, x: {"y": s.block(x["a"])}, block=nn.Sequential(nn.Linear(2, 2), nn.Tanh()))
    x = {"a": torch.randn(2)}
    back = through_file(torch.export.unflatten(torch.export.export(net, (x,))))
    assert isinstance(back, fx.GraphModule)
    torch.testing.assert_close(back(x), net(x))
    with pytest.raises(RuntimeError, match="to be equal to 2"):
        back({"a": torch.randn(3)})


def test_a_boxed_calling_convention():
    gm = fx.symbolic_trace(lambda a, b: a - b)
    gm.graph.set_codegen(fx.graph._BoxedCodeGen())
    arguments = [5, 3]
    assert (through_file(gm)(arguments), arguments) == (2, [])


def test_a_custom_code_generator_stays_in_memory_only():
    gm = fx.symbolic_trace(lambda a: a + 1)
    gm.graph.on_generate_code(lambda _: lambda body: ["a = a * 10\n", *body])
    module = fxir.from_fx(gm)
    assert module.to_fx()(1) == 11
    with pytest.raises(fxir.Error, match="convention"):
        module.to_bytes()
