"""`decompose` on whole modules from each front end, its options, and users' decompositions."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from corpus.models import Fn
from lowering_check import outside_core
from torch import fx, nn

import fxir

aten = torch.ops.aten


def calling(layer, args, kwargs):
    """A graph that calls the layer as a whole, with a placeholder for each tensor."""
    graph, inputs = fx.Graph(), []

    def placeholder(value):
        if not isinstance(value, torch.Tensor):
            return value
        inputs.append(value)
        return graph.placeholder(f"x{len(inputs)}")

    graph.output(graph.call_module("layer", *fx.node.map_aggregate((args, kwargs), placeholder)))
    return fx.GraphModule({"layer": layer}, graph), tuple(inputs)


def lowered(m):
    m.run_passes("functionalize")
    assert fxir.decompose(m) == []
    program = m.to_exported_program()
    program.validate()
    assert outside_core(program.graph_module) == set()
    return program.module()


def targets(m):
    return [str(node.target) for node in m.graph.nodes if node.op == "call_function"]


def assert_same(module, reference, *inputs):
    results = []
    for each in (module, reference):
        torch.manual_seed(1)
        results.append(torch.utils._pytree.tree_leaves(each(*copy.deepcopy(inputs))))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4, equal_nan=True)


def r(*sizes):
    return torch.randn(sizes, generator=torch.Generator().manual_seed(sum(sizes)))


CAUSAL = torch.ones(3, 3, dtype=torch.bool).triu(1)
PADDING = torch.tensor([[False, False, True], [False, False, False]])
SEQUENCE = r(3, 2, 4)


def case(layer, *args, **kwargs):
    return pytest.param(layer, args, kwargs, id=type(layer).__name__)


LAYERS = [
    case(nn.Linear(4, 3), r(2, 5, 4)),
    case(nn.Linear(4, 3, bias=False), r(4)),
    case(nn.Bilinear(4, 3, 2), r(5, 4), r(5, 3)),
    case(nn.Conv1d(2, 4, 4, padding="same", groups=2), r(2, 7)),
    case(nn.Conv2d(2, 3, (2, 3), padding="same", padding_mode="reflect"), r(1, 2, 5, 5)),
    case(nn.Conv2d(2, 3, 3, 2, (1, 2), padding_mode="circular"), r(2, 5, 5)),
    case(nn.ConvTranspose2d(2, 3, 3, 2, 1), r(1, 2, 4, 4), output_size=[8, 7]),
    case(nn.Unfold(2, 2, 1, (1, 2)), r(2, 3, 5, 6)),
    case(nn.BatchNorm1d(3, momentum=None).eval(), r(4, 3)),
    case(nn.BatchNorm2d(3, track_running_stats=False).eval(), r(2, 3, 2, 2)),
    case(nn.InstanceNorm1d(3, affine=True), r(3, 5)),
    case(nn.InstanceNorm2d(3), r(3, 3, 4)),
    case(nn.InstanceNorm2d(3, track_running_stats=True).eval(), r(2, 3, 3, 4)),
    case(nn.GroupNorm(2, 4), r(2, 4, 3)),
    case(nn.LayerNorm([3, 4], bias=False), r(2, 3, 4)),
    case(nn.RMSNorm(4), r(2, 4)),
    case(nn.LocalResponseNorm(2, alpha=1.0), r(2, 4, 3)),
    case(nn.Embedding(5, 2, padding_idx=-1, norm_type=1.0), torch.tensor([[4, 0]])),
    case(nn.Unflatten(1, (2, -1)), r(2, 6)),
    case(nn.PixelShuffle(2), r(8, 2, 3)),
    case(nn.Dropout(0.5), r(4, 4)),
    case(nn.Identity(), r(2)),
    case(nn.LSTM(4, 3, 2, bidirectional=True, proj_size=2), SEQUENCE),
    case(nn.LSTM(4, 3, batch_first=True), r(5, 4), (r(1, 3), r(1, 3) + 1)),
    case(nn.GRU(4, 3, 2, bias=False, batch_first=True, dropout=0.5), SEQUENCE, r(2, 3, 3)),
    case(nn.RNN(4, 3, nonlinearity="relu"), SEQUENCE),
    case(nn.LSTMCell(4, 3), r(4)),
    case(nn.GRUCell(4, 3), r(2, 4), r(2, 3)),
    case(nn.RNNCell(4, 3, bias=False), r(2, 4)),
    case(nn.MultiheadAttention(4, 2), SEQUENCE, r(3, 2, 4) + 1, SEQUENCE, PADDING, True, CAUSAL),
    case(
        nn.MultiheadAttention(4, 2, 0.5, add_bias_kv=True, add_zero_attn=True, kdim=2, vdim=5),
        *(r(3, 4), r(6, 2), r(6, 5)),
        attn_mask=r(2, 3, 6),
        average_attn_weights=False,
    ),
    case(
        nn.TransformerEncoderLayer(4, 2, 6, activation="gelu", norm_first=True).eval(),
        SEQUENCE,
        CAUSAL,
        is_causal=True,
    ),
    case(
        nn.Transformer(4, 2, 2, 1, 6, activation=nn.SiLU(), batch_first=True).eval(),
        *(r(2, 3, 4), r(2, 3, 4) + 1),
        tgt_mask=CAUSAL,
        src_key_padding_mask=PADDING,
        memory_key_padding_mask=PADDING,
    ),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("layer", "args", "kwargs"), LAYERS)
def test_a_layer_becomes_a_program_of_core_aten(layer, args, kwargs):
    gm, inputs = calling(layer, args, kwargs)
    module = lowered(fxir.from_fx(gm, inputs))
    assert "_assert_tensor_metadata" not in module.code
    assert_same(module, gm, *inputs)


def test_a_program_checks_its_open_sizes_without_asserts():
    m = fxir.from_fx(fx.symbolic_trace(lambda x, y: x * y))
    fxir.specialize(m, inputs=[("n", 3), ("n", 3)])
    module = lowered(m)
    assert module(r(5, 3), r(5, 3)).shape == (5, 3)
    for sizes in ((1, 3), (5, 1)):
        with pytest.raises((AssertionError, RuntimeError)):
            module(r(5, 3), r(*sizes))


def assigns(x):
    y = x.clone()
    y[:, 1:].add_(x[:, :1])
    return y


PYTHON = {
    "slices": lambda x: x[1:, None, ..., -1] + x[0, 0, ::2][1],
    "tensor indices": lambda x: x[[1, 0], :, x.argmax(-1)[:, 0]],
    "attributes": lambda x: x[0].T @ x.mT[1].mT.data + x.max(-1).values.sum() * x.ndim,
    "sizes": lambda x: x.transpose(0, 1).reshape(x.shape[1:] + (-1,)).view(x.size(0), -1),
    "pieces": lambda x: (
        torch.cat(x.chunk(2, -1)[::-1], 1) + torch.stack(x.unbind(1), 1)[..., :2].sum()
    ),
    "numbers first": lambda x: (1 - x) / 2**x + (0 < x) + 3 // (x.abs() + 1),  # noqa: SIM300
    "conversions": lambda x: x.half().to(x).long().type_as(x).contiguous().cpu(),
    "data": lambda x: x + x.new_tensor([[1, 2, 3, 4.5]]) + torch.zeros_like(x),
    "einsum": lambda x: torch.einsum("bij,bik,...jj->bk", x, x, x[:, :, :3].new_ones(4, 4)),
    "assignment": assigns,
}


@pytest.mark.parametrize("name", PYTHON)
def test_traced_python_becomes_a_program_of_core_aten(name):
    function, x = PYTHON[name], r(2, 3, 4)
    model = type("Model", (nn.Module,), {"forward": lambda self, x: function(x)})()
    module = lowered(fxir.capture(model, (x,), front_end="trace"))
    assert_same(module, function, x)
    assert_same(module, function, x.permute(2, 0, 1).contiguous().permute(1, 2, 0))
    with pytest.raises((AssertionError, RuntimeError)):
        module(r(2, 3, 8))


def test_an_input_that_is_no_tensor_is_fixed_with_a_check(tmp_path):
    def attend(x, mask=None, is_causal=False, scale=0.5):
        return F.scaled_dot_product_attention(x, x, x, mask, is_causal=is_causal, scale=scale)

    x = r(2, 3, 4)
    m = fxir.from_fx(fx.symbolic_trace(attend), (x, None, True, 0.25))
    assert_same(lowered(m), attend, x, None, True, 0.25)
    assert m.run_passes("decompose")[0].changes == 0
    for others in ((CAUSAL, True, 0.25), (None, False, 0.25), (None, True)):
        with pytest.raises(RuntimeError, match="the graph was lowered for"):
            m.to_fx()(x, *others)
        with pytest.raises((AssertionError, RuntimeError, ValueError)):
            lowered(m)(x, *others)
    fxir.save(m, tmp_path / "m.pt2")
    assert_same(torch.export.load(tmp_path / "m.pt2").module(), attend, x, None, True, 0.25)


@pytest.mark.parametrize(
    ("example", "other"), [(2, 2.0), (2.0, 2), (1, True), (True, 1), ([0.5, (2,)], [0.5, (2.0,)])]
)
def test_a_fixed_number_is_told_from_an_equal_one_of_another_type(example, other):
    def scale(x, n):
        return x * (n[1][0] if isinstance(example, list) else n)

    x = torch.tensor([True, False])
    m = fxir.from_fx(fx.symbolic_trace(scale), (x, example))
    assert fxir.decompose(m) == []
    assert m.run_passes("decompose")[0].changes == 0
    m.run_passes("fold_constants,simplify,cse,dce")
    torch.testing.assert_close(m.to_fx()(x, example), scale(x, example))
    with pytest.raises(RuntimeError, match="dtype mismatch"):
        m.to_fx()(x, other)
    m.run_passes("strip_checks")
    assert [node.op for node in m.graph.nodes].count("call_function") == 1


def test_an_input_that_no_constant_can_stand_for_stays():
    def fill(x, sizes, value):
        sizes.append(3)
        return x.expand(sizes), x.masked_fill(x > 0, value)

    x, nan = torch.ones(1), float("nan")
    m = fxir.from_fx(fx.symbolic_trace(fill), (x, [2], nan))
    m.run_passes("decompose")
    torch.testing.assert_close(m.to_fx()(x, [2], nan), fill(x, [2], nan), equal_nan=True)


def test_a_computed_dtype_stays_a_dtype():
    graph, x = fx.Graph(), torch.arange(2)
    given = graph.placeholder("x")
    dtype = graph.call_function(torch.result_type, (given, 1.0))
    wider = graph.call_function(torch.promote_types, (torch.int8, torch.float64))
    graph.output([graph.call_method("to", (given, each)) for each in (dtype, wider)])
    m = fxir.from_fx(fx.GraphModule({}, graph), (x,))
    m.run_passes("decompose")
    torch.testing.assert_close(m.to_fx()(x), [x.float(), x.double()])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 16)

    def forward(self, x):
        q, k = self.project(x).unflatten(-1, (4, 4)).transpose(1, 2).split([2, 2], 1)
        y = F.scaled_dot_product_attention(q, k[:, :1], k[:, 1:], is_causal=True, enable_gqa=True)
        return F.silu(y.transpose(1, 2).flatten(2)).roll(1, 1).flatten(0, 1)


@pytest.fixture(scope="module")
def block():
    sizes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length")}
    return torch.export.export(Block(), (r(2, 3, 8),), dynamic_shapes=(sizes,))


def test_symbolic_sizes_stay_open(block):
    module = lowered(fxir.from_fx(block))
    for x in (r(2, 3, 8), r(1, 1, 8), r(5, 1, 8), r(7, 4, 8).transpose(0, 1)):
        assert_same(module, block.module(), x)


def test_each_new_node_has_a_value_a_scope_and_a_trace(block):
    m = fxir.from_fx(block)
    fxir.decompose(m)
    calls = [node for node in m.to_exported_program().graph.nodes if node.op == "call_function"]
    assert all({"val", "nn_module_stack", "stack_trace"} <= node.meta.keys() for node in calls)
    (product,) = (node for node in calls if node.target is aten.addmm.default)
    assert [path for path, _ in product.meta["nn_module_stack"].values()][-1] == "project"
    assert m.run_passes("decompose")[0].changes == 0


@pytest.mark.parametrize(
    "operator", ["linear", "linear.default", "aten::linear", aten.linear, F.linear, nn.Linear]
)
def test_a_kept_operator_is_only_spelled_as_aten(operator):
    m = fxir.from_fx(fx.symbolic_trace(nn.Sequential(nn.Linear(4, 4), nn.SiLU())), (r(2, 4),))
    assert fxir.decompose(m, keep=[operator]) == []
    assert targets(m)[-3:] == ["aten.linear.default", "aten.sigmoid.default", "aten.mul.Tensor"]


def test_an_operator_is_kept_within_another():
    gm, inputs = calling(nn.TransformerEncoderLayer(4, 2, 6).eval(), (SEQUENCE,), {})
    m = fxir.from_fx(gm, inputs)
    m.run_passes("decompose{keep=scaled_dot_product_attention keep=layer_norm}")
    kept = {"aten.scaled_dot_product_attention.default", "aten.layer_norm.default"}
    assert outside_core(m.to_fx()) == kept
    assert_same(m.to_fx(), gm, *inputs)


def test_a_name_that_is_no_operator_is_refused():
    m = fxir.from_fx(fx.symbolic_trace(nn.ReLU()))
    with pytest.raises(fxir.Error, match="linear"):
        fxir.decompose(m, keep=["linaer"])


def test_what_is_left_is_listed_with_the_reason():
    m = fxir.from_fx(fx.symbolic_trace(lambda x: x.neg().add_(1).lgamma()), (r(2),))
    assert [(each.name, each.reason) for each in fxir.decompose(m)] == [
        ("add", "it writes to a tensor; run functionalize first"),
        ("lgamma", "it has no decomposition"),
    ]
    known = fxir.list_operators()
    assert (known["lgamma"].has_decomposition, known["flatten"].has_decomposition) == (False, True)
    unsized = fxir.from_fx(fx.symbolic_trace(lambda x: x.flatten()))
    (report,) = unsized.run_passes("decompose")
    assert list(report.notes) == [
        "flatten is left at 'flatten': the shapes of its inputs are not known"
    ]


def test_gradients_are_those_of_the_model():
    model = nn.Sequential(nn.Conv1d(2, 4, 2), nn.GroupNorm(2, 4), nn.SiLU(), nn.Linear(4, 2))
    module = lowered(fxir.from_fx(fx.symbolic_trace(model), (r(3, 2, 5),)))
    x = r(3, 2, 5).requires_grad_()
    gradients = [
        torch.autograd.grad(each(x).square().sum(), [x, *each.parameters()])
        for each in (module, model)
    ]
    torch.testing.assert_close(*gradients)


def masks(keep, x):
    def cell(row, column, position):
        return (position <= column + 1) & keep[row, position] | row.new_zeros((), dtype=torch.bool)

    for dims in ((None, None, 0), (None, 0, None), (0, None, None)):
        cell = torch.vmap(cell, dims)
    positions = torch.arange(keep.shape[1])
    return cell(torch.arange(keep.shape[0]), positions, positions) * x.sum()


def members(keep, x):
    def member(row, flags):
        table = (row[:, None] @ row[None]).softmax(0).index_put((flags.long()[:1],), row * 2)
        return torch.cat([aten.index(table, [None, flags.long()]).t(), table]).sum(-1) + row.amax(0)

    return torch.vmap(member, out_dims=1)(x, keep)


@pytest.mark.parametrize("function", [masks, members])
def test_vmap_is_removed(function):
    if function is masks and torch.__version__ < "2.11":
        pytest.skip("this torch cannot export an index within vmap")
    sizes = dict.fromkeys([0, 1], torch.export.Dim.AUTO)
    example = (r(3, 4) > 0, r(3, 4))
    program = torch.export.export(
        Fn(function), example, dynamic_shapes=((sizes, sizes),), strict=function is members
    )
    module = lowered(fxir.from_fx(program))
    assert_same(module, function, *example)
    if function is masks:  # torch fixes the other's sizes.
        assert_same(module, function, r(5, 2) > 0, r(5, 2))


def test_vmap_of_another_operator_is_unrolled_or_left():
    model = Fn(torch.vmap(lambda x: F.pad(x, (1, 2))))
    assert_same(lowered(fxir.from_fx(torch.export.export(model, (r(2, 3),)))), model, r(2, 3))
    m = fxir.from_fx(torch.export.export(model, (r(40, 3),)))
    assert "has no form for a batch" in fxir.decompose(m)[0].reason
    assert_same(m.to_fx(), model, r(40, 3))


# ---- Users' decompositions.


@torch.library.custom_op("decompose_test::pool", mutates_args=())
def pool(x: torch.Tensor, groups: int, *, scale: float = 1.0) -> torch.Tensor:
    return x.reshape(len(x), groups, -1).mean(-1) * scale


pool.register_fake(lambda x, groups, scale=1.0: x.new_empty(x.shape[0], groups))


def with_rule(rule):
    fxir.register_operator(pool, decomposition=rule)
    model, sizes = Fn(lambda x: pool(x, 2, scale=3.0)), {0: torch.export.Dim("batch")}
    return fxir.from_fx(torch.export.export(model, (r(3, 4),), dynamic_shapes=((sizes,),)))


def test_a_decomposition_is_written_in_torch():
    def rule(x, groups, *, scale):
        assert (x.dim(), x.shape[1], x.dtype, groups) == (2, 4, torch.float32, 2)
        assert isinstance(x, torch.Tensor) and not torch.is_tensor(x.shape[0])
        halves = x.reshape(x.shape[0] * groups, -1).unbind(1)
        return scale * torch.stack(halves).mean(0).view(-1, groups)

    assert_same(lowered(with_rule(rule)), lambda x: pool(x, 2, scale=3.0), r(5, 4))


def test_a_decomposition_passes_a_symbolic_size_as_torch_takes_any():
    def rule(x, groups, *, scale):
        n = x.shape[0]
        sized = torch.zeros(n, 2) + torch.ones(n * 1, 2) + torch.full((n, 2), n)
        return sized + torch.tensor([1.0, 2.0]).expand(n, 2) + torch.arange(n)[:, None] / n

    m = with_rule(rule)
    assert fxir.decompose(m) == []
    for module in (m.to_fx(), m.to_exported_program().module()):
        assert_same(module, lambda x: rule(x, 2, scale=3.0), r(5, 4))


def test_a_check_in_a_decomposition_is_made_at_each_call():
    def rule(x, *_):
        torch._check(x.shape[1] == 4)
        torch._check(x.shape[0] % 7 != 0, lambda: f"{x.shape[0]} rows")
        return x[:, :2] * 2

    m = with_rule(rule)
    assert fxir.decompose(m) == []
    m.run_passes("dce")
    for module in (m.to_fx(), m.to_exported_program().module()):
        assert_same(module, rule, r(5, 4))
        with pytest.raises(RuntimeError, match="a check of a decomposition failed"):
            module(r(7, 4))


def adds_through_a_view(x, *_):
    result = x[:, :2] * 2
    column = result[:, 0]
    column += 1
    return result


def sets_an_item(x, *_):
    result = x[:, :2] * 2
    result[:, 0] = 1
    return result


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (lambda x, *_: NotImplemented, "it has no decomposition"),
        (lambda x, *_: x * 2, "its decomposition gives float32"),
        (lambda x, *_: x[:, :2] if x.shape[0] > 4 else x[:, 2:], "on a symbolic size"),
        (lambda x, *_: x[:, :2] * round(x.shape[0] / 2), "on a symbolic size"),
        (lambda x, *_: x[:, :2] * math.floor(x.shape[0]), "on a symbolic size"),
        (lambda x, *_: x[:, :2].mul_(2), "its rule writes"),
        (adds_through_a_view, "its rule writes"),
        (sets_an_item, "its rule writes"),
        (lambda x, *_: x[:, :2] + torch.rand(2), "drawn only once"),
        (lambda x, *_: torch.as_tensor(x, dtype=torch.int64), "reads a tensor's data"),
        (lambda x, *_: x[:, :2] if x.grad_fn is None else x[:, 2:], "reads `grad_fn`"),
        (lambda x, *_: torch.stack([row[:2] for row in x]), "on a symbolic size"),
        (lambda x, *_: x @ x.new_ones(3, 2), "cannot be multiplied"),
    ],
)
def test_a_decomposition_that_does_not_fit_leaves_the_call(rule, reason):
    m = with_rule(rule)
    before = targets(m)
    (left,) = fxir.decompose(m)
    assert left.name == "decompose_test::pool"
    assert reason in left.reason
    assert targets(m) == before


def test_a_decomposition_that_raises_leaves_a_valid_graph():
    kept = []
    m = with_rule(lambda x, *_: kept.append(x.neg()) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fxir.decompose(m)
    assert_same(m.to_fx(), lambda x: pool(x, 2, scale=3.0), r(3, 4))
    with pytest.raises(fxir.Error, match="after it returned"):
        kept[0].neg()
