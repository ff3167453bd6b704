"""Recorded values through edits, values for new nodes, and fake implementations."""

import copy
import operator
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.shape_prop import ShapeProp

import fxir

aten = torch.ops.aten
fake_calls = []


def refuse_to_run(*_):
    raise AssertionError("real code ran")


def define(name, schema, fake=None):
    torch.library.define(f"values::{name}", schema)
    torch.library.impl(f"values::{name}", "cpu", refuse_to_run)
    if fake is not None:
        torch.library.register_fake(f"values::{name}", fake)
    return getattr(torch.ops.values, name).default


def fake_halves(x):
    fake_calls.append(x.shape)
    return x.new_empty(2 * x.shape[0], *x.shape[1:]), x.new_empty(x.shape[-1], dtype=torch.int32)


def fake_some(x):
    fake_calls.append(x.shape)
    return x.new_empty(torch.library.get_ctx().new_dynamic_size(), x.shape[1])


halves = define("halves", "(Tensor x) -> (Tensor, Tensor)", fake_halves)
some = define("some", "(Tensor x) -> Tensor", fake_some)
capped = define("capped", "(Tensor x) -> Tensor", lambda x: x.new_empty(8 if len(x) > 8 else 1))
lone = define("lone", "(Tensor x) -> Tensor", lambda x: x.new_empty(7 if x.shape[0] == 1 else 3))
opaque = define("opaque", "(Tensor x) -> Tensor")


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Leaf(nn.Module):
    def __init__(self, times):
        super().__init__()
        self.times = times

    def forward(self, x):
        return x.repeat(self.times, 1)


def find(module, name):
    (node,) = [node for node in module.graph.nodes if node.name == name]
    return node


def sizes(module, name):
    value = find(module, name).meta.get("val")
    return None if value is None else tuple(value.shape)


def traced(function):
    return fxir.from_fx(fx.symbolic_trace(function))


def assert_values_are_torchs(gm, *inputs):
    """Each tensor that the graph computes has the value that is recorded for it."""

    class Check(fx.Interpreter):
        def run_node(self, node):
            result = super().run_node(node)
            if isinstance(result, torch.Tensor) and node.op != "output":
                value = node.meta["val"]
                assert (value.shape, value.dtype) == (result.shape, result.dtype), node
                assert value.stride() == result.stride(), node
            return result

    Check(gm).run(*inputs)


# ---- After an edit.


def with_unknown_calls():
    return fxir.parse("""graph():
        %small : float32[2, 3] = placeholder[target=small]
        %same : float32[2, 3] = placeholder[target=same]
        %large : float32[7, 9] = placeholder[target=large]
        %a : float32[2, 3] = call_function[target=torch.ops.values.opaque.default](args = (%small,))
        %b : float32[2, 3] = call_function[target=torch.relu](args = (%a,))
        %c : float32[2, 3] = call_function[target=torch.ops.values.opaque.default](args = (%b,))
        return c""")


STALE_EDITS = {
    "operand": lambda m: find(m, "a").replace_input_with(find(m, "small"), find(m, "large")),
    "constant": lambda m: find(m, "a").insert_arg(1, 3),
    "keyword": lambda m: find(m, "a").update_kwarg("times", 3),
    "target": lambda m: setattr(find(m, "a"), "target", torch.ops.values.opaque),
    "input": lambda m: find(m, "small").meta.update(val=torch.empty(4, 3)),
    "device": lambda m: find(m, "small").meta.update(val=torch.empty(2, 3, device="meta")),
}
READERS = {
    "to_fx": lambda m: m.to_fx(),
    "bytes": lambda m: fxir.from_bytes(m.to_bytes()),
    "text": lambda m: fxir.parse(m.to_text()),
    "pickle": lambda m: pickle.loads(pickle.dumps(m)),
    "copy": lambda m: copy.deepcopy(m).to_fx(),
}


@pytest.mark.parametrize("edit", STALE_EDITS)
def test_a_stale_value_is_not_reported(edit):
    m = with_unknown_calls()
    STALE_EDITS[edit](m)
    shapes = fxir.infer_shapes(m)
    assert "a" in shapes.unknown
    assert not {"a", "b", "c"} & set(shapes)
    assert sizes(m, "a") == (2, 3)  # In the middle of a pass, `meta` is as FX's.


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("edit", STALE_EDITS)
def test_a_stale_value_is_not_handed_on(edit, reader):
    m = with_unknown_calls()
    STALE_EDITS[edit](m)
    result = READERS[reader](m)
    assert [sizes(result, name) for name in ("large", "a", "b", "c")] == [(7, 9), None, None, None]


@pytest.mark.parametrize("reader", READERS)
def test_an_operand_of_equal_value_changes_nothing(reader):
    m = with_unknown_calls()
    find(m, "small").replace_all_uses_with(find(m, "same"))
    assert fxir.infer_shapes(m)["c"].sizes == sizes(READERS[reader](m), "c") == (2, 3)


def test_an_edit_that_is_undone_changes_nothing():
    m = with_unknown_calls()
    STALE_EDITS["operand"](m)
    find(m, "a").replace_input_with(find(m, "large"), find(m, "small"))
    assert sizes(m.to_fx(), "c") == (2, 3)


def test_a_new_node_between_two_keeps_what_follows_if_it_has_the_same_value():
    for function, expected in ((torch.neg, (2, 3)), (torch.t, None)):
        m = with_unknown_calls()
        with m.graph.inserting_after(find(m, "b")):
            find(m, "c").update_arg(0, m.graph.call_function(function, (find(m, "b"),)))
        assert sizes(m.to_fx(), "c") == expected


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", ["a", "c"])
def test_a_value_that_is_set_after_an_edit_is_taken_at_its_word(name, reader):
    m = with_unknown_calls()
    STALE_EDITS["operand"](m)
    find(m, name).meta["val"] = torch.empty(2, 3)
    assert fxir.infer_shapes(m)["c"].sizes == (2, 3)
    result = READERS[reader](m)
    assert sizes(result, "c") == (2, 3)
    assert sizes(result, "b") == ((2, 3) if name == "a" else None)


def test_setting_other_metadata_does_not_vouch_for_a_value():
    m = with_unknown_calls()
    STALE_EDITS["operand"](m)
    find(m, "a").meta["note"] = 1
    assert find(m.to_fx(), "a").meta == {"note": 1}


def test_a_copy_of_a_node_keeps_its_value_only_with_equal_operands():
    for source, expected in (("same", (2, 3)), ("large", None)):
        m = with_unknown_calls()
        twin = m.graph.node_copy(find(m, "a"), lambda _, m=m, source=source: find(m, source))
        assert sizes(m.to_fx(), twin.name) == expected


def test_only_what_an_edit_changed_gets_another_fake_tensor():
    x = torch.ones(4, 6)
    gm = make_fx(lambda x: (x.exp().sum(0).sin(), x.cos() + x.cos()), tracing_mode="fake")(x)
    m = fxir.from_fx(gm)
    m.run_passes("cse")
    find(m, "sum_1").update_arg(1, [1])
    find(m, "exp").target = aten.neg.default
    result = m.to_fx()
    assert_values_are_torchs(result, x)
    for name in ("exp", "cos", "add"):
        assert find(result, name).meta["val"] is find(gm, name).meta["val"]
    assert "tensor_meta" in find(result, "add").meta
    assert "tensor_meta" not in find(result, "sin").meta


def test_strides_follow_an_edit():
    x = torch.ones(4, 4)
    m = fxir.from_fx(make_fx(lambda x: x.clone().exp()[1:], tracing_mode="fake")(x))
    find(m, "clone").target = aten.t.default
    assert_values_are_torchs(m.to_fx(), x)


def test_an_edit_in_place_writes_new_values_back():
    x = torch.ones(4, 6)
    gm = make_fx(lambda x: x.sum(0).sin(), tracing_mode="fake")(x)
    with fxir.edit(gm) as m:
        find(m, "sum_1").update_arg(1, [1])
    assert_values_are_torchs(gm, x)


def test_an_edit_in_place_sees_a_weight_that_was_given_other_memory():
    x = torch.ones(2, 4)
    gm = torch.export.export(torch.nn.Linear(4, 3, bias=False), (x,)).module()
    weight = gm.weight
    with fxir.edit(gm) as m:
        m.weight.data = torch.ones(5, 4)
    assert sizes(gm, "linear") == gm(x).shape == (2, 5)
    assert gm.weight is weight


def test_values_follow_a_new_layer_or_weight():
    x = torch.ones(2, 4)
    m = fxir.from_fx(fx.symbolic_trace(nn.Sequential(nn.Linear(4, 5, False), nn.ReLU())), (x,))
    m.register_parameter("0.weight", nn.Parameter(torch.ones(7, 4)))
    assert_values_are_torchs(m.to_fx(), x)
    m.add_submodule("1", nn.Flatten(0))
    assert sizes(m.to_fx(), "_1") == (14,)


def test_a_leaf_with_another_setting_loses_its_value_and_its_price():
    tracer = fx.Tracer()
    tracer.is_leaf_module = lambda module, path: isinstance(module, Leaf)
    model = nn.Sequential(Leaf(2))
    m = fxir.from_fx(fx.GraphModule(model, tracer.trace(model)), (torch.ones(2, 4),))
    m.add_submodule("0", Leaf(2))
    assert fxir.infer_shapes(m)["_0"].sizes == (4, 4)
    m.add_submodule("0", Leaf(3))
    assert "_0" in fxir.infer_shapes(m).unknown
    assert "_0" in fxir.cost(m).unknown
    assert sizes(m.to_fx(), "_0") is None
    assert "_0" in fxir.cost(m).unknown


def split_in_two(x):
    m = fxir.from_fx(make_fx(lambda x: x.exp().sum(0).sin(), tracing_mode="fake")(x))
    fxir.split(m, lambda node: "part" if node.name == "sum_1" else None)
    return m, m.get_submodule("submod_part")


def test_values_follow_an_edit_in_a_nested_graph():
    x = torch.ones(4, 6)
    m, part = split_in_two(x)
    find(part, "sum_1").update_arg(1, [1])
    assert sizes(fxir.parse(m.to_text()), "sin") is None
    assert_values_are_torchs(m.to_fx(), x)


def test_values_in_a_nested_graph_follow_its_caller():
    x = torch.ones(4, 6)
    m, _ = split_in_two(x)
    find(m, "exp").target = aten.t.default
    assert sizes(fxir.parse(m.to_text()).get_submodule("submod_part"), "sum_1") is None
    assert_values_are_torchs(m.to_fx().submod_part, x.t())


def test_shape_props_metadata_stays_until_it_is_stale():
    gm = fx.symbolic_trace(lambda x: (x.exp() + x.exp()).sum(0).sin())
    ShapeProp(gm).propagate(torch.ones(4, 6))
    m = fxir.from_fx(gm)
    m.run_passes("cse")
    assert find(m.to_fx(), "sin").meta["tensor_meta"] is find(gm, "sin").meta["tensor_meta"]
    find(m, "sum_1").update_arg(1, 1)
    meta = find(m.to_fx(), "sin").meta
    assert "tensor_meta" not in meta
    assert meta["val"].shape == (4,)


def test_a_new_value_takes_the_old_ones_other_descriptions_with_it():
    m = fxir.from_fx(make_fx(lambda x: x.sum(0), tracing_mode="fake")(torch.ones(4, 6)))
    find(m, "sum_1").update_arg(1, [1])
    find(m, "sum_1").meta["val"] = torch.empty(4)
    assert "tensor_meta" not in find(m.to_fx(), "sum_1").meta


def test_a_call_whose_arguments_no_longer_fit_has_no_value():
    x = torch.ones(4, 6)
    m = fxir.from_fx(make_fx(lambda x: (x @ x.t()).sin(), tracing_mode="fake")(x))
    find(m, "t").target = aten.neg.default
    assert [sizes(m.to_fx(), name) for name in ("t", "mm", "sin")] == [(4, 6), None, None]


def test_values_follow_a_new_reshape_in_place():
    x = torch.ones(4, 6)
    m = fxir.from_fx(make_fx(lambda x: x.exp().sin(), tracing_mode="fake")(x))
    with m.graph.inserting_after(find(m, "exp")):
        m.graph.call_function(aten.unsqueeze_.default, (find(m, "exp"), 0))
    assert sizes(m.to_fx(), "sin") == (1, 4, 6)


def test_values_follow_a_reshape_in_place_that_is_erased():
    def transposes(x):
        y = x.exp()
        y.t_()
        return y.sin()

    m = traced(transposes)
    fxir.record_shapes(m, inputs=[(4, 6)])
    assert sizes(m.to_fx(), "sin") == (6, 4)
    m.graph.erase_node(find(m, "t_"))
    assert sizes(fxir.from_bytes(m.to_bytes()), "sin") in [(4, 6), None]
    assert sizes(m.to_fx(), "sin") == (4, 6)


# ---- New nodes.


def test_a_users_new_node_gets_its_value_in_the_graphs_fake_mode():
    program = export(Function(torch.sin), (torch.ones(4, 6),), dynamic_shapes=({0: Dim("n")},))
    m = fxir.from_fx(program)
    sin = find(m, "sin")
    new = m.graph.call_function(aten.cat.default, ([sin, sin],))
    assert "val" not in new.meta
    gm = m.to_fx()
    old, new = (find(gm, name).meta["val"] for name in ("sin", new.name))
    assert new.fake_mode is old.fake_mode
    assert new.shape[0].node.expr == 2 * old.shape[0].node.expr


def test_a_graph_without_values_gets_none():
    m = traced(lambda x: x.sin())
    m.graph.call_function(torch.ones, (3,))
    assert not any(node.meta for node in m.to_fx().graph.nodes)


def under_autocast(x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return torch.matmul(x, x).relu()


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_rewrites_nodes_get_their_values_under_autocast(is_nested):
    x = torch.ones(4, 4)
    if is_nested:
        m = fxir.from_fx(export(Function(under_autocast), (x,)))
    else:
        m = fxir.from_fx(make_fx(under_autocast, tracing_mode="fake", pre_dispatch=True)(x))
    rewritten = fxir.replace_pattern(
        m, lambda a, b: torch.matmul(a, b), lambda a, b: torch.neg(torch.mm(torch.neg(a), b))
    )
    assert len(rewritten) == 1
    dtypes = [node.meta["val"].dtype for node in rewritten[0].replacements]
    assert dtypes == [torch.float32, torch.bfloat16, torch.bfloat16]


def test_values_follow_a_new_autocast_region():
    x = torch.ones(4, 4)
    m = fxir.from_fx(make_fx(lambda x: (x @ x).relu(), tracing_mode="fake")(x))
    modes = torch.amp.autocast_mode
    with m.graph.inserting_before(find(m, "mm")):
        region = m.graph.call_function(modes._enter_autocast, ("cpu", torch.bfloat16, True, False))
    m.graph.call_function(modes._exit_autocast, (region,))
    assert find(m.to_fx(), "relu").meta["val"].dtype == torch.bfloat16


def test_values_follow_an_autocast_region_that_is_erased():
    m = fxir.from_fx(
        make_fx(under_autocast, tracing_mode="fake", pre_dispatch=True)(torch.ones(4, 4))
    )
    for name in ("_exit_autocast", "_enter_autocast"):
        m.graph.erase_node(find(m, name))
    assert find(m.to_fx(), "relu").meta["val"].dtype == torch.float32


def test_inlined_nodes_get_the_values_of_their_own_call():
    m = fxir.GraphModule()
    m.add_submodule("inner", fxir.from_fx(make_fx(torch.sin, tracing_mode="fake")(torch.ones(2))))
    x = m.graph.placeholder("x")
    x.meta["val"] = torch.empty(3, 5)
    m.graph.output(m.graph.call_module("inner", (x,)))
    m.run_passes("inline")
    assert sizes(m, "sin") == (3, 5)


# ---- Operators without a rule.


def test_a_fake_implementation_is_asked_once_for_each_distinct_call():
    m = traced(lambda x: (halves(x), halves(x.neg()), halves(halves(x)[0])))
    fake_calls.clear()
    shapes = fxir.infer_shapes(m, inputs=[(3, 5)])
    assert shapes["halves_default"] == (fxir.Shape((6, 5)), fxir.Shape((5,), "int32"))
    assert fake_calls == [(3, 5), (6, 5)]
    assert not shapes.unknown


def test_a_fake_implementation_takes_symbolic_sizes():
    shapes = fxir.infer_shapes(traced(lambda x: halves(x)[0]), inputs=[("batch", "n")])
    assert shapes["getitem"].sizes == ("2*batch", "n")


def test_each_data_dependent_size_of_a_fake_implementation_is_a_new_symbol():
    fake_calls.clear()
    shapes = fxir.infer_shapes(traced(lambda x: (some(x), some(x.neg()))), inputs=[(3, 5)])
    assert [shapes[name].sizes for name in ("some_default", "some_default_1")] == [
        ("u0", 5),
        ("u1", 5),
    ]
    assert len(fake_calls) == 1


@pytest.mark.parametrize("function", [capped, lone])
def test_a_fake_implementation_that_branches_on_a_symbol_gives_no_answer(function):
    m = traced(lambda x: function(x))
    assert len(fxir.infer_shapes(m, inputs=[("n",)]).unknown) == 1
    assert not fxir.infer_shapes(m, inputs=[(9,)]).unknown


def test_a_fake_implementation_leaves_the_users_shape_environment_alone():
    program = export(Function(torch.sin), (torch.ones(4),), dynamic_shapes=({0: Dim("n")},))
    m = fxir.from_fx(program)
    env = find(m, "sin").meta["val"].fake_mode.shape_env
    before = list(env.guards), dict(env.var_to_range), dict(env.replacements)
    for function in (capped, halves):
        m.graph.call_function(function, (find(m, "sin"),))
    gm = m.to_fx()
    assert sizes(gm, "capped_default") is None
    assert find(gm, "halves_default").meta["val"][1].dtype == torch.int32
    assert (list(env.guards), dict(env.var_to_range), dict(env.replacements)) == before


def test_an_operator_without_a_fake_implementation_is_not_run(capsys):
    m = traced(lambda x: opaque(x))
    m.graph.call_function(aten._print.default, ("ran",))
    assert "opaque_default" in fxir.infer_shapes(m, inputs=[(3,)]).unknown
    assert not capsys.readouterr().out


def test_a_rule_for_plain_integers_gives_way_at_symbolic_sizes():
    ruled = define("ruled", "(Tensor x) -> Tensor", lambda x: x.new_empty(x.shape[0] + 1))
    fxir.register_operator(ruled, shape=lambda call: fxir.Shape((call[0].sizes[0] + 1,)))
    shapes = fxir.infer_shapes(traced(lambda x: ruled(x)), inputs=[("n",)])
    assert shapes["ruled_default"].sizes == ("n + 1",)


def test_a_fake_implementation_is_not_traced_by_the_callers_tracer():
    m = traced(lambda x: halves(x))

    def model(x):
        assert not fxir.infer_shapes(m, inputs=[(3, 5)]).unknown
        return x.sin()

    assert len(make_fx(model, tracing_mode="fake")(torch.ones(2)).graph.nodes) == 3


# ---- Sizes in a jit trace.


def grown_in_place(x):
    width = x.size(1)
    width *= 2
    return x.view(-1, width)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.view(x.size(0), -1),
        lambda x: x[:, : x.size(1) // 2],
        lambda x: x.reshape(x.size(0) * x.size(1), -1)[: 9 - x.size(0) % 3],
        lambda x: x.narrow(1, 0, torch.div(x.size(1) + 1, 2, rounding_mode="trunc")),
        lambda x: torch.arange(x.size(1)) * x.size(0) + x.view(x.numel())[0],
        lambda x: x * x.size(-1) ** -0.5,
        grown_in_place,
    ],
)
def test_sizes_in_a_jit_trace_are_followed(function):
    trace = torch.jit.trace(function, torch.ones(2, 6, 4))
    m, x = fxir.from_torchscript(trace), torch.randn(4, 8, 2)
    shapes = fxir.infer_shapes(m, inputs=[x])
    assert not shapes.unknown
    assert shapes["output"] == fxir.Shape(trace(x).shape, trace(x).dtype)
    assert "batch" in str(fxir.infer_shapes(m, inputs=[("batch", 8, 2)]))
    torch.testing.assert_close(m.to_fx()(x), trace(x))


@pytest.mark.filterwarnings("ignore")
def test_a_scripts_dtype_and_device_are_followed():
    @torch.jit.script
    def like(x):
        return torch.zeros(x.size(0), 3, dtype=x.dtype, device=x.device)

    m, x = fxir.from_torchscript(like), torch.ones(2, dtype=torch.int16)
    assert fxir.infer_shapes(m, inputs=[x])["output"] == fxir.Shape((2, 3), "int16")
    torch.testing.assert_close(m.to_fx()(x), like(x))


# ---- Inferred symbols in torch.


def pooled(x):
    y = F.max_pool2d(F.conv2d(x, x.new_ones(4, 3, 3, 3), stride=2, padding=1), 2, ceil_mode=True)
    return y[:, :, :5, 1::2].flatten(1)


SYMBOLIC = [
    pooled,
    lambda x: F.pad(x, (0, -x.shape[3] % 8)),
    lambda x: x.transpose(1, 3)[1:].reshape(-1, 3)[2:-2],
    lambda x: x.new_ones(torch.sym_max(x.shape[2], x.shape[3]), (x.shape[2] - 7) % x.shape[3]),
    lambda x: F.interpolate(x, scale_factor=1.5),
]


def evaluated(size, values):
    expr = getattr(getattr(size, "node", None), "expr", size)
    return size if expr is size else expr.subs({s: values[s.name] for s in expr.free_symbols})


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("has_hints", [False, True])
@pytest.mark.parametrize("function", SYMBOLIC)
def test_named_sizes_become_fake_tensors_that_torch_can_use(function, has_hints, is_saved):
    examples = (torch.ones(2, 3, 16, 20),) if has_hints else None
    m = fxir.from_fx(fx.symbolic_trace(function), examples)
    fxir.record_shapes(m, inputs=[("batch", 3, "h", "w")])
    gm = (fxir.from_bytes(m.to_bytes()) if is_saved else m).to_fx()
    value = gm.graph.output_node().args[0].meta["val"]
    values = {"batch": 5, "h": 37, "w": 11}
    expected = function(torch.ones(5, 3, 37, 11)).shape
    with value.fake_mode:
        doubled = torch.cat([value, value.relu()])
    assert [evaluated(size, values) for size in doubled.shape] == [2 * expected[0], *expected[1:]]


@pytest.mark.parametrize("is_saved", [False, True])
def test_data_dependent_symbols_stay_apart_from_those_that_torch_makes_next(is_saved):
    m = traced(lambda x: (x.nonzero()[:5], operator.mul(x.sum().item(), 2.0), x.any().item()))
    fxir.record_shapes(m, inputs=[("n", 3)])
    gm = (fxir.from_bytes(m.to_bytes()) if is_saved else m).to_fx()
    rows, number, truth = (node.meta["val"] for node in gm.graph.output_node().args[0])
    assert isinstance(number, torch.SymFloat)
    assert isinstance(truth, torch.SymBool)
    with rows.fake_mode:
        again, real = (rows + 1).nonzero(), rows.float().sum().item()
    assert not again.shape[0].node.expr.free_symbols & rows.shape[0].node.expr.free_symbols
    assert not real.node.expr.free_symbols & number.node.expr.free_symbols


def test_torch_is_not_asked_to_reshape_a_symbolic_tensor_in_place():
    """Its `squeeze_` would crash on a size that depends on data."""
    m = fxir.from_fx(torch.fx.symbolic_trace(lambda x: x[x.sum(1) > 0].squeeze_(0)))
    assert "squeeze_" in fxir.infer_shapes(m, inputs=[(3, 4)]).unknown
