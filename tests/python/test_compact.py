"""`compact()` frees erased nodes. What Python holds either follows, or raises."""

import gc
import operator
import weakref

import pytest
import torch
from torch import fx

import fxir

X = torch.arange(4.0)


def model(x):
    return torch.relu(x).neg() + torch.relu(x).neg()


def churn(graph, times=300):
    x = next(iter(graph.nodes))
    for i in range(times):
        graph.erase_node(graph.call_function(operator.add, (x, i)))


@pytest.fixture
def m():
    module = fxir.from_fx(fx.symbolic_trace(model))
    churn(module.graph)
    return module


def test_handles_follow_their_nodes(m):
    x, relu, *_ = nodes = list(m.graph.nodes)
    erased = m.graph.call_function(torch.abs, (x,))
    erased.meta["note"] = 1
    m.graph.erase_node(erased)
    text, by_node = str(m.graph), {node: node.name for node in nodes}
    for _ in range(2):
        m.compact()
        assert str(m.graph) == text
        assert [by_node[node] for node in m.graph.nodes] == [node.name for node in nodes]
        assert (erased.name, erased.target, erased.meta["note"]) == ("abs_1", torch.abs, 1)
    with pytest.raises(fxir.Error, match="'abs_1': it was erased"):
        relu.update_arg(0, erased)
    with m.graph.inserting_after(x):
        m.compact()
        relu.update_arg(0, m.graph.call_function(torch.abs, (x,)))
    assert torch.equal(m.to_fx()(X), model(X))


def test_what_only_erased_nodes_held_is_freed(m):
    class Note:
        pass

    node = m.graph.call_function(torch.rand, (2,))
    node.meta["note"] = Note()
    note = weakref.ref(node.meta["note"])
    m.graph.erase_node(node)
    del node
    m.compact()
    gc.collect()
    assert note() is None


@pytest.mark.parametrize("name", ["cse", "dce", "simplify", "fold_constants", "shapes", "sort"])
def test_a_pass_does_the_same_among_many_erased_nodes(name):
    def busy(x):
        y = model(x) * 1 + torch.ones(4).cumsum(0)
        y.clone().view(2, 2).add_(1)
        return y

    program = torch.export.export(fx.symbolic_trace(busy), (X,))
    fresh, worn = (fxir.from_fx(program.module()) for _ in range(2))
    for module, times in ((fresh, 0), (worn, 1000)):
        x = next(iter(module.graph.nodes))
        for _ in range(times):
            module.graph.erase_node(module.graph.call_function(torch.erf, (x,)))
        for node in list(module.graph.nodes)[1:-1]:  # So that the live ones have high ids.
            with module.graph.inserting_after(node):
                node.replace_all_uses_with(module.graph.node_copy(node))
            module.graph.erase_node(node)
        module.run_passes(name)
    assert worn.to_text() == fresh.to_text()


def test_what_described_the_old_nodes_raises():
    m = fxir.from_fx(torch.export.export(fx.symbolic_trace(model), (X,)).module())
    node = m.graph.output_node().prev
    loop, analysis, plan = iter(m.graph.nodes), fxir.EffectAnalysis(m.graph), fxir.plan_memory(m)
    offset = plan.offset_of(node)
    m.compact()
    for use in (lambda: next(loop), lambda: analysis.escapes(node), lambda: plan.offset_of(node)):
        with pytest.raises(fxir.Error, match="compacted"):
            use()
    assert plan.offset_of(node.name) == offset


def test_it_is_refused_while_something_relies_on_the_nodes(m):
    with pytest.raises(fxir.Error, match="a pass or a callback is running"):
        m.graph.eliminate_dead_code(lambda _: m.compact())
    with fxir.edit(fx.symbolic_trace(model)) as lent, pytest.raises(fxir.Error, match="write back"):
        lent.compact()
    lent.compact()
    m.compact()


def test_args_that_were_read_earlier_keep_no_erased_node(m):
    (add,) = m.graph.find_nodes(op="call_function", target=operator.add)
    left, right = add.args
    add.args = (left, left)
    m.graph.erase_node(right)
    alive = weakref.ref(right)
    del right
    m.compact()
    assert alive() is None and add.args == (left, left)
