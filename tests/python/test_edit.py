"""`with fxir.edit(gm)` writes back what changed, all of it or none."""

import random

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


def mixer(x, y):
    for _ in range(8):
        x, y = torch.add(x, y, alpha=2), torch.cat([x, y]).neg()
    return x, y


def edit_at_random(graph, seed):
    """The same edits for a graph of fxir's as for one of FX's."""
    rng = random.Random(seed)
    for step in range(10):
        nodes = list(graph.nodes)
        place = rng.randrange(2, len(nodes) - 1)
        node, earlier, name = nodes[place], rng.choice(nodes[:place]), f"new_{step}"
        match rng.randrange(7):
            case 0:
                with graph.inserting_before(node):
                    new = graph.create_node("call_method", "mul", (earlier,), {"other": 2}, name)
                node.replace_input_with(node.all_input_nodes[0], new)
            case 1:
                node.replace_input_with(node.all_input_nodes[-1], earlier)
            case 2:
                node.replace_all_uses_with(earlier)
                graph.erase_node(node)
            case 3:
                node.op, node.target, node.kwargs = "call_function", torch.sub, {}
            case 4:
                node.name = name
            case 5:
                node.meta["step"], node.type = step, int
            case 6:
                min(node.users, default=nodes[-1]).prepend(node)


def all_that_fx_keeps(graph):
    def names(nodes):
        return [node.name for node in nodes]

    return len(graph.nodes), [
        (
            *(node.format_node(), node.meta, type(node.kwargs)),
            *(sorted(names(node.users)), names(node.all_input_nodes)),
            names(graph.find_nodes(op=node.op, target=node.target)),
        )
        for node in graph.nodes
    ]


def test_the_graph_ends_up_as_if_fx_had_made_the_edits():
    for seed in range(40):
        ours, theirs = fx.symbolic_trace(mixer), fx.symbolic_trace(mixer)
        with fxir.edit(ours) as module:
            edit_at_random(module.graph, seed)
        edit_at_random(theirs.graph, seed)
        assert all_that_fx_keeps(ours.graph) == all_that_fx_keeps(theirs.graph), seed
        assert all_that_fx_keeps(module.to_fx().graph) == all_that_fx_keeps(theirs.graph), seed
        names = {node.name for node in ours.graph.nodes}
        assert not names & {ours.graph.placeholder(name).name for name in names}, seed
