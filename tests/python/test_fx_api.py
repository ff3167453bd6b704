"""Node, Graph and GraphModule have the attributes of FX's, or the docs say why not."""

import copy
import operator
import re

import pytest
import torch
from torch import fx, nn
from torch.testing import assert_close

import fxir

X = torch.tensor([[-1.0, 2.0]])

# All are GraphModule's, which has them from nn.Module.
LACKING = {
    *("T_destination", "call_super_init", "dump_patches", "extra_repr"),
    *("compile", "share_memory", "to_empty", "type", "get_extra_state", "set_extra_state"),
    *("register_backward_hook", "register_full_backward_hook", "register_full_backward_pre_hook"),
    *("ipu", "mtia", "xpu"),
}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)
        self.register_buffer("n", torch.ones(1))

    def forward(self, x, n=2):
        return torch.add(self.linear(x), self.n).relu() * n


@pytest.fixture
def gm():
    torch.manual_seed(0)
    return fx.symbolic_trace(Model())


@pytest.fixture
def m(gm):
    return fxir.from_fx(copy.deepcopy(gm))


def named(module, name):
    return next(node for node in module.graph.nodes if node.name == name)


@pytest.mark.skipif(torch.__version__ < "2.14", reason="older versions have fewer")
def test_the_public_attributes_that_fxir_lacks_are_listed(gm, m, source_dir):
    def lacking(theirs, ours):
        return {name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)}

    assert lacking(named(gm, "add"), named(m, "add")) == lacking(gm.graph, m.graph) == set()
    assert lacking(gm, m) - {"smart_apply"} == LACKING  # transformers adds that to nn.Module.
    section = (source_dir / "docs" / "from-fx.md").read_text().partition("## What fxir lacks")[2]
    rows = re.findall(r"^\|(.*?)\|.+\|$", section.partition("\n## ")[0], re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == LACKING


def use_a_constant(module):
    return [user.name for user in named(module, "n").replace_all_uses_with(3)]


def change_op(module):
    node = named(module, "relu")
    node.op, node.target = "call_function", torch.tanh


def normalize(module):
    return str(named(module, "add").normalized_arguments(module, (torch.Tensor, torch.Tensor)))


def set_attributes(module):
    node = named(module, "add")
    node.visited = module.graph.visited = module.visited = [1]
    del node.visited
    return hasattr(node, "visited"), module.graph.visited, module.visited


def read_an_assigned_attribute(module):
    module.factor = 5.0
    with module.graph.inserting_before(named(module, "mul")):
        named(module, "mul").update_arg(1, module.graph.get_attr("factor"))


def replace_the_graph(module):
    graph = type(module.graph)()
    result = graph.graph_copy(module.graph, {})
    module.graph = graph
    graph.output(graph.call_function(operator.neg, (result,)))
    return module.graph is graph, graph.owning_module is module


def take_a_copied_graph(module):
    module.graph = copy.deepcopy(module.graph)
    named(module, "relu").target = "sin"


def hear_of_edits(module):
    heard = []
    module._register_create_node_hook(lambda node: heard.append(f"+{node}"))
    module._register_erase_node_hook(lambda node: heard.append(f"-{node}"))
    relu = named(module, "relu")
    with module.graph.inserting_after(relu):
        tanh = module.graph.call_method("tanh", relu.args)
    with module._set_replace_hook(lambda old, new, user: heard.append(f"{user}: {old} {new}")):
        relu.replace_all_uses_with(tanh)
    module.graph.erase_node(relu)
    heard.append(module.graph._graph_namespace.create_name("tanh", None))
    return heard[:]


def transform_the_code(module):
    module.graph.on_generate_code(lambda _: lambda body: ["x = x + 1\n", *body])


def write_source(module):
    return module.graph.python_code("self").src, module.print_readable(print_output=False)


def format_nodes(module):
    names = ["self"]
    return [node.format_node(names) for node in module.graph.nodes], names


def interpret(module):
    return fx.Interpreter(module).run(X).tolist()


def list_members(module):
    return (
        [
            [name for name, _ in members()]
            for members in (module.named_modules, module.named_parameters, module.named_buffers)
        ],
        list(module.eval().state_dict()),
        module.linear.training,
    )


@pytest.mark.parametrize(
    "edit",
    [
        *(use_a_constant, change_op, normalize, set_attributes, read_an_assigned_attribute),
        *(replace_the_graph, take_a_copied_graph, hear_of_edits, transform_the_code),
        *(write_source, format_nodes, interpret, list_members),
    ],
)
@pytest.mark.parametrize("in_place", [False, True])
def test_as_in_fx(edit, in_place, gm, m):
    gm, ours = copy.deepcopy(gm), copy.deepcopy(gm)
    want = edit(gm)
    gm.recompile()
    if in_place:
        with fxir.edit(ours) as m:
            got = edit(m)
    else:
        got, ours = edit(m), m.to_fx()
    assert got == want
    assert str(ours.graph) == str(gm.graph)
    assert_close(ours(X), gm(X))


def test_source_can_be_printed_while_the_graph_is_out_of_order(gm, m):
    for module in (gm, m):
        named(module, "add").prepend(named(module, "relu"))
    assert m.graph.python_code("self").src == gm.graph.python_code("self").src


def test_a_module_can_be_a_layer_of_torchs(gm, m):
    assert_close(nn.Sequential(m, nn.Tanh())(X), gm(X).tanh())
    assert_close(fx.Transformer(m).transform()(X), gm(X))
    assert_close(fxir.capture(m, (X,), front_end="export").to_fx()(X), gm(X))
    graph = fxir.Graph()
    graph.output(graph.call_module("0", (graph.placeholder("x"),)))
    outer = fxir.GraphModule(nn.Sequential(m), graph, "Outer")
    named(outer.get_submodule("0"), "relu").target = "sin"
    assert outer.__class__.__name__ == "Outer" and "sin" in outer.to_fx().get_submodule("0").code


def test_a_code_generator_can_be_set_and_changed(m):
    m.graph.set_codegen(fx.graph._BoxedCodeGen())
    boxed = [X, 2]
    assert m.to_fx()(boxed).shape == (1, 2) and boxed == []
    exported = fxir.from_fx(torch.export.export(Model(), (X,)))
    codegen = exported.graph._codegen
    spec = torch.utils._pytree.tree_structure({"result": 0})
    codegen.pytree_info = codegen.pytree_info._replace(out_spec=spec)
    assert list(
        fxir.from_bytes(exported.to_bytes()).graph._codegen.pytree_info.out_spec.context
    ) == ["result"]


def test_a_graph_of_another_module_is_taken_and_that_one_keeps_a_copy(m):
    other = copy.copy(m)
    graph, text = other.graph, str(other.graph)
    m.graph = graph
    named(m, "relu").target = "sin"
    assert m.graph is graph and "sin" in m.code and str(other.graph) == text


def test_notes_are_saved_and_written_back(gm):
    gm.meta["gone"] = gm.gone = 1
    with fxir.edit(gm) as m:
        m.meta["seen"] = ["a"]
        vars(m)["note"], m.graph.note = "module", "graph"
        del m.meta["gone"], m.gone
    for module in (gm, m.to_fx(), fxir.from_bytes(m.to_bytes())):
        assert (dict(module.meta), module.note, module.graph.note) == (
            {"seen": ["a"]},
            "module",
            "graph",
        )
        assert not hasattr(module, "gone")


def test_a_module_runs_its_nested_graphs():
    class Branching(nn.Module):
        def forward(self, x):
            return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    m = fxir.from_fx(torch.export.export(Branching(), (X,)))
    assert_close(m(X), X.sin())
    assert_close(fx.Interpreter(m).run(-X), X.cos())


@pytest.mark.parametrize(
    "edit",
    [
        lambda m: setattr(m, "forward", len),
        lambda m: setattr(m, "code", "pass"),
        lambda m: setattr(m, "lint", nn.ReLU()),
        lambda m: setattr(m.graph, "owning_module", fxir.GraphModule()),
        lambda m: setattr(m.graph, "_root", None),
        lambda m: setattr(named(m, "add"), "users", {}),
        lambda m: setattr(named(m, "add"), "graph", fxir.Graph()),
        lambda m: named(m, "add")._input_nodes.clear(),
        lambda m: named(m, "add").kwargs.update(alpha=2),
    ],
)
def test_an_edit_that_cannot_last_is_refused(edit, m):
    with pytest.raises((fxir.Error, AttributeError, TypeError)):
        edit(m)
