"""fold_constants computes what depends on no input, keeps what the model does, and stays small."""

import collections
import operator

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn

import fxir

aten = torch.ops.aten
X = torch.linspace(-1, 1, 8).view(2, 4)


class Weights(nn.Module):
    def __init__(self, body):
        super().__init__()
        torch.manual_seed(0)
        self.q, self.k, self.v = (nn.Linear(4, 4, bias=False) for _ in range(3))
        self.register_buffer("count", torch.zeros(4))
        self.body = body

    def forward(self, x):
        return self.body(self, x)


def exported(body):
    return torch.export.export(Weights(body), (X,))


def traced(body):
    """Factories are recorded too, where they are called through `m.call`."""
    model, graph = Weights(body), fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)

    class Members:
        def __getattr__(self, name):
            path = f"{name}.weight" if name in "qkv" else name
            return tracer.create_proxy("get_attr", path, (), {})

        def call(self, function, *args, **kwargs):
            op = "call_module" if isinstance(function, str) else "call_function"
            return tracer.create_proxy(op, function, args, kwargs)

    graph.output(
        tracer.create_arg(body(Members(), tracer.create_proxy("placeholder", "x", (), {})))
    )
    return fx.GraphModule(model, graph)


def calls(m):
    names = (fxir.resolve_call(node).name for node in m.graph.nodes if node.op.startswith("call"))
    return [name for name in names if name != "guards"]


def fold(body, passes="fold_constants,prune"):
    """The folded module and the notes. It must do what the original does, call after call."""
    m = fxir.from_fx(traced(body))
    notes = m.run_passes(passes)[0].notes
    outcomes = []
    for gm in (m.to_fx(), traced(body)):
        torch.manual_seed(1)
        with torch.no_grad():
            outcomes.append([gm(X.clone()).add_(1).clone() for _ in range(2)])
    torch.testing.assert_close(*outcomes)
    return m, notes


def size_of(m):
    gm = m.to_fx()
    storages = [x.untyped_storage() for x in (*gm.parameters(), *gm.buffers())]
    return sum({each.data_ptr(): each.nbytes() for each in storages}.values())


def test_only_the_results_that_are_used_become_buffers():
    m, notes = fold(lambda m, x: x * (m.call(torch.arange, 4) + 1).sqrt() + (m.q @ m.k).sum(0))
    assert (calls(m), notes) == (["mul", "add"], ())
    assert list(dict(m.to_fx().named_buffers())) == ["folded_sqrt", "folded_sum_1"]
    assert list(m.to_fx().state_dict()) == ["folded_sum_1"]


def test_numbers_and_layers_are_folded_too():
    m, _ = fold(lambda m, x: x[:, : m.q.size(0) // 2] * m.call("k", m.v).max().item())
    assert calls(m) == ["getitem", "mul"]
    assert size_of(m) == 0


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (lambda m, x: x + m.call(torch.rand, 4) * 2, ["rand", "mul", "add"]),
        (lambda m, x: x + F.dropout(m.q[0] * 2, 0.5), ["dropout", "add"]),
        (lambda m, x: x + m.call(torch.empty, 4).gt(0) * 0, ["empty", "gt", "mul", "add"]),
        (lambda m, x: x * (m.count * 2) + m.count.add_(1), ["mul", "mul", "add", "add"]),
        (
            lambda m, x: x * (m.count * 2) + m.count[:1].add_(1),
            ["mul", "mul", "getitem", "add", "add"],
        ),
        (lambda m, x: (m.call(torch.ones, 2, 4) * 2).add_(x) * 1, ["mul", "add", "mul"]),
        (
            lambda m, x: m.call(torch.ones, 2, 4).t().add_(x.t()) * 1,
            ["ones", "t", "t", "add", "mul"],
        ),
        (lambda m, x: (m.call(torch.ones, 4) * 2)[:2], ["mul", "getitem"]),
    ],
    ids=[
        "random",
        "dropout",
        "empty",
        "weight",
        "view_of_weight",
        "result",
        "view_of_result",
        "returned",
    ],
)
def test_what_may_change_stays(body, left):
    m, notes = fold(body)
    assert (calls(m), notes) == (left, ())


def test_views_of_a_weight_share_its_memory_and_equal_results_are_one():
    ones = lambda m: m.call(torch.ones, 4).cumsum(0)  # noqa: E731
    gm = traced(lambda m, x: x @ m.q.t() @ m.q.t() @ m.q * m.q[1].expand(2, 4) * ones(m) + ones(m))
    m = fxir.from_fx(gm)
    assert fxir.fold_constants(m, max_bytes=16) == 8
    result = m.to_fx()
    transposed, row = result.get_buffer("folded_t"), result.folded_expand
    assert all(0 not in x.stride() for x in result.buffers())
    assert transposed.data_ptr() == gm.q.weight.data_ptr() == row.data_ptr() - 16
    assert row.stride() == (0, 1)
    result.load_state_dict(result.state_dict())
    torch.testing.assert_close(result(X), gm(X))


def merged(m):
    return m.call(torch.cat, [m.q, m.k, m.v])


@pytest.mark.parametrize(
    ("body", "left"),
    [
        (lambda m, x: F.linear(x, merged(m)), []),
        (lambda m, x: F.linear(x, m.q + m.k[:, :1] @ m.v[:1]), []),
        (lambda m, x: F.linear(x, (m.q.double() / 3).float()), []),
        (lambda m, x: F.linear(x.double(), merged(m).double()), ["to"]),
        (lambda m, x: F.linear(x @ m.k, merged(m)), ["cat"]),
        (lambda m, x: F.linear(m.call("k", x), merged(m)), ["cat"]),
        (lambda m, x: F.linear(x * m.k[0], merged(m)), ["cat"]),
        (lambda m, x: F.linear(F.linear(x, m.q.sin()), m.q.cos()), ["sin", "cos"]),
        (lambda m, x: F.linear(x, m.call(torch.eye, 4)), ["eye"]),
    ],
)
def test_a_result_may_be_as_large_as_the_weights_that_it_replaces(body, left):
    m, notes = fold(body, "fold_constants{max_bytes=0},prune")
    of_inputs = collections.Counter(calls(fold(body)[0]))
    assert list((collections.Counter(calls(m)) - of_inputs).elements()) == left
    assert size_of(m) <= size_of(fxir.from_fx(traced(body)))
    assert len(notes) == len(left) and all("max_bytes=0" in note for note in notes)


def test_a_huge_constant_is_never_computed():
    m = fxir.from_fx(
        traced(lambda m, x: x + m.call(torch.ones, 2**40).sum() + m.q[0, 0].expand(2**40).sum())
    )
    (report,) = m.run_passes("fold_constants")
    assert calls(m) == ["ones", "sum", "add", "sum", "add"]
    assert all("too large to compute" in note for note in report.notes) and len(report.notes) == 2


def test_torch_computes_what_fxir_cannot_and_the_command_says_what_it_left(cli, tmp_path):
    def body(m, x):
        return x @ m.q.inverse() + m.k.sort().values[m.v > 0].sum() + m.call(torch.hann_window, 4)

    assert calls(fold(body)[0]) == ["matmul", "add", "add"]
    fxir.save(fxir.from_fx(traced(body)), tmp_path / "m.fxir")
    said = cli("opt", tmp_path / "m.fxir", "-p", "fold_constants", "-o", tmp_path / "m.fxir").stderr
    assert "fold_constants: left 'inverse' (inverse): fxir cannot compute it without torch" in said
    torch.testing.assert_close(fxir.load(tmp_path / "m.fxir").to_fx()(X), traced(body)(X))


@torch.library.custom_op("fxir_fold::shifted", mutates_args=())
def shifted(x: torch.Tensor, is_random: bool) -> torch.Tensor:
    return x + (torch.rand(()) if is_random else 1)


def test_a_custom_operator_is_folded_unless_it_turns_out_to_draw():
    op = torch.ops.fxir_fold.shifted.default
    m, _ = fold(lambda m, x: x @ m.call(op, m.q, False) @ m.call(op, m.k, True))
    assert calls(m) == ["matmul", "fxir_fold::shifted", "matmul"]


def test_parameters_get_no_gradient_through_a_fold_unless_asked():
    gm = traced(lambda m, x: x @ m.q.t() * m.count.cos())
    for keep_gradients, left in ((False, ["matmul", "mul"]), (True, ["t", "matmul", "mul"])):
        m = fxir.from_fx(gm)
        fxir.fold_constants(m, keep_gradients=keep_gradients)
        assert calls(m) == left
        assert m.to_fx()(X).requires_grad == keep_gradients


def test_weights_without_data_are_left():
    m = fxir.from_bytes(
        fxir.from_fx(traced(lambda m, x: x @ m.q.t() + m.call(torch.ones, 4))).to_bytes()
    )
    (report,) = m.run_passes("fold_constants")
    assert calls(m) == ["t", "matmul", "add"]
    assert report.notes == ("left 'q_weight': the weight has no data",)


def test_a_call_that_autocast_changes_is_left():
    def body(m, x):
        region = m.call(torch.amp._enter_autocast, "cpu", torch.bfloat16, True, None)
        inside = x * (m.q.sin() @ m.k)[0]
        m.call(torch.amp._exit_autocast, region)
        return inside + (m.q @ m.v)[0]

    m, notes = fold(body)
    assert calls(m) == ["_enter_autocast", "matmul", "getitem", "mul", "_exit_autocast", "add"]
    assert notes == ("left 'matmul' (matmul): autocast may change its dtype",)


def nested(self, x):
    with torch.no_grad():
        table = (torch.arange(4) * self.q.weight).cos()

    def branch(x):
        steps = torch.arange(5.0)
        return x * steps[1:] + steps[:-1]

    return torch.cond(x.sum() > 0, branch, lambda x: x - torch.ones(4).cumsum(0), (x @ table,))


def test_nested_graphs_are_folded_and_can_still_be_exported():
    program = exported(nested)
    m = fxir.from_fx(program)
    m.run_passes("fold_constants,prune")
    result = m.to_exported_program()
    graphs = [each.graph for each in result.graph_module.modules()]
    targets = {
        node.target for graph in graphs for node in graph.nodes if node.op == "call_function"
    }
    assert targets == {
        aten.matmul.default,
        aten.sum.default,
        aten.gt.Scalar,
        aten.mul.Tensor,
        aten.add.Tensor,
        aten.sub.Tensor,
        torch.ops.higher_order.cond,
        operator.getitem,
    }
    for x in (X + 1, X - 1):
        torch.testing.assert_close(result.module()(x), program.module()(x))


def test_a_lifted_graph_gets_lifted_buffers():
    def body(self, x):
        self.count.add_(1)
        return x @ self.q.weight.t() + self.count.sin()

    program = exported(body)
    m = fxir.from_fx(program)
    m.run_passes("lift,fold_constants,prune")
    assert calls(m) == ["add", "matmul", "sin", "add"]
    assert not m.graph.find_nodes(op="get_attr")
    m.run_passes("unlift")
    torch.testing.assert_close(m.to_fx()(X), Weights(body)(X))


def test_a_size_that_depends_on_constant_data_becomes_a_number():
    program = exported(lambda self, x: x[:, (self.q.weight[0] > 0).nonzero()[:, 0]].sum(1))
    m = fxir.from_fx(program)
    m.run_passes("fold_constants,prune")
    assert not any("assert" in name or name == "nonzero" for name in calls(m))
    torch.testing.assert_close(m.to_exported_program().module()(X), program.module()(X))


def test_a_mask_that_is_built_by_writes_to_slices():
    def body(self, x):
        mask = torch.zeros(3, 3, 4)
        mask[:2, 1:, 1:3] = 1
        mask[1:, :2][..., 0] += self.q.weight[0, :2]
        return x * mask[:2].sum(1)

    m = fxir.from_fx(exported(body))
    assert m.run_passes("functionalize,decompose,fold_constants")[-1].notes == ()
    assert calls(m) == ["mul"]
    torch.testing.assert_close(m.to_fx()(X), Weights(body)(X))


def test_a_pattern_and_a_fold_merge_three_projections():
    def three(x, q, k, v):
        return F.linear(x, q), F.linear(x, k), F.linear(x, v)

    def one(x, q, k, v):
        parts = F.linear(x, torch.cat([q, k, v])).chunk(3, -1)
        return parts[0], parts[1], parts[2]

    program = exported(lambda self, x: self.q(x) * self.k(x) + self.v(x))
    m = fxir.from_fx(program)
    assert len(fxir.replace_pattern(m, three, one)) == 1
    m.run_passes("fold_constants{max_bytes=0},dce,prune")
    assert calls(m).count("linear") == 1
    assert size_of(m) == 3 * 4 * 4 * 4
    torch.testing.assert_close(m.to_exported_program().module()(X), program.module()(X))


def test_bad_options_are_refused():
    m = fxir.from_fx(traced(lambda m, x: x))
    with pytest.raises(fxir.ArgumentError, match="0 or more"):
        fxir.fold_constants(m, max_bytes=-1)
    with pytest.raises(fxir.Error, match="0 or more"):
        m.run_passes("fold_constants{max_bytes=-1}")
