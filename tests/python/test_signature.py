"""Lifted weights, and edits of a module's inputs and results, checked by calling the module."""

import collections
import copy

import pytest
import torch
from torch import fx, nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 3, 1, bias=False), nn.BatchNorm2d(3)
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.scale = torch.full((4,), 2.0)
        self.norm(torch.randn(8, 3, 4, 4))
        self.eval()

    def forward(self, c_prev, *, p_bias):
        return {"y": self.second(self.first(self.norm(self.conv(c_prev)))) * self.scale + p_bias}


@pytest.fixture(scope="module")
def tied():
    model, x, bias = Tied(), torch.randn(2, 3, 4, 4), torch.randn(4)
    return model, x, bias, fxir.from_fx(torch.export.export(model, (x,), {"p_bias": bias}))


def lifted(tied):
    m = copy.copy(tied[-1])
    m.run_passes("lift")
    return m


def specs(m):
    return [(kind, path) for _, kind, path in m.signature.inputs]


def call_lifted(m, *args):
    return m.to_fx()(*(m.weight_of(node) for node, _, path in m.signature.inputs if path), *args)


def find(m, name):
    return next(node for node in m.graph.nodes if node.name == name)


def test_lift_and_unlift_keep_the_results(tied):
    model, x, bias, _ = tied
    m, want = lifted(tied), model(x, p_bias=bias)
    kinds = [kind for kind, _ in specs(m)]
    assert kinds == sorted(kinds, key=["parameter", "buffer", "constant", "user"].index)
    assert specs(m)[-3:] == [("constant", "scale"), ("user", None), ("user", None)]
    assert not m.graph.find_nodes(op="get_attr")
    torch.testing.assert_close(call_lifted(m, x, bias)[0], want["y"])

    assert specs(fxir.from_fx(copy.deepcopy(m.to_fx())))[-3] == ("constant", None)
    m = fxir.from_fx(m.to_fx())
    m.run_passes("unlift")
    torch.testing.assert_close(m.to_fx()(x, p_bias=bias), want)
    with pytest.raises(AssertionError, match="Guard failed"):
        m.to_fx()(x[:1], p_bias=bias)


def test_files_and_text_keep_the_signature(tied):
    m = lifted(tied)
    for back in (fxir.from_bytes(m.to_bytes()), fxir.parse(m.to_text())):
        assert specs(back) == specs(m)
        assert fxir.structurally_equal(back, m)
    assert "input p_conv_weight: parameter conv.weight\n" in str(m.signature)


def test_passes_and_cost_follow_lifted_weights(tied):
    model, x, bias, unlifted = tied
    m = lifted(tied)
    count = sum(p.numel() for p in model.parameters())
    assert fxir.cost(m).params == fxir.cost(unlifted).params == count
    assert [report.changes > 0 for report in m.run_passes("fold_batch_norm,prune")] == [True, True]
    paths = {path for _, path in specs(m)}
    assert "conv.bias" in paths
    assert not any(path and path.startswith("norm") for path in paths)
    torch.testing.assert_close(call_lifted(m, x, bias)[0], model(x, p_bias=bias)["y"])


def test_a_written_lifted_weight_is_not_folded(tied):
    m = lifted(tied)
    with m.graph.inserting_before(find(m, "conv2d")):
        m.graph.call_function(torch.ops.aten.mul_.Tensor, (find(m, "b_norm_running_var"), 2))
    assert m.run_passes("fold_batch_norm")[0].changes == 0


def test_weight_of_a_layer():
    model = nn.Sequential(nn.Linear(2, 2))
    m = fxir.from_fx(fx.symbolic_trace(model))
    x, layer, _ = m.graph.nodes
    assert m.weight_of(layer) is model[0].weight
    assert m.weight_of(layer, "bias") is model[0].bias
    assert m.weight_of(x) is None


MUTATING = """graph():
    %a = placeholder[target=a] {input=buffer, path='a'}
    %b = placeholder[target=b] {input=buffer, path='b'}
    %x = placeholder[target=x]
    %add = call_function[target=torch.ops.aten.add.Tensor](args = (%x, %a))
    return (b, a, add, add)

@ = module torch.fx.GraphModule() {outputs=[('buffer_mutation', 'a'), ('buffer_mutation', 'b'),
    ('input_mutation', 'x'), 'user']}
"""


def test_unlift_writes_mutations_back():
    m = fxir.parse(MUTATING.replace(",\n   ", ","))
    m.register_buffer("a", torch.tensor(1.0))
    m.register_buffer("b", torch.tensor(2.0))
    m = fxir.from_fx(m.to_fx())
    assert fxir.from_bytes(m.to_bytes()).signature.outputs == m.signature.outputs
    m.run_passes("unlift")
    gm, x = m.to_fx(), torch.tensor(5.0)
    assert gm(x)[0] is x
    assert (gm.a, gm.b, x) == (2, 1, 6)


class Cell(nn.Linear):
    def forward(self, x, c_prev):
        return super().forward(x) + c_prev


def test_names_are_read_only_where_there_is_no_signature():
    program = torch.export.export(Cell(4, 4), (torch.ones(2, 4), torch.ones(2, 4)))
    m = fxir.from_fx(program.graph_module)
    assert specs(m) == [("parameter", None)] * 2 + [("user", None)] * 2
    assert specs(fxir.parse(str(m.graph))) == specs(m)
    with pytest.raises(fxir.Error, match="cannot unlift 'p_weight'"):
        m.run_passes("unlift")

    traced = fxir.from_fx(fx.symbolic_trace(lambda p_weight, x: p_weight + x))
    for same in (traced, fxir.from_bytes(traced.to_bytes()), fxir.parse(traced.to_text())):
        assert specs(same) == [("user", None)] * 2
    assert specs(fxir.from_fx(traced.to_fx())) == [("user", None)] * 2


def two_inputs(front_end):
    x = torch.ones(3)
    if front_end == "export":
        return torch.export.export(Cell(3, 3), (x,), {"c_prev": x}).module()
    if front_end == "make_fx":
        return make_fx(lambda pair, c_prev: {"sum": pair[0] + c_prev})([x], x)
    return fx.symbolic_trace(Cell(3, 3))


@pytest.mark.parametrize("front_end", ["export", "make_fx", "trace"])
def test_inputs_and_outputs_come_and_go(front_end):
    gm, x, y = two_inputs(front_end), torch.ones(3), torch.arange(3.0)

    def call(module, *more):
        if front_end == "export":
            return module(x, *more, c_prev=x)
        return module([x] if front_end == "make_fx" else x, x, *more)

    m = fxir.from_fx(gm)
    extra = m.add_input("extra", y)
    negated = m.graph.call_function(torch.ops.aten.neg.default, (extra,))
    m.add_output(negated)
    assert fxir.infer_shapes(m)["extra"].sizes == (3,)
    torch.testing.assert_close(call(m.to_fx(), y), (call(gm), -y))

    with pytest.raises(fxir.Error, match="'neg_default' still uses it"):
        m.remove_input(extra)
    m.remove_output(negated)
    m.graph.erase_node(negated)
    m.remove_input(extra)
    torch.testing.assert_close(call(m.to_fx()), (call(gm),))


class Three(nn.Module):
    def forward(self, a, b, c):
        return collections.OrderedDict(sum=b + c, again=a + b)


def test_a_removed_input_leaves_the_guards_of_the_others():
    n = {0: Dim("n", max=9)}
    args = tuple(torch.ones(4) for _ in range(3))
    m = fxir.from_fx(torch.export.export(Three(), args, dynamic_shapes=(n, n, n)))
    m.remove_output(-1)
    m.run_passes("dce")
    m.remove_input(find(m, "a"))
    gm = m.to_fx()
    assert list(gm(torch.ones(5), torch.ones(5))) == ["sum"]
    for sizes in ((5, 1), (10, 10)):
        with pytest.raises(AssertionError, match="Guard failed"):
            gm(*map(torch.ones, sizes))


def test_lint_refuses_what_cannot_be_called(tied):
    m = copy.copy(tied[-1])
    output = m.graph.output_node()
    output.args = ((*output.args[0], find(m, "conv2d")),)
    with pytest.raises(fxir.Error, match="returns 2 results, but its callers expect 1"):
        m.graph.lint()

    m = copy.copy(tied[-1])
    m.graph.placeholder("more")
    with pytest.raises(fxir.Error, match="has 3 inputs, but its callers pass 2"):
        m.to_bytes()

    m = lifted(tied)
    m.delete_submodule("conv")
    with pytest.raises(fxir.Error, match=r"stands for the parameter 'conv\.weight'"):
        m.lint()


def test_unlift_saves_a_view_of_a_buffer_before_that_is_overwritten():
    class Delay(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("now", torch.arange(4.0).view(2, 2))
            self.register_buffer("before", torch.zeros(2, 2))

        def forward(self, x):
            self.before.copy_(self.now.t())
            self.now.add_(x)
            return self.before

    x, model = torch.ones(2, 2), Delay()
    m = fxir.from_fx(torch.export.export(Delay(), (x,)).run_decompositions())
    m.run_passes("unlift")
    result = m.to_fx()
    torch.testing.assert_close(result(x), model(x))
    torch.testing.assert_close(result.state_dict(), model.state_dict())


def test_torch_lowers_a_new_result_whose_size_depends_on_data():
    x = torch.tensor([1.0, 0.0, 2.0])
    m = fxir.from_fx(torch.export.export(nn.ReLU(), (x,)))
    given = m.graph.find_nodes(op="placeholder")[0]
    m.add_output(m.graph.call_function(torch.ops.aten.nonzero.default, (given,)))
    program = m.to_exported_program().run_decompositions()
    torch.testing.assert_close(program.module()(x), (x, x.nonzero()))
