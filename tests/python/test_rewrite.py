"""fxir.replace_pattern and its kin. The oracle is the eager model."""

import copy
import operator
import random

import pytest
import torch
import torch.nn.functional as F
from corpus import hard_cases
from corpus.hard_cases import Net, differences, observe
from torch import fx, nn

import fxir

REWRITES = [name for name, make in hard_cases.CASES.items() if make.kind == "rewrite"]


def traced(model):
    return fxir.from_fx(fx.symbolic_trace(model))


def exported(model, *inputs):
    return fxir.from_fx(torch.export.export(model, inputs))


def decomposed(model, *inputs):
    return fxir.from_fx(torch.export.export(model, inputs).run_decompositions())


def compiled(model, *inputs):
    graphs = []
    torch.compiler.reset()
    torch.compile(model, backend=lambda gm, _: graphs.append(gm) or gm, fullgraph=True)(*inputs)
    return fxir.from_fx(graphs[0])


def expect_same(module, model, *inputs):
    assert differences(observe(model, inputs), observe(module.to_fx(), inputs)) == []


def block():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3, stride=2), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Conv2d(4, 2, 1)
    ).eval()


IMAGE = torch.linspace(-1, 1, 2 * 3 * 49).reshape(2, 3, 7, 7)


@pytest.mark.parametrize("name", REWRITES)
def test_hard_case(name):
    make = hard_cases.CASES[name]
    gm, inputs, pattern, replacement, count = make()
    module = fxir.from_fx(gm)
    assert len(fxir.replace_pattern(module, pattern, replacement)) == count
    assert differences(observe(*make.eager()), observe(module.to_fx(), inputs)) == []


def test_a_match_describes_itself():
    module = traced(lambda x: torch.cat([x, x.exp()], -1).relu())
    _, _, cat, relu, _ = module.graph.nodes
    (match,) = fxir.replace_pattern(
        module,
        lambda parts, dim: torch.ops.aten.cat.default(parts, dim).relu(),
        lambda parts, dim: torch.ops.aten.cat.default(parts, dim).clamp(min=0),
    )
    assert (match.anchor, match.nodes, match.outputs) == (relu, [cat, relu], [relu])
    assert [node.name for node in match["parts"]] == ["x", "exp"]
    assert (match["dim"], match["relu"]) == (-1, relu)
    assert match.replacements == list(module.graph.nodes)[2:4]
    with pytest.raises(KeyError, match="no input or call 'nothing'"):
        match["nothing"]


@pytest.mark.parametrize("capture", [lambda m, _: traced(m), compiled, exported, decomposed])
def test_layers_match_by_class_from_every_front_end(capture):
    module = capture(block(), IMAGE)
    for pattern in (
        [nn.Conv2d, nn.BatchNorm2d],
        nn.Sequential(nn.Conv2d(1, 1, 1), nn.BatchNorm2d(1)),
    ):
        (match,) = fxir.find_pattern(module, pattern)
        assert match.nodes[0].module_type == "torch.nn.Conv2d"
        assert match.anchor.module_type == "torch.nn.BatchNorm2d"
        assert match["input"].op == "placeholder"
    assert len(fxir.find_pattern(module, nn.Conv2d)) == 2
    assert len(fxir.find_pattern(module, [nn.BatchNorm2d, nn.ReLU], in_place=True)) == 1
    assert fxir.find_pattern(module, [nn.Linear, nn.BatchNorm2d]) == []


@pytest.mark.parametrize("capture", [lambda m, _: traced(m), exported])
def test_a_layer_that_both_sides_share_is_the_one_that_matched(capture):
    model, norm = block(), nn.BatchNorm2d(1)
    module = capture(model, IMAGE)
    pattern = Net(lambda s, x: s.norm(x).relu(), norm=norm)
    replacement = Net(lambda s, x: s.norm(x).clamp(min=0), norm=norm)
    assert len(fxir.replace_pattern(module, pattern, replacement, in_place=True)) == 1
    expect_same(module, model, IMAGE)


@pytest.mark.parametrize("capture", [lambda m, _: traced(m), exported])
def test_a_replacement_that_spells_a_layer_out_needs_its_settings(capture):
    model, conv = block(), nn.Conv2d(1, 1, 1)
    module = capture(model, IMAGE)
    pattern = Net(lambda s, x: s.conv(x), conv=conv)
    replacement = Net(
        lambda s, x: F.conv2d(x, s.conv.weight) + s.conv.bias[:, None, None], conv=conv
    )
    (reason,) = fxir.explain_pattern(module, pattern, replacement).values()
    assert "stride" in reason
    assert len(fxir.replace_pattern(module, pattern, replacement)) == 1
    expect_same(module, model, IMAGE)


def test_a_layer_that_only_looks_shared_is_copied_with_a_warning():
    module = traced(nn.Sequential(nn.Linear(7, 7)))
    pattern, replacement = (Net(lambda s, x: s.fc(x), fc=nn.Linear(7, 7)) for _ in range(2))
    with pytest.warns(UserWarning, match="'fc' has other weights"):
        fxir.replace_pattern(module, pattern, replacement)
    expect_same(module, replacement, IMAGE)


def test_a_pattern_in_python_operators_matches_what_export_records():
    def gelu(x):
        return 0.5 * x * (1.0 + torch.erf(x / 2**0.5))

    module = exported(Net(lambda s, x: gelu(x)), IMAGE)
    assert len(fxir.replace_pattern(module, gelu, lambda x: F.gelu(x))) == 1
    expect_same(module, gelu, IMAGE)


def test_layers_without_weights_compare_their_settings():
    model = nn.Sequential(nn.LeakyReLU(0.1), nn.LeakyReLU(0.2))
    module = traced(model)
    matches = fxir.replace_pattern(module, nn.LeakyReLU(0.1), lambda x: torch.maximum(x, x * 0.1))
    assert [match.anchor.target for match in matches] == ["0"]
    expect_same(module, model, IMAGE)


def test_new_layers_and_tensors_take_free_paths():
    two = torch.full((7,), 2.0)
    model = Net(lambda s, x: s.act(x * two).relu(), act=nn.Tanh())
    one = torch.ones(7)
    replacement = Net(lambda s, x: s.act(x) * one, act=nn.ReLU())
    module = traced(copy.copy(model))
    assert len(fxir.replace_pattern(module, lambda x: x.relu(), replacement)) == 1
    expect_same(module, model, IMAGE)
    assert not hasattr(replacement, "_tensor_constant0")


def test_a_callback_builds_a_layer_from_the_match():
    model = block()
    module = traced(model)

    def fuse(match):
        conv, norm = (module.get_submodule(node.target) for node in match.nodes)
        return nn.utils.fuse_conv_bn_eval(conv, norm)

    fxir.replace_pattern(module, [nn.Conv2d, nn.BatchNorm2d], make_replacement=fuse)
    assert "torch.nn.BatchNorm2d" not in [node.module_type for node in module.graph.nodes]
    torch.testing.assert_close(module.to_fx()(IMAGE), model(IMAGE))


def test_parallel_layers_merge_although_the_first_is_used_early():
    def attend(s, x):
        query = F.linear(x, s.q).tanh()
        return query * F.linear(x, s.k)

    def merged(x, a, b):
        both = F.linear(x, torch.cat([a, b])).chunk(2, -1)
        return both[0], both[1]

    model = Net(attend, q=nn.Parameter(torch.randn(3, 7)), k=nn.Parameter(torch.randn(3, 7)))
    module = traced(model)
    matches = fxir.replace_pattern(module, lambda x, a, b: (F.linear(x, a), F.linear(x, b)), merged)
    assert len(matches) == 1
    expect_same(module, model, IMAGE)


def halve(x):
    return x / 2


fx.wrap("halve")


def test_a_replacement_may_call_a_function_that_nothing_is_known_of():
    module = traced(lambda x: x * 0.5)
    assert len(fxir.replace_pattern(module, lambda a: a * 0.5, lambda a: halve(a))) == 1
    expect_same(module, halve, IMAGE)


def test_new_nodes_of_an_export_have_scope_trace_and_shape():
    gm = torch.export.export(block(), (IMAGE,)).module()
    (relu,) = (node for node in gm.graph.nodes if node.name == "relu_")
    with fxir.edit(gm) as module:
        fxir.replace_pattern(module, lambda x: x.relu(), lambda x: x * (x > 0), in_place=True)
    new = [node for node in gm.graph.nodes if node.name in ("gt", "mul")]
    assert [node.meta["val"].dtype for node in new] == [torch.bool, torch.float32]
    for node in new:
        assert node.meta["val"].shape == relu.meta["val"].shape
        assert node.meta["nn_module_stack"] == relu.meta["nn_module_stack"]
        assert node.meta["stack_trace"] == relu.meta["stack_trace"]


def test_sweeps_run_to_a_fixed_point_or_warn():
    module = traced(lambda x: x.abs().abs().abs().abs())
    rule = (lambda a: a.abs().abs(), lambda a: a.abs())
    assert len(fxir.replace_pattern(module, *rule, max_sweeps=9)) == 3
    with pytest.warns(RuntimeWarning, match="still applied in sweep 2"):
        fxir.replace_pattern(module, rule[1], rule[1], max_sweeps=2)


def test_a_callback_that_raises_changes_nothing():
    module = traced(lambda x: x.neg().neg().neg())
    nodes, text = list(module.graph.nodes), module.to_text()

    def until_the_last(match):
        return 1 / (match.anchor is not nodes[3])

    with pytest.raises(ZeroDivisionError):
        fxir.replace_pattern(module, lambda a: -a, lambda a: a * -1, filter=until_the_last)
    assert (list(module.graph.nodes), module.to_text()) == (nodes, text)


def test_a_callback_that_edits_is_an_error():
    module = traced(nn.Sequential(nn.Tanh(), nn.Tanh()))

    def erase(match):
        match.anchor.replace_all_uses_with(match["a"])
        module.graph.erase_node(match.anchor)
        module.delete_submodule(match.anchor.target)
        return True

    with pytest.raises(fxir.Error, match="a callback edited the graph"):
        fxir.replace_pattern(module, lambda a: a.tanh(), lambda a: a.sin(), filter=erase)
    module.lint()


def test_graphs_serve_as_patterns():
    gm = fx.symbolic_trace(lambda a: a.neg())
    module = traced(lambda x: -x)
    for pattern in (gm, gm.graph, fxir.from_fx(gm), fxir.from_fx(gm).graph):
        assert len(fxir.find_pattern(module, pattern)) == 1
    assert gm.graph.owning_module is gm
    with pytest.raises(fxir.Error, match="fxir.edit"):
        fxir.find_pattern(gm, gm)
    with pytest.raises(fxir.Error, match="cannot make a graph of 3"):
        fxir.find_pattern(module, 3)


def test_the_rules_file_serves_the_cli_and_python(cli, source_dir, tmp_path):
    rules, graph = source_dir / "examples" / "silu.rules", tmp_path / "graph.txt"

    def model(x):
        gate = x.exp().sigmoid()
        return x * torch.sigmoid(x) * gate

    module = traced(model)
    graph.write_text(str(module.graph))
    assert cli("match", graph, "--rules", rules, "--explain").stdout.splitlines() == [
        "silu: sigmoid_1 mul with x=x",
        "silu: not at mul_1: 'sigmoid' uses 'exp' where the pattern has 'mul' again",
    ]
    rewritten = cli("opt", graph, "--rules", rules).stdout
    assert [match.rule for match in fxir.apply_rules(module, rules.read_text())] == ["silu"]
    assert str(fxir.parse(rewritten).graph) == str(module.graph)
    expect_same(module, model, IMAGE)
    assert cli("match", "-", "--rules", rules, input=rewritten, check=False).returncode == 1


def test_the_example(run_example):
    printed = run_example("rewrite_patterns.cc")
    assert "2 matches" in printed and "functional.silu" in printed and "0.25" in printed


# Each replacement computes its pattern's values, but may treat memory otherwise.
RULES = [
    (lambda a: a * 1, lambda a: a),
    (lambda a: a.clone(), lambda a: a.view_as(a)),
    (lambda a: a.t(), lambda a: a.t().clone()),
    (lambda a: a.t().t(), lambda a: a),
    (lambda a: a.contiguous(), lambda a: a),
    (lambda a: a.neg().neg(), lambda a: a),
    (lambda a: a.neg().relu(), lambda a: a.clamp(max=0).abs()),
    (lambda a: a.relu(), lambda a: a.relu_()),
    (lambda a: a.relu_(), lambda a: a.relu()),
    (lambda a, b: a.neg() + b, lambda a, b: b - a),
    (lambda a: torch.rand_like(a).neg(), lambda a: -torch.rand_like(a)),
    (lambda a, b: (a.neg(), a + b), lambda a, b: (0 - a, b + a)),
    (lambda a: (a.clone(), a * 1), lambda a: (a.clone(),) * 2),
]
STEPS = [
    "neg",
    "neg",
    "relu",
    "relu_",
    "neg_",
    "t",
    "t",
    "clone",
    "contiguous",
    "*",
    "+",
    "+=",
    "?",
]


def random_program(rng):
    graph = fx.Graph()
    values = [graph.placeholder("x"), graph.placeholder("y")]
    values.append(graph.call_method("sin", (values[0],)))
    for _ in range(rng.randint(3, 10)):
        step, a, b = rng.choice(STEPS), rng.choice(values[-3:]), rng.choice(values)
        if step == "+=":  # Of a copy, since torch refuses operands that overlap.
            values.append(graph.call_method("add_", (a, graph.call_method("sin", (b,)))))
        elif step == "?":  # Draws follow the strides, which a rule may change.
            values.append(
                graph.call_function(torch.rand_like, (graph.call_method("new_ones", (a, (2, 2))),))
            )
        elif step in "*+":
            function, other = (operator.mul, 1) if step == "*" else (operator.add, b)
            values.append(graph.call_function(function, (a, other)))
        else:
            values.append(graph.call_method(step, (a,)))
    graph.output((values[-1], *rng.sample(values, rng.randint(0, 2))))
    return fx.GraphModule(nn.Module(), graph)


def test_random_programs_keep_their_behaviour():
    rules = [[traced(side) for side in rule] for rule in RULES]
    inputs = (torch.tensor([[1.0, -2], [-3, 4]]), torch.tensor([[-5.0, 6], [7, -8]]))
    applied = [0] * len(rules)
    for seed in range(250):
        rng = random.Random(seed)
        gm = random_program(rng)
        module = fxir.from_fx(gm)
        for index in rng.sample(range(len(rules)), 6):
            applied[index] += len(fxir.replace_pattern(module, *rules[index]))
        module.run_passes("simplify")
        # With the inputs among the results, sharing memory with one of them counts too.
        want, got = (
            observe(lambda *args, run=run: (run(*args), args), inputs)
            for run in (gm, module.to_fx())
        )
        assert want["error"] is None
        assert differences(want, got) == [], f"seed {seed}:\n{gm.graph}\n{module.graph}"
    assert all(applied), applied


aten = torch.ops.aten
SQUARE = torch.linspace(-1, 2, 16).reshape(4, 4)


def net(function):
    return function if isinstance(function, nn.Module) else Net(lambda _, x: function(x))


@pytest.mark.parametrize("front_end", [lambda model, _: traced(model), exported])
@pytest.mark.parametrize(
    ("model", "pattern", "replacement"),
    [
        (lambda x: x.mean(dim=1), lambda a, d: a.mean(d), lambda a, d: a.sum(d) / a.size(d)),
        (lambda x: torch.sum(x, 1), lambda a, d: a.sum(d), lambda a, d: a.cumsum(d).select(d, -1)),
        (
            lambda x: torch.pow(-3, (x * 0 + 2).long()),
            lambda a, b: torch.pow(a, b),
            lambda a, b: a**b,
        ),
        (lambda x: x * x.sigmoid(), lambda a: a * a.sigmoid(), F.silu),
        (lambda x: x.sigmoid(), torch.sigmoid, lambda a: 1 / (1 + (-a).exp())),
        (nn.Sequential(nn.ReLU()), nn.ReLU, nn.LeakyReLU(0.0)),
        (lambda x: F.layer_norm(x, (4,)), *[lambda a: F.layer_norm(a, (4,))] * 2),
        (nn.Sequential(nn.Softplus()), *[lambda a: F.softplus(a)] * 2),
        (nn.Sequential(nn.MaxPool1d(2)), *[lambda a: F.max_pool1d(a, 2)] * 2),
        (lambda x: x + torch.zeros_like(x), lambda a: torch.zeros_like(a), lambda a: a - a),
    ],
)
def test_a_rule_applies_however_its_arguments_are_written(front_end, model, pattern, replacement):
    model = net(model)
    module = front_end(model, SQUARE)
    assert len(fxir.replace_pattern(module, pattern, replacement)) == 1
    torch.testing.assert_close(module.to_fx()(SQUARE), model(SQUARE))


@pytest.mark.parametrize("front_end", [lambda model, _: traced(model), exported])
@pytest.mark.parametrize(
    ("model", "pattern", "replacement"),
    [
        (
            nn.Sequential(nn.Linear(4, 4, False)),
            lambda a, w, b: F.linear(a, w, b),
            lambda a, w, b: a @ w.t() + b,
        ),
        (lambda x: x * 2 + x, lambda a, b, c: a * b + c, lambda a, b, c: torch.addcmul(c, a, b)),
        (lambda x: x @ x + 1, lambda a, b, c: a @ b + c, lambda a, b, c: torch.addmm(c, a, b)),
        (lambda x: x.max(1)[0], lambda a, b: a.max(b), lambda a, b: torch.maximum(a, b)),
        (lambda x: x**2, *[lambda a, b: aten.pow.Tensor_Tensor(a, b)] * 2),
        (
            lambda x: torch.cat(x.split(2) + x.exp().split(2)),
            lambda a, b: a + b,
            lambda a, b: b + a,
        ),
        (lambda x: x.view(x.shape + (1,)), lambda a, b: a + b, lambda a, b: b + a),
        (lambda x: x[x.size(0) - 1], lambda a, b: a - b, lambda a, b: torch.sub(a, b)),
        (lambda x: x[x.size(0) // 2], lambda a: a // 2, lambda a: torch.floor(a / 2)),
        (lambda x: x.split(2)[0] * 2, lambda a: a[0], lambda a: a.select(0, 0)),
    ],
)
def test_a_capture_of_the_wrong_kind_is_left_alone(front_end, model, pattern, replacement):
    assert fxir.replace_pattern(front_end(net(model), SQUARE), pattern, replacement) == []


def test_a_list_of_one_is_another_index_than_its_item():
    for model in (lambda x: x[[1]] + x.exp()[1], lambda x: x[1] + x.exp()[[1]]):
        assert fxir.find_pattern(traced(model), lambda a, b, i: a[i] + b[i]) == []


def test_an_in_place_call_that_narrows_is_left_alone():
    module = exported(net(lambda x: x.exp().mul_(x.double())), SQUARE)
    assert fxir.replace_pattern(module, lambda a, b: a * b, lambda a, b: b * a, in_place=True) == []


def test_nothing_is_written_through_an_expanded_view():
    module = traced(lambda x: x.sum(0).expand(4, 4).relu())
    assert fxir.replace_pattern(module, lambda a: a.relu(), lambda a: a.relu_()) == []
