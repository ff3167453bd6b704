"""`with fxir.edit(gm)` writes back what changed, all of it or none."""

import pytest
import torch
from torch import fx, nn
from trips import Net

import fxir


@pytest.fixture
def model():
    return nn.Sequential(nn.Linear(3, 3), nn.Sequential(nn.ReLU(), nn.Linear(3, 3)))


def test_untouched_nodes_and_layers_keep_their_identity(model):
    gm = fx.symbolic_trace(model)
    before = list(gm.graph.nodes)
    metas = [node.meta for node in before]
    with fxir.edit(gm) as module:
        relu = module.graph.find_nodes(op="call_module", target="1.0")[0]
        with module.graph.inserting_after(relu):
            relu.replace_all_uses_with(module.graph.call_function(torch.tanh, relu.args))
        module.graph.erase_node(relu)
        module.delete_submodule("1.0")

    after = list(gm.graph.nodes)
    assert [new is old for new, old in zip(after, before, strict=True)] == [1, 1, 0, 1, 1]
    assert after[3].meta is metas[3]
    assert gm.get_submodule("1.1") is model[1][1] and not hasattr(gm.get_submodule("1"), "0")
    x = torch.randn(3)
    torch.testing.assert_close(gm(x), model[1][1](model[0](x).tanh()))


def test_a_changed_layer_is_replaced_so_the_model_is_spared(model):
    gm, bias = fx.symbolic_trace(model), model[0].bias
    with fxir.edit(gm) as module:
        module.register_parameter("0.bias", nn.Parameter(torch.zeros(3)))
    assert model[0].bias is bias
    assert gm.get_parameter("0.weight") is model[0].weight
    assert not gm.get_parameter("0.bias").any()


def test_nothing_is_written_after_a_failure(model):
    gm = fx.symbolic_trace(model)
    before = str(gm.graph), gm.code

    with pytest.raises(KeyError), fxir.edit(gm) as module:
        module.graph.placeholder("y")
        raise KeyError
    with pytest.raises(fxir.Error, match="not a submodule"), fxir.edit(gm) as module:
        module.graph.call_module("absent")
    with pytest.raises(fxir.Error, match="import it first"), fxir.edit(gm) as module:
        module.graph.output_node().args = (module.graph.placeholder("y"),)
        module.graph.call_function("no_such_package.f")
    assert (str(gm.graph), gm.code) == before


def test_a_nested_graph_of_an_export_is_edited_in_place():
    net = Net(lambda s, x: torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,)))
    gm = torch.export.export(net, (torch.ones(2),)).module()
    with fxir.edit(gm) as module:
        branch = module.get_submodule("true_graph_0").graph
        (sin,) = branch.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
        sin.target = torch.ops.aten.neg.default
    assert gm(torch.ones(2)).tolist() == [-1, -1]
    with pytest.raises(AssertionError, match="Guard failed"):
        gm(torch.ones(3))


def test_two_calls_of_an_unflattened_module_keep_their_own_tables():
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.block = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))

        def forward(self, x):
            return self.block(x) + self.block(x * 2)

    model, x = Twice(), torch.randn(3, 3)
    unflattened = torch.export.unflatten(torch.export.export(model, (x,)))
    with fxir.edit(unflattened) as module:
        module.run_passes("prune")
    torch.testing.assert_close(unflattened(x), model(x))
