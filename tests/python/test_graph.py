"""fxir.Graph and fxir.Node behave as torch.fx's, without its traps."""

import copy
import gc
import operator
import random
import sys
import weakref

import pytest
import torch
from torch import fx, nn

import fxir

TARGETS = [torch.add, operator.getitem, torch.ops.aten.mul.Tensor, nn.functional.gelu, getattr]
NAMES = [None, None, "add", "add_7", "gelu_2", "input", "3d", "a.b", "MixedCase", "add_01"]
CONSTANTS = [1, 1.0, True, None, -0.0, 2**70, 1j, "s", b"b", ..., torch.half, [2], {"k": (3,)}]


def edit_at_random(graph, rng):
    """One edit that leaves a valid graph valid."""
    *nodes, output = graph.nodes
    at = rng.randrange(1, len(nodes)) if len(nodes) > 1 else None
    node, earlier = (nodes[at], nodes[:at]) if at else (output, nodes)

    def arg():
        pick = rng.choice
        return pick([pick(earlier), pick(CONSTANTS), (pick(earlier), 1), slice(pick(earlier))])

    def create():
        kwargs = {"alpha": arg()} if rng.random() < 0.3 else {}
        target, name = rng.choice(TARGETS), rng.choice(NAMES)
        graph.create_node("call_function", target, (arg(), arg()), kwargs, name)

    match rng.randrange(10) if at else 0:
        case 0 | 1:
            with graph.inserting_before(node):
                create()
        case 2:
            with graph.inserting_after(node):
                create(), create()
        case 3:
            node.update_arg(-1, arg())
        case 4:
            node.kwargs = {**node.kwargs, rng.choice(["alpha", "beta"]): arg()}
        case 5:
            node.replace_all_uses_with(rng.choice(earlier))
        case 6:
            node.replace_input_with(rng.choice(earlier), rng.choice(earlier))
        case 7:
            node.target = rng.choice(TARGETS)
        case 8 if not node.users:
            output.prepend(node)
        case 9 if not node.users:
            graph.erase_node(node)


@pytest.mark.skipif(torch.__version__ < "2.14", reason="older versions number names otherwise")
@pytest.mark.parametrize("seed", range(6))
def test_random_edits_match_fx(seed):
    def history(graph):
        rng = random.Random(seed)
        graph.output(graph.placeholder("x"))
        for _ in range(120):
            edit_at_random(graph, rng)
            graph.lint()
            users = [sorted(user.name for user in node.users) for node in graph.nodes]
            yield str(graph), users, [str(node.all_input_nodes) for node in graph.nodes]

    for ours, theirs in zip(history(fxir.Graph()), history(fx.Graph()), strict=True):
        assert ours == theirs


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_are_written_back(seed):
    graph, rng = fx.Graph(), random.Random(seed)
    graph.output(graph.placeholder("x"))
    gm = fx.GraphModule(nn.Module(), graph)
    for _ in range(5):
        with fxir.edit(gm) as module:
            for _ in range(25):
                edit_at_random(module.graph, rng)
        gm.graph.lint()
        assert str(gm.graph) == str(module.graph)
        assert len(gm.graph.nodes) == len(module.graph.nodes)


@pytest.fixture
def module():
    return fxir.from_fx(fx.symbolic_trace(lambda x: (x + 1).neg()))


def test_importing_and_editing_need_no_torch(run):
    program = (
        "import fxir, operator, sys\n"
        "g = fxir.Graph(); g.output(g.call_function(operator.neg, ([g.placeholder('x')],)))\n"
        "print([n.args for n in g.nodes], 'torch' in sys.modules)"
    )
    assert run(sys.executable, "-c", program).stdout == "[(), ([x],), (neg,)] False\n"


def test_one_node_is_one_object_and_keeps_its_graph_alive():
    module = fxir.from_fx(fx.symbolic_trace(lambda x: x + 1))
    x, add, _ = module.graph.nodes
    assert add.args[0] is x and add.target is operator.add
    assert add.graph is module.graph and module.graph.owning_module is module
    del module, add
    gc.collect()
    assert [user.name for user in x.users] == ["add"]


def test_replacing_uses_skips_the_replacement(module):
    _, add, neg, _ = module.graph.nodes
    with module.graph.inserting_after(add):
        relu = module.graph.call_function(torch.relu, (add,))
    assert add.replace_all_uses_with(relu) == [neg]
    assert module.to_fx()(torch.tensor([-3.0, 1])).tolist() == [0, -2]


def test_a_callback_may_raise_or_edit(module):
    x, add, neg, output = module.graph.nodes
    with pytest.raises(ZeroDivisionError):
        add.replace_all_uses_with(x, lambda user: 1 / 0)
    assert neg.args == (add,)

    def erase(user):
        output.args = (x,)
        module.graph.erase_node(user)
        return True

    add.replace_all_uses_with(x, erase)
    module.graph.lint()
    assert [node.name for node in module.graph.nodes] == ["x", "add", "output"]


def test_an_error_has_a_code_and_a_node(module):
    add = list(module.graph.nodes)[1]
    with pytest.raises(RuntimeError, match="'neg' still uses it") as caught:
        module.graph.erase_node(add)
    assert (caught.type, caught.value.code, caught.value.node) == (
        fxir.Error,
        "invalid_argument",
        "add",
    )


def test_an_insertion_point_without_with_stays(module):
    module.graph.inserting_after(None), module.graph.inserting_before(None)
    assert module.graph.placeholder("first").prev is None


def test_arguments_are_read_only_and_may_not_contain_themselves(module):
    node = module.graph.call_function(torch.cat, ([1],), {"dim": 0})
    with pytest.raises(TypeError):
        node.args[0].append(2)
    with pytest.raises(TypeError):
        node.kwargs["dim"] = 1
    ring = []
    ring.append(ring)
    with pytest.raises(fxir.Error, match="contains itself"):
        node.args = (ring,)


def test_meta_is_a_live_mapping(module):
    node = list(module.graph.nodes)[1]
    value = torch.empty(2, 3)
    node.meta.update(val=value, seen=[])
    node.meta["seen"].append(1)
    node.stack_trace, node.tag = "here", "blue"
    assert copy.copy(node.meta) == {"val": value, "stack_trace": "here", "seen": [1]}
    del node.meta["stack_trace"]
    back = list(module.to_fx().graph.nodes)[1]
    assert (back.meta, back.tag) == ({"val": value, "seen": [1]}, "blue")
    assert "float32[2, 3]" in module.to_text()


def test_meta_is_merged_as_a_dict_is(module):
    for owner in (module, module.graph.output_node()):
        owner.meta = {"a": 1}
        owner.meta |= {"b": 2}
        held = owner.meta
        held |= [("c", 3)]
        assert {"a": 0, "z": 0} | owner.meta | {"b": 0} == {"a": 1, "b": 0, "c": 3, "z": 0}


def test_a_dict_may_be_filled_after_it_was_assigned_to_meta(module):
    node, output = list(module.graph.nodes)[1], module.graph.output_node()
    node.meta = entries = {"gone": 0, "both": 0}
    entries["both"] = 1
    node.meta["both"] += 1
    entries["copied"] = 3
    assert module.graph.node_copy(node).meta["copied"] == 3
    del entries["gone"]
    entries["last"] = 4
    del entries
    assert list(module.to_fx().graph.nodes)[1].meta == {"both": 2, "copied": 3, "last": 4}

    reused = {}
    for index, each in enumerate((node, output)):
        reused["index"] = index
        each.meta = reused
    assert (node.meta, output.meta) == ({"index": 0}, {"index": 1})
    output.meta = {}
    reused["late"] = 1
    assert output.meta == {}


def test_meta_keys_need_not_be_text(module):
    module.graph.output_node().meta.update({int: 1, 2: 2, "three": 3})
    del module.graph.output_node().meta[2]
    again = fxir.from_fx(module.to_fx())
    assert again.graph.output_node().meta == {int: 1, "three": 3}


def test_an_fx_pass_that_builds_a_new_graph_runs():
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 2))
    old = fxir.from_fx(fx.symbolic_trace(model))
    layers, graph, copies = dict(old.named_modules()), fxir.Graph(), {}
    for node in old.graph.nodes:
        if node.op == "call_module" and isinstance(layers[node.target], nn.ReLU):
            copies[node] = graph.call_function(torch.tanh, fxir.map_arg(node.args, copies.get))
        else:
            copies[node] = graph.node_copy(node, copies.get)
    new = fxir.GraphModule(old, graph)
    assert new.graph is graph
    x = torch.randn(3)
    torch.testing.assert_close(new.to_fx()(x), model[2](model[0](x).tanh()))


def test_graph_copy_returns_the_result(module):
    graph = fxir.Graph()
    x = next(iter(module.graph.nodes))
    graph.output(graph.graph_copy(module.graph, {x: graph.placeholder("y", int, 3)}))
    assert [node.name for node in graph.nodes] == ["y", "add", "neg", "output"]
    assert graph.find_nodes(op="call_function", target=operator.add)[0].args[0].type is int


def test_round_trips_hold_nothing_back():
    model = nn.Sequential(nn.Linear(2, 2))
    weight = weakref.ref(model[0].weight)
    module = fxir.from_fx(fx.symbolic_trace(model))
    assert [node.target for node in module.graph.nodes] and module.get_parameter(
        "0.weight"
    ) is weight()
    module.to_fx(), fxir.from_bytes(module.to_bytes())
    del model, module
    gc.collect(), gc.collect()
    assert weight() is None


@pytest.mark.parametrize(
    ("marked", "called"),
    [
        (torch.ops.aten.sin.default, torch.ops.aten.sin.default),
        (torch.ops.aten.sin, torch.ops.aten.sin.default),
        (torch.ops.aten.sin.default, torch.ops.aten.sin),
        (torch.sin, torch.sin),
        (torch.nn.functional.gelu, torch.nn.functional.gelu),
    ],
)
def test_what_fx_was_told_is_impure_is_noted(marked, called):
    def text():
        m = fxir.GraphModule()
        m.graph.output(m.graph.call_function(called, (m.graph.placeholder("x"),)))
        return fxir.from_bytes(m.to_bytes()).to_text()

    assert "# checks" not in text()
    torch.fx.node.has_side_effect(marked)
    try:
        assert "# checks" in text()
    finally:
        torch.fx.node._side_effectful_functions.discard(marked)


def test_meta_is_read_as_a_dict_is():
    node, value = fxir.Graph().placeholder("x"), object()
    entries = {"val": value, "stack_trace": "here", "note": None, 7: "seven"}
    node.meta.update(entries)
    for key in *entries, "example_value", "nn_module_stack", 8:
        assert (key in node.meta) == (key in entries)
        assert node.meta.get(key) == entries.get(key)
        assert node.meta.get(key, 1) == node.meta.get(key, default=1) == entries.get(key, 1)
    for key in "example_value", 8:
        with pytest.raises(KeyError):
            node.meta[key]
    for refused in lambda: node.meta.get(), lambda: node.meta.get([]), type(node.meta):
        with pytest.raises(TypeError):
            refused()
