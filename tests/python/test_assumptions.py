"""Passes assume what the contract promises, and nothing that only an example shows."""

import pytest
import torch
import torch.nn.functional as F
from corpus.hard_cases import Net
from torch import fx, nn
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import fxir

aten = torch.ops.aten


def after(passes, module):
    module.run_passes(passes)
    return module.to_fx()


def exported(model, x, dim=None):
    return fxir.from_fx(torch.export.export(model, (x,), dynamic_shapes=dim and ({0: dim},)))


def trace_top_level(model):
    tracer = fx.Tracer()
    tracer.is_leaf_module = lambda module, path: True
    return fx.GraphModule(model, tracer.trace(model))


class FirstRows(nn.Module):
    def forward(self, x):
        return x[:8].sum(0)


def test_a_scripted_module_takes_any_size():
    m = fxir.from_torchscript(torch.jit.script(FirstRows()), (torch.ones(5, 2),))
    assert after("simplify", m)(torch.ones(20, 2)).tolist() == [8, 8]


@pytest.mark.parametrize(
    ("body", "example", "given"),
    [
        (lambda s, x: s.table[: x.shape[0]].sum(0), 8, 5),
        (lambda s, x: s.table[:1].expand(x.shape[0], 2).sum(0), 1, 5),
        (lambda s, x: x.squeeze(0).sum(0), 8, 1),
    ],
)
def test_a_dynamic_size_is_not_fixed_by_an_example(body, example, given):
    model = Net(body, table=nn.Parameter(torch.arange(16.0).view(8, 2)))
    m = exported(model, torch.ones(3, 2), Dim("n", min=1, max=8))
    want = m.to_fx()(torch.ones(given, 2))
    fxir.record_shapes(m, inputs=[(example, 2)])
    assert_close(after("shapes,simplify", m)(torch.ones(given, 2)), want)


def test_an_export_promises_no_strides():
    m = exported(Net(lambda s, x: x.clone().view(-1) + 1), torch.rand(4, 3))
    x = torch.rand(4, 6)[:, :3]
    assert_close(after("simplify", m)(x), x.flatten() + 1)


def test_simplify_removes_what_is_idle_at_every_size():
    def body(s, x):
        y = s.linear(x).sin()[: x.size(0)].view(x.size(0), -1).expand(x.size(0), 4)
        return (y.float().to("cpu") * 1).exp()

    model, x = Net(body, linear=nn.Linear(4, 4)), torch.rand(7, 4)
    m = exported(model, torch.ones(3, 4), Dim("n"))
    assert_close(after("simplify,dce", m)(x), model(x))
    names = [node.name for node in m.graph.nodes if node.op == "call_function"]
    assert [name for name in names if "assert" not in name] == ["linear", "sin", "exp"]


def specialized(model, x):
    m = fxir.from_fx(fx.symbolic_trace(model), (x,))
    fxir.specialize(m)
    return m


def test_the_weights_may_still_be_converted():
    def body(s, x):
        return s.rows(x.long()).float(), s.conv(s.image).contiguous().view(-1)

    image = nn.Parameter(torch.rand(1, 2, 3, 3))
    model = Net(body, rows=nn.Embedding(2, 2), conv=nn.Conv2d(2, 2, 2), image=image)
    gm = after("simplify", specialized(model, torch.ones(2)))
    gm.to(torch.float64, memory_format=torch.channels_last)
    assert gm(torch.ones(2))[0].dtype == torch.float32


def test_the_caller_may_still_use_autocast():
    x = torch.ones(2, 2)
    gm = after("simplify", specialized(Net(lambda s, x: (x @ x).relu().float()), x))
    with torch.autocast("cpu"):
        assert gm(x).dtype == torch.float32


def test_a_buffer_may_have_other_sizes_in_the_next_call():
    model = Net(lambda s, x: s.seen.resize_(s.seen.size(0) + 1).size(0) * x, seen=None)
    model.seen = nn.Parameter(torch.ones(1), requires_grad=False)
    gm = specialized(model, torch.ones(())).to_fx()
    assert gm(torch.ones(())) + 1 == gm(torch.ones(()))


def erase_guards(m):
    m.graph.erase_node(m.graph.find_nodes(op="call_module", target="_guards_fn")[0])


def cut_the_input(m):
    (x,) = m.graph.find_nodes(op="placeholder")
    (guards,) = m.graph.find_nodes(op="call_module", target="_guards_fn")
    with m.graph.inserting_before(guards):
        x.replace_all_uses_with(m.graph.call_function(aten.slice.Tensor, (x, 0, 0, 5)))


@pytest.mark.parametrize("edit", [erase_guards, cut_the_input])
@pytest.mark.parametrize("trip", [lambda m: m, lambda m: fxir.from_fx(m.to_fx())])
def test_a_contract_lapses_with_its_guards(edit, trip):
    m, x = exported(FirstRows(), torch.ones(5, 2)), torch.ones(20, 2)
    edit(m)
    want = m.to_fx()(x)
    assert_close(after("simplify", trip(m))(x), want)


def test_a_contract_lapses_with_guards_that_fx_erased():
    gm = torch.export.export(FirstRows(), (torch.ones(5, 2),)).module()
    erase_guards(gm)
    gm.recompile()
    assert after("simplify", fxir.from_fx(gm))(torch.ones(20, 2)).tolist() == [8, 8]


def test_a_contract_lapses_with_the_assert_that_specialize_added():
    m = specialized(FirstRows(), torch.ones(5, 2))
    m.graph.erase_node(next(node for node in m.graph.nodes if "assert" in node.name))
    assert after("simplify", m)(torch.ones(20, 2)).tolist() == [8, 8]


def test_a_contract_lapses_when_the_hook_checks_other_sizes():
    program = torch.export.export(FirstRows(), (torch.ones(5, 2),))
    m = fxir.from_fx(program.module(check_guards=False))
    fxir.record_shapes(m, inputs=[(20, 2)])
    assert after("simplify", m)(torch.ones(20, 2)).tolist() == [8, 8]


@pytest.mark.parametrize("make", [exported, specialized])
def test_a_contract_outlasts_a_split(make):
    m = fxir.split(make(FirstRows(), torch.ones(5, 2)), lambda node: "all")
    assert m.run_passes("prune,simplify")[1].changes == 1


def linear_and_norm():
    block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval()
    block[1].running_mean.copy_(torch.arange(4.0))
    return block


def test_fold_checks_a_rank_that_only_the_example_shows():
    block, x = linear_and_norm(), torch.ones(2, 4)
    gm = after("fold_batch_norm,dce", fxir.from_fx(fx.symbolic_trace(block), (x,)))
    assert_close(gm(x), block(x))
    with pytest.raises(AssertionError, match="needs 2 dimensions"):
        gm(torch.ones(2, 4, 4))


@pytest.mark.parametrize("passes", ["fold_batch_norm", "specialize,fold_batch_norm"])
@pytest.mark.parametrize("hides", [False, True])
def test_a_nested_graph_is_right_for_each_call(passes, hides):
    block, x = fx.symbolic_trace(linear_and_norm()), torch.ones(2, 4, 4)
    other = nn.Sequential(block) if hides else block
    gm = trace_top_level(Net(lambda s, x: (s.other(x), s.block(x[0])), block=block, other=other))
    assert_close(after(passes, fxir.from_fx(gm, (x,)))(x), gm(x))


def test_an_empty_input_need_not_fit_a_batch_norm():
    m, x = fxir.from_fx(fx.symbolic_trace(linear_and_norm())), torch.ones(0, 3, 4)
    fxir.specialize(m, inputs=[x])
    assert m.to_fx()(x).shape == x.shape


def test_a_copy_that_leaves_a_partition_stays():
    x = torch.arange(1.0, 7.0).view(2, 3).requires_grad_()
    gm = make_fx(lambda x: F.cosine_similarity(x, x.flip(1)))(x)
    m = fxir.split_supported(fxir.from_fx(gm), lambda node: "clamp" not in node.name)
    want = torch.autograd.grad(m.to_fx()(x).sum(), x)
    assert_close(torch.autograd.grad(after("simplify", m)(x).sum(), x), want)
