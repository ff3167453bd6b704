"""To and from torch's ExportedProgram, with no tracing."""

import copy
import operator

import pytest
import torch
from torch import fx, nn
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx
from trips import Net, reloaded, through_torch

import fxir

aten = torch.ops.aten


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(3, 3), nn.Tanh())
        self.register_buffer("steps", torch.zeros(()), persistent=False)
        self.offset = torch.ones(3)

    def forward(self, input, *, extra, mode):
        self.steps.add_(1)
        y = input * 2 if input.shape[0] % 4 == 0 else input
        return {"y": self.block(y[1:] + extra["it"]) + self.offset * self.steps, "n": len(mode)}


def call(module, rows=8, rest=None, width=3, mode="a"):
    """The result, or None if the inputs are refused. The module's state is left as it was."""
    x, extra = torch.ones(rows, width), {"it": torch.ones(rest or rows - 1, width)}
    try:
        return str(module(x, extra=extra, mode=mode))
    except AssertionError:
        return None
    finally:
        module.steps.zero_()


TRIALS = [{}, {"rows": 4}, {"rows": 6}, {"rows": 16}, {"rest": 3}, {"width": 4}, {"mode": "b"}]


def outcomes(program):
    module = program.module()
    return [call(module, **trial) for trial in TRIALS]


@pytest.fixture(scope="module")
def exported():
    quarter = Dim("quarter", min=1, max=3)
    return export(
        Counting(),
        (torch.ones(8, 3),),
        {"extra": {"it": torch.ones(7, 3)}, "mode": "a"},
        dynamic_shapes={
            "input": {0: 4 * quarter},
            "extra": {"it": {0: 4 * quarter - 1}},
            "mode": None,
        },
        preserve_module_call_signature=("block",),
    )


@pytest.fixture(scope="module")
def functional(exported):
    return exported.run_decompositions({})


def summary(program):
    calls = [str(entry) for entry in program.module_call_graph]
    parts = program.graph, program.graph_signature, program.range_constraints, program.dialect
    return [*map(str, parts), calls, [*program.state_dict], sorted(program.constants)]


def kinds_of_results(program):
    return [spec.kind.name for spec in program.graph_signature.output_specs]


@pytest.mark.parametrize("name", ["exported", "functional"])
def test_a_program_reads_as_its_module(name, request):
    program = request.getfixturevalue(name)
    module, reference = fxir.from_fx(program), program.module()
    assert str(module.graph) == str(fxir.from_fx(reference).graph)
    gm = module.to_fx()
    for trial in TRIALS[2:]:
        assert refusal(gm, trial) == refusal(reference, trial)


def refusal(module, trial):
    rows, width = trial.get("rows", 8), trial.get("width", 3)
    extra = {"it": torch.ones(trial.get("rest", rows - 1), width)}
    with pytest.raises(AssertionError, match="Guard failed") as raised:
        module(torch.ones(rows, width), extra=extra, mode=trial.get("mode", "a"))
    return str(raised.value)


@pytest.mark.parametrize("name", ["exported", "functional"])
def test_a_program_survives_a_file_and_torch(name, request, tmp_path):
    program = request.getfixturevalue(name)
    loaded = reloaded(fxir.from_fx(program), tmp_path)
    for module in (loaded, fxir.from_fx(loaded.to_fx())):
        back = module.to_exported_program()
        assert summary(back) == summary(program)
        assert outcomes(back) == outcomes(program)
    assert sum(outcome is not None for outcome in outcomes(program)) == 2


def test_a_rebuilt_program_saves_decomposes_and_unflattens(exported, tmp_path):
    back = reloaded(fxir.from_fx(exported), tmp_path).to_exported_program()
    assert outcomes(through_torch(back)) == outcomes(exported)
    for module in (back.run_decompositions({}).module(), torch.export.unflatten(back)):
        assert call(module) == outcomes(exported)[0]


def test_recorded_examples_do_not_narrow_a_program(exported):
    module = fxir.from_fx(exported)
    fxir.record_shapes(module, dims={"quarter": 1})
    assert outcomes(module.to_exported_program()) == outcomes(exported)

    module = fxir.from_fx(exported)
    fxir.specialize(module, dims={"quarter": 1})
    fixed = module.to_exported_program()
    assert outcomes(fixed) == [None, outcomes(exported)[1], *[None] * 5]
    assert (fixed.range_constraints, fixed.example_inputs[0][0].shape) == ({}, (4, 3))


def test_an_added_input_and_result_reach_the_program():
    net = Net(lambda s, x: x.relu())
    program = export(net, (torch.ones(4),), dynamic_shapes=({0: Dim("n", max=9)},))
    with fxir.edit(program) as module:
        x, _guards, relu, _output = module.graph.nodes
        extra = module.add_input("extra", x.meta["val"])
        module.add_output(module.graph.call_function(aten.add.Tensor, (relu, extra)))
    runnable, x = through_torch(program).module(), torch.randn(5)
    torch.testing.assert_close(runnable(x, x), (net(x), net(x) + x))
    for sizes in ((10, 10), (5, 1)):
        with pytest.raises(AssertionError, match="Guard failed"):
            runnable(*map(torch.ones, sizes))


def test_torch_can_go_on_with_a_new_size_that_depends_on_data():
    x = torch.tensor([1.0, 0.0, 2.0])
    program = export(Net(lambda s, x: x + 1), (x,))
    with fxir.edit(program) as module:
        inputs = tuple(module.graph.find_nodes(op="placeholder"))
        module.add_output(module.graph.call_function(aten.nonzero.default, inputs))
    assert program.run_decompositions({}).module()(x)[1].tolist() == [[0], [2]]


def test_a_traced_graph_is_checked_against_its_recorded_inputs():
    def f(x, scale=2):
        return {"parts": aten.split.Tensor(aten.mul.Tensor(x, scale), 1, 1), "none": None}

    module = fxir.from_fx(fx.symbolic_trace(f))
    with pytest.raises(fxir.Error, match=r"'x' has no known shape.*record_shapes"):
        module.to_exported_program()
    fxir.record_shapes(module, inputs=[("users", 2)])
    program = through_torch(module.to_exported_program())
    x = torch.randn(5, 2)
    torch.testing.assert_close(program.module()(x), f(x))
    torch.testing.assert_close(torch.export.unflatten(program)(x), f(x))
    with pytest.raises(AssertionError, match="Guard failed"):
        program.module()(torch.ones(5, 3))


@pytest.mark.parametrize("mode", ["real", "symbolic"])
def test_the_contract_of_make_fx_becomes_guards(mode):
    gm = make_fx(lambda x: x.contiguous().view(-1) * 2, tracing_mode=mode)(torch.ones(2, 3))
    module = fxir.from_fx(gm).to_exported_program().run_decompositions({}).module()
    assert module(torch.ones(2, 3)).tolist() == [2] * 6
    module = fxir.from_fx(gm).to_exported_program().module()
    for refused in (torch.ones(3, 2).T, torch.ones(1, 3)):
        with pytest.raises(AssertionError, match="Guard failed"):
            module(refused)


def with_state(body):
    root = nn.Module()
    root.register_buffer("state", torch.ones(3))
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    x, state = (
        fx.Proxy(node, tracer) for node in (graph.placeholder("x"), graph.get_attr("state"))
    )
    graph.output(tracer.create_arg(body(x, state)))
    return fx.GraphModule(root, graph)


def returns_the_source(x, state):
    new = aten.add.Tensor(state, x)
    aten.copy_.default(state, new)
    return new


def broadcasts_and_reads_again(x, state):
    aten.copy_.default(state, aten.sum.default(x))
    return aten.mul.Tensor(state, x)


def swaps(x, state):
    old = aten.clone.default(state)
    aten.copy_.default(state, x)
    aten.copy_.default(x, old)
    return aten.neg.default(x)


def reads_an_earlier_view(x, state):
    view = aten.view.default(state, [3, 1])
    aten.copy_.default(state, x)
    return aten.neg.default(view)


@pytest.mark.parametrize(
    ("body", "mutations"),
    [
        (returns_the_source, ["BUFFER_MUTATION"]),
        (broadcasts_and_reads_again, ["BUFFER_MUTATION"]),
        (swaps, ["BUFFER_MUTATION", "USER_INPUT_MUTATION"]),
        (reads_an_earlier_view, []),
    ],
)
def test_copies_become_mutation_results_where_nothing_can_tell(body, mutations):
    def two_calls(module):
        inputs = torch.arange(3.0), torch.full((3,), 5.0)
        return [module(x) for x in inputs], inputs, module.state

    program = fxir.from_fx(with_state(body), (torch.ones(3),)).to_exported_program()
    assert kinds_of_results(program) == [*mutations, "USER_OUTPUT"]
    assert program.dialect == ("ATEN" if mutations else "TRAINING")
    torch.testing.assert_close(two_calls(program.module()), two_calls(with_state(body)))


def test_effects_get_their_token_back(capfd):
    net = Net(lambda s, x: (aten._print("hello"), x + 1)[1])
    program = export(net, (torch.ones(2),)).run_decompositions({})
    module, kinds = fxir.from_fx(program), kinds_of_results(program)
    assert str(module.graph) == str(fxir.from_fx(program.module()).graph)
    back = through_torch(module.to_exported_program())
    assert kinds_of_results(back) == kinds == ["TOKEN", "USER_OUTPUT"]
    capfd.readouterr()
    assert back.module()(torch.ones(2)).tolist() == [2, 2]
    assert capfd.readouterr().out == "hello\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda s, x: s.layer(x), r"'layer' calls the layer 'layer'; the pass 'decompose'"),
        (lambda s, x: x.relu(), r"'relu' calls the method 'relu'; the pass 'decompose'"),
        (lambda s, x: torch.neg(x), r"'neg' calls torch.neg, .*the pass 'decompose'"),
        (lambda s, x: x + x, r"'add' applies operator.add to a tensor; the pass 'decompose'"),
    ],
)
def test_what_is_no_program_is_named(body, message):
    module = fxir.from_fx(fx.symbolic_trace(Net(body, layer=nn.ReLU())), (torch.ones(2),))
    with pytest.raises(fxir.Error, match=message) as raised:
        module.to_exported_program()
    assert raised.value.node == message.split("'")[1]


def test_a_size_that_export_specialized_stays_guarded():
    model = Net(lambda s, x: x + 1 if x.shape[0] == 3 else x)
    program = export(model, (torch.ones(3),), dynamic_shapes=({0: Dim.AUTO},))
    rebuilt = [fxir.from_fx(each).to_exported_program() for each in (program, program.module())]
    with fxir.edit(program):
        pass
    for each in (program, *rebuilt):
        assert each.module()(torch.ones(3)).tolist() == [2, 2, 2]
        with pytest.raises(AssertionError, match=r"Guard failed: x.size\(\)\[0\] == 3"):
            each.module()(torch.ones(4))


def test_guards_outlast_torchs_decomposition():
    model = Net(lambda s, x: x + 1 if x.shape[0] % 2 == 0 else x)
    program = export(model, (torch.ones(4),), dynamic_shapes=({0: Dim.AUTO},))
    decomposed = fxir.from_fx(program).to_exported_program().run_decompositions({})
    for each in (through_torch(decomposed), fxir.from_fx(decomposed).to_exported_program()):
        assert each.module()(torch.ones(2)).tolist() == [2, 2]
        with pytest.raises(AssertionError, match="Guard failed"):
            each.module()(torch.ones(5))


def test_a_written_input_is_told_from_a_weight_of_its_name():
    program = export(Net(lambda s, x: x.mul_(2) + 1), (torch.ones(2),)).run_decompositions({})
    with fxir.edit(program) as m:
        m.register_buffer("x", torch.zeros(2))
    module, x = program.module(), torch.ones(2)
    assert (module(x).tolist(), x.tolist(), module.x.tolist()) == ([3, 3], [2, 2], [0, 0])


def test_a_tensor_among_the_arguments_becomes_a_constant():
    m = fxir.from_fx(export(Net(lambda s, x: torch.cat([x, x])), (torch.ones(1),)))
    (cat,) = m.graph.find_nodes(op="call_function", target=aten.cat.default)
    cat.args = ([cat.args[0][0], torch.tensor([2.0, 3.0])],)
    assert through_torch(m.to_exported_program()).module()(torch.ones(1)).tolist() == [1, 2, 3]


def test_a_promised_offset_becomes_a_guard():
    module = fxir.parse("""
        %x : float32[2][1] = placeholder[target=x] {contract=float32[2][1]{offset=0}}
        %neg = call_function[target=torch.ops.aten.neg.default](args = (%x,))
        return neg
    """)
    run = module.to_exported_program().module()
    assert run(torch.ones(2)).tolist() == [-1, -1]
    with pytest.raises(AssertionError, match="storage_offset"):
        run(torch.ones(3)[1:])


def test_text_that_torch_would_run_is_refused():
    module = fxir.from_fx(
        fx.symbolic_trace(lambda x, s: aten.neg.default(x)), (torch.ones(2), '")#')
    )
    with pytest.raises(fxir.Error, match=r"constant input .* holds a quote"):
        module.to_exported_program()


def test_a_program_is_edited_in_place():
    program = export(Net(lambda s, x: s.fc(x).sigmoid(), fc=nn.Linear(2, 2)), (torch.ones(2),))
    gm, x, heard = program.graph_module, torch.randn(2), []
    before, expected = list(gm.graph.nodes), program.module()(x).logit() * 3
    gm._register_create_node_hook(lambda node: heard.append(("create", node.name)))
    gm._register_replace_node_hook(lambda old, new, user: heard.append((old.name, new, user.name)))
    gm._register_erase_node_hook(lambda node: heard.append(("erase", node.name)))

    with pytest.raises(fxir.Error, match="calls the method"), fxir.edit(program) as module:
        module.graph.call_method("relu", tuple(module.graph.find_nodes(op="placeholder")))
    with pytest.raises(fxir.Error, match="torch's verifier"), fxir.edit(program) as module:
        module.add_submodule("act", nn.ReLU())
        module.graph.get_attr("act")
    with fxir.edit(program):
        pass
    assert (list(gm.graph.nodes), heard, list(gm.children())) == (before, [], [])

    with fxir.edit(program) as module:
        module.register_parameter("fc.gain", nn.Parameter(torch.tensor(3.0)))
        (sigmoid,) = module.graph.find_nodes(op="call_function", target=aten.sigmoid.default)
        with module.graph.inserting_before(sigmoid):
            gain = module.graph.get_attr("fc.gain")
            scaled = module.graph.call_function(aten.mul.Tensor, (sigmoid.args[0], gain))
        sigmoid.replace_all_uses_with(scaled)
        module.graph.erase_node(sigmoid)
    assert heard == [
        ("create", "p_fc_gain"),
        ("create", "mul_tensor"),
        ("sigmoid", "mul_tensor", "output"),
        ("erase", "sigmoid"),
    ]
    assert program.graph_module is gm and len(set(before) & set(gm.graph.nodes)) == len(before) - 1
    assert program.graph_signature.parameters == ("fc.weight", "fc.bias", "fc.gain")
    program.validate()
    torch.testing.assert_close(through_torch(program).module()(x), expected)


def test_an_edit_keeps_the_state_that_no_signature_lists():
    net = Net(
        lambda s, x: s.b(s.a(x)), a=nn.Linear(2, 2), b=nn.Linear(2, 2), unused=nn.Linear(1, 1)
    )
    net.b.weight = net.a.weight
    program = export(net, (torch.ones(2),), strict=True)
    with fxir.edit(program) as module:
        module.run_passes("dce")
    torch.testing.assert_close(dict(program.state_dict), dict(net.state_dict()))


def test_copying_the_metadata_loses_nothing(exported):
    module = fxir.from_fx(exported)
    for entries in (module.meta.copy(), module.to_fx().meta, {}):
        module.meta = entries
        assert summary(module.to_exported_program()) == summary(exported)
        assert fxir.infer_shapes(module, dims={"quarter": 1})["mul"].sizes == (4, 3)


def test_a_branch_of_a_program_is_edited_in_place():
    net = Net(lambda s, x: torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,)))
    program = export(net, (torch.ones(2),))
    branch = program.graph_module.true_graph_0
    with fxir.edit(program) as module:
        graph = module.get_submodule("true_graph_0").graph
        graph.find_nodes(op="call_function", target=aten.sin.default)[0].target = aten.neg.default
    assert program.graph_module.true_graph_0 is branch
    assert program.module()(torch.ones(2)).tolist() == [-1, -1]


@pytest.mark.parametrize("has_module", [True, False])
def test_a_bare_graph_is_edited_in_place(has_module):
    gm = make_fx(lambda x: x.sin(), tracing_mode="fake")(torch.ones(2))
    graph = gm.graph if has_module else copy.deepcopy(gm.graph)
    owner = graph.owning_module
    with fxir.edit(graph) as module:
        assert fxir.replace_pattern(module, lambda a: a.sin(), lambda a: aten.neg.default(a))
    x, neg, _ = graph.nodes
    assert (neg.target, graph.owning_module) == (aten.neg.default, owner)
    assert neg.meta["val"].fake_mode is x.meta["val"].fake_mode
    if not has_module:
        with pytest.raises(fxir.Error, match="has no module"), fxir.edit(graph) as module:
            module.register_buffer("new", torch.ones(1))


def test_rebuilt_values_share_storages_as_the_real_ones_do(tmp_path):
    net = Net(lambda s, x: (x.sin().T[1:], x.cos().split(1, 1)[1]))
    program = export(net, (torch.ones(4, 3),), dynamic_shapes=({0: Dim.DYNAMIC},))

    def sharing(gm):
        values = [n.meta["val"] for n in gm.graph.nodes if torch.is_tensor(n.meta.get("val"))]
        storages = [value.untyped_storage()._cdata for value in values]
        return [(storages.index(s), str(v.stride())) for s, v in zip(storages, values, strict=True)]

    back = reloaded(fxir.from_fx(program), tmp_path).to_exported_program()
    assert sharing(back) == sharing(copy.deepcopy(back)) == sharing(program)
    assert len({storage for storage, _ in sharing(back)}) == 3
    item = back.graph.find_nodes(op="call_function", target=operator.getitem)[0]
    assert item.meta["val"] is item.args[0].meta["val"][item.args[1]]


def test_a_program_from_meta_moves_to_the_cpu():
    def make():
        return Net(lambda s, x: s.fc(x) + torch.arange(2, device=x.device), fc=nn.Linear(2, 2))

    with torch.device("meta"):
        module = fxir.from_fx(export(make(), (torch.ones(2),)))
    model, x = make(), torch.randn(2)
    assert module.to("cpu") is module
    with pytest.warns(UserWarning, match="without its weights"):
        gm = module.to_fx()
    gm.load_state_dict(model.state_dict(), assign=True)
    torch.testing.assert_close(gm(x), model(x))

    for name, weight in model.named_parameters():
        module.register_parameter(name, weight)
    program = module.to_exported_program()
    torch.testing.assert_close(program.module()(x), model(x))
    assert "meta" not in str(program) and program.example_inputs[0][0].device.type == "cpu"

    assert module.to("meta").get_parameter("fc.bias").is_meta and not model.fc.bias.is_meta
    with pytest.raises(fxir.Error, match="no device 'gpu'"):
        module.to("gpu")


def test_the_fusion_example(run_example):
    assert "2 layers: 5 norms fused, 6 products merged into 2" in run_example("fuse_llama.py")


@pytest.mark.slow
def test_the_fusion_example_reaches_onnx_and_inductor(run_example):
    printed = run_example("fuse_llama.py", "onnx", "inductor")
    assert "onnx matches" in printed and "inductor matches" in printed
