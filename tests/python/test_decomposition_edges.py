"""Calls that the samples of torch's operator database lack: fields, devices, indices and dtypes."""

import collections
import operator

import pytest
import torch
import torch.nn.functional as F
from lowering_check import outside_core
from torch import fx
from torch._subclasses import FakeTensorMode

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")

aten = torch.ops.aten
SQUARE = torch.tensor([[1.0, 5.0, -2.0], [2.0, 0.5, 3.0], [-4.0, 1.0, 1.5]])
PAIR = torch.tensor([0, 2])


def lowered(function, *inputs):
    """With only the inputs' values recorded, so that the rules must give all others."""
    m = fxir.from_fx(fx.symbolic_trace(function))
    for node, value in zip(m.graph.nodes, inputs, strict=False):
        node.meta["val"] = value
    fxir.specialize(m)
    m.run_passes("functionalize,decompose")
    return m.to_fx()


def nodes_of(function, *inputs):
    return list(lowered(function, *inputs).graph.nodes)


def expect_as_eager(function, *inputs):
    traced = fx.symbolic_trace(function)
    recorded = fxir.from_fx(traced, inputs)
    recorded.run_passes("functionalize,decompose")
    for gm in (lowered(function, *inputs), recorded.to_fx()):
        torch.testing.assert_close(gm(*inputs), traced(*inputs), rtol=5e-3, atol=5e-3)


# ---- Fields of named tuples.


@pytest.mark.parametrize(
    "function",
    [
        torch.aminmax,
        torch.frexp,
        torch.slogdet,
        torch.svd,
        torch.linalg.svd,
        torch.linalg.qr,
        torch.linalg.lu,
        torch.linalg.lu_factor,
        torch.linalg.eigh,
        lambda x: x.sort(0),
        lambda x: torch.linalg.solve_ex(x, x + 1),
    ],
)
def test_each_field_of_a_result_is_its_own_item(function):
    fields = type(function(SQUARE)).__match_args__
    assert len(fields) > 1
    read = lambda x: [getattr(function(x), field) for field in fields]  # noqa: E731
    expect_as_eager(read, SQUARE)
    assert "builtins" not in {getattr(n.target, "__module__", "") for n in nodes_of(read, SQUARE)}


def test_the_fields_of_a_users_tuple_are_not_taken_for_torchs():
    sparse = collections.namedtuple("Sparse", "indices values")(PAIR, torch.ones(3))
    m = fxir.from_fx(fx.symbolic_trace(lambda pair: pair.values * 2), (sparse,))
    assert fxir.infer_shapes(m)["mul"] == fxir.Shape((3,), "float32")


@pytest.mark.parametrize(
    "function", [lambda x: x.max(0), torch.aminmax, torch.linalg.qr, lambda x: torch.sort(x * 2)]
)
def test_a_named_tuple_that_is_returned_keeps_its_fields(function):
    m = fxir.from_fx(fx.symbolic_trace(lambda x: {"result": function(x)}), (SQUARE,))
    (note,) = m.run_passes("decompose")[0].notes
    assert "return the fields instead" in note
    got, want = m.to_fx()(SQUARE)["result"], function(SQUARE)
    assert type(got) is type(want)
    torch.testing.assert_close(got, want)


def test_a_plain_tuple_that_is_returned_is_lowered():
    function = lambda x: (torch.var_mean(x, 0), x.split(2), aten.aminmax(x))  # noqa: E731
    assert outside_core(lowered(function, SQUARE)) == set()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.split(2),
        lambda x: x.chunk(2)[:1],
        lambda x: x.tensor_split(2) + (x,),  # noqa: RUF005
        lambda x: aten.split(x, 2),
    ],
)
def test_pieces_are_returned_in_a_tuple_or_a_list_as_before(function):
    gm = lowered(function, SQUARE)
    assert type(gm(SQUARE)) is type(function(SQUARE))
    assert outside_core(gm) == set()
    expect_as_eager(function, SQUARE)


@fx.wrap
def class_of(value):
    return (type(value).__name__,)


def test_an_unknown_call_gets_and_joins_the_same_classes():
    def function(x):
        return class_of(x.chunk(2)[:1]), class_of(x.shape * 2), (x.split(2) + class_of(x))[-1]

    assert lowered(function, SQUARE)(SQUARE) == function(SQUARE)


def test_sizes_stay_a_torch_size_for_a_call_that_can_tell():
    expect_as_eager(lambda x: x.new(x.shape[1:] + (2,)).shape, SQUARE)  # noqa: RUF005
    count = lambda x: x * x.shape[1:].numel() + x.size().numel()  # noqa: E731
    expect_as_eager(count, SQUARE)
    assert outside_core(lowered(count, SQUARE)) == set()


# ---- Devices.


@pytest.mark.parametrize(
    ("source", "function", "destination"),
    [
        ("cpu", lambda x: x.cuda(None), "cuda"),
        ("cpu", lambda x: x.cuda(1), "cuda:1"),
        ("cuda:10", lambda x: x.to("cuda:1"), "cuda:1"),
        ("cuda:1", lambda x: x.cuda(), "cuda"),
        ("cuda:0", lambda x: x.cuda(), None),
        ("cuda:1", lambda x: x.cuda(1), None),
    ],
)
def test_only_a_move_to_the_same_device_is_dropped(source, function, destination):
    with FakeTensorMode():
        x = torch.empty(2, device=source)
    moves = [str(n.kwargs["device"]) for n in nodes_of(function, x) if "device" in n.kwargs]
    assert moves == ([destination] if destination else [])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.to(0),
        lambda x: x.to(x.dim()),
        lambda x: x.to(device=1, dtype=torch.half),
        lambda x: x.new_ones(2, 2, device=0),
    ],
)
def test_a_device_that_is_a_number_is_not_taken_for_the_cpu(function):
    calls = nodes_of(lambda x: function(x).tril(), SQUARE)
    assert any(node.op == "call_method" for node in calls)
    assert all(node.kwargs.get("device") != torch.device("cpu") for node in calls)


# ---- Indices.


def assigned(x, index, value):
    copy = x.clone()
    x.tracer.create_proxy("call_function", operator.setitem, (copy, index, value), {})
    return copy


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[[]],
        lambda x, i: x[:, [[], []]],
        lambda x, i: assigned(x, [], 1),
        lambda x, i: assigned(x, 0, x[None, 1:2]),
        lambda x, i: assigned(x, i, x[None, None, 1:]),
        lambda x, i: assigned(x, (None, i, ..., 0), x[None, None, 0, 1:]),
        lambda x, i: assigned(x, x > 4, x[:1, :1]),
    ],
)
def test_an_index_may_be_empty_and_a_value_have_surplus_dimensions(function):
    expect_as_eager(function, SQUARE, PAIR)


def test_upsampling_takes_a_scale_as_its_kernel_does():
    function = lambda x: aten.upsample_nearest2d(x, [3, 6], 1.2, 2.3)  # noqa: E731
    expect_as_eager(function, SQUARE[None, None])
    assert outside_core(lowered(function, SQUARE[None, None])) == set()


# ---- Dtypes.


@pytest.mark.parametrize(
    "loss",
    [
        F.l1_loss,
        F.huber_loss,
        F.soft_margin_loss,
        F.hinge_embedding_loss,
        F.binary_cross_entropy_with_logits,
        F.cross_entropy,
    ],
)
def test_a_loss_of_two_dtypes_has_that_of_its_kernel(loss):
    function = lambda x, y: loss(x, y)  # noqa: E731
    for inputs in ((SQUARE, SQUARE.T.double()), (SQUARE.double(), SQUARE.T)):
        expect_as_eager(function, *inputs)
        assert outside_core(lowered(function, *inputs)) == set()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: F.mse_loss(x, x * 2, weight=x.double()),
        lambda x, n: F.l1_loss(x, x.double().sum()),
        lambda x, n: F.margin_ranking_loss(n, n // 2, n),
        lambda x, n: F.linear(n[None], n, n.sum()),
        lambda x, n: torch.einsum("ij,kl->i", n, n),
        lambda x, n: torch.einsum("ij,ij->j", n, n[:1]),
        lambda x, n: torch.block_diag(x, x.double().sum()),
        lambda x, n: F.cosine_similarity(x, x.double().sum()),
        lambda x, n: F.multilabel_soft_margin_loss(x, x, x[0].double()),
        lambda x, n: F.multilabel_soft_margin_loss(x, x * 1j),
        lambda x, n: F.binary_cross_entropy_with_logits(x, x * 1j),
        lambda x, n: 70000 / (x * 9).half(),
        lambda x, n: 300 / n,
        lambda x, n: torch.trapezoid(n),
        lambda x, n: torch.trapezoid(x[0], x[:, :2]),
    ],
)
def test_dtypes_are_promoted_as_in_torch(function):
    expect_as_eager(function, SQUARE, (SQUARE.abs() * 50).byte())


# ---- Degenerate calls.


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.cross_entropy(x[:, :0], x[:, :0]).isnan(),
        lambda x: F.pixel_unshuffle(x[None, :0], 3),
        lambda x: torch.addmv(x[0], x.log(), x[1], alpha=0).isnan(),
    ],
)
def test_an_empty_tensor_or_a_factor_of_zero_gives_what_the_kernel_does(function):
    x = SQUARE.clone()
    torch.testing.assert_close(lowered(function, x)(x), function(x))


@pytest.mark.parametrize(
    "layer",
    [torch.nn.BatchNorm1d(4, track_running_stats=False), torch.nn.InstanceNorm1d(4, affine=True)],
)
def test_a_norm_by_the_batch_takes_an_open_size_of_zero(layer):
    torch.manual_seed(0)
    for weight in layer.parameters():
        torch.nn.init.normal_(weight)
    sizes = [{0: torch.export.Dim.AUTO, 2: torch.export.Dim.AUTO}]
    m = fxir.from_fx(torch.export.export(layer, (torch.ones(3, 4, 5),), dynamic_shapes=sizes))
    assert fxir.decompose(m) == []
    for x in (torch.randn(2, 4, 6), torch.randn(3, 4, 0)):
        torch.testing.assert_close(m.to_fx()(x), layer(x))


def test_a_write_through_a_conjugate_leaves_its_base_unmarked():
    def body(x):
        y = torch.complex(x, x + 1)
        aten._conj(y).add_(1j)
        return torch.view_as_real(y)

    expect_as_eager(body, SQUARE)


# ---- The operators that captured models call most, for inference and for training.

COMMON = """
    _log_softmax _log_softmax_backward_data _safe_softmax _softmax _softmax_backward_data
    _unsafe_view __and__.Tensor abs adaptive_avg_pool2d add.Tensor addmm alias any.dim arange
    argsort.stable batch_norm bernoulli bmm cat chunk clamp clone contiguous conv1d conv2d
    convolution convolution_backward cos cumsum detach diff div.Scalar div.Tensor dropout embedding
    empty.memory_format empty_like eq.Scalar eq.Tensor expand flatten.using_ints full_like ge.Scalar
    gelu gelu_backward gt.Scalar index.Tensor index_put item layer_norm le.Tensor lift_fresh_copy
    linear log logical_not lt.Scalar lt.Tensor mT matmul max max_pool2d max_pool2d_with_indices
    max_pool2d_with_indices_backward mean mean.dim min.other mm mul.Scalar mul.Tensor
    native_batch_norm native_batch_norm_backward native_dropout_backward native_layer_norm
    native_layer_norm_backward ne.Scalar neg new_ones new_zeros nll_loss_backward nll_loss_forward
    nonzero ones ones_like permute pow.Tensor_Scalar relu repeat repeat_interleave.self_int reshape
    rsqrt scaled_dot_product_attention select.int select_backward silu sin slice.Tensor
    slice_backward softmax.int split.Tensor squeeze.dim squeeze.dims sub.Tensor sum sum.dim_IntList
    sym_size.int t tanh threshold_backward to.dtype to.dtype_layout topk transpose.int type_as
    unsqueeze view where.ScalarOther where.self zeros zeros_like
    prims::broadcast_in_dim prims::div prims::sub prims::sum
"""


def test_each_common_operator_has_a_shape_rule_and_is_core_or_has_a_decomposition():
    known = fxir.list_operators()
    known |= {synonym: info for info in known.values() for synonym in info.spellings}
    lacking = []
    for entry in COMMON.split():
        name, _, overload = entry.partition(".")
        space, _, base = name.rpartition("::")
        tags = operator.attrgetter(f"{space or 'aten'}.{base}.{overload or 'default'}.tags")
        info = known[name]
        if not info.has_shape_rule or not (
            torch.Tag.core in tags(torch.ops) or info.has_decomposition
        ):
            lacking.append(entry)
    assert lacking == []


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: 300 % x, torch.tensor([7, -3], dtype=torch.int8)),
        (lambda x: 2**31 % x, torch.tensor([7, -3], dtype=torch.int32)),
        (lambda x: x.xlogy(1e39), SQUARE),
        (lambda x: torch.trapezoid(x), torch.tensor([1, 20_000, 20_000, 2], dtype=torch.int16)),
    ],
)
def test_a_number_past_the_range_of_a_dtype_gives_what_the_kernel_does(function, x):
    expect_as_eager(function, x)
