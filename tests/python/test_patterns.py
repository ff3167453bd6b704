"""Patterns as people write them, in graphs as front ends record them."""

import copy
import functools
import operator

import pytest
import torch
import torch.nn.functional as F
from corpus.hard_cases import Net
from torch import fx, nn

import fxir
from fxir._front_ends.simple_functions import trace_if_simple

aten = torch.ops.aten
X = torch.linspace(-1, 2, 24).reshape(2, 3, 4)


def traced(model):
    return fxir.from_fx(fx.symbolic_trace(model))


def exported(function, *inputs, dynamic=False):
    shapes = None
    model = function if isinstance(function, nn.Module) else Net(lambda _, *args: function(*args))
    if dynamic:
        shapes = torch.export.ShapesCollection()
        shapes[inputs[0]] = {0: torch.export.Dim("batch")}
    return fxir.from_fx(torch.export.export(model, inputs, dynamic_shapes=shapes))


def targets(module):
    return [node.target for node in module.graph.nodes if node.op.startswith("call_")]


class RMSNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(4))

    def forward(self, x):
        return with_casts(x, self.weight, 1e-6)


def with_casts(x, weight, eps):
    return with_dtype_input(x, weight, eps, x.dtype)


def with_dtype_input(x, weight, eps, dtype):
    h = x.to(torch.float32)
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(dtype)


def without_casts(x, weight, eps):
    return weight * (x * torch.rsqrt(x.pow(2).mean(2, keepdim=True) + eps))


def fused(x, weight, eps):
    return F.rms_norm(x, (x.shape[-1],), weight, eps)


class Blocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.fc, self.last = RMSNorm(), nn.Linear(4, 4), RMSNorm()

    def forward(self, x):
        return self.last(x + self.fc(self.first(x)))


@functools.cache
def blocks(form):
    model = Blocks().to(torch.bfloat16 if form == "bfloat16" else torch.float32)
    x = X.to(model.fc.weight.dtype)
    program = torch.export.export(model, (x,))
    return model, x, fxir.from_fx(program.run_decompositions() if form == "core" else program)


@pytest.mark.parametrize("form", ["raw", "core", "bfloat16"])
@pytest.mark.parametrize("pattern", [with_casts, with_dtype_input, without_casts, RMSNorm])
def test_rms_norm_is_found_however_it_is_written(form, pattern):
    _, x, module = blocks(form)
    matches = fxir.find_pattern(module, pattern)
    assert len(matches) == (0 if (form, pattern) == ("bfloat16", without_casts) else 2)
    if pattern is with_dtype_input:
        assert matches[0]["dtype"] == x.dtype


@pytest.mark.parametrize("form", ["raw", "core"])
@pytest.mark.parametrize("pattern", [with_casts, without_casts])
def test_a_fused_norm_computes_and_refuses_the_same(form, pattern):
    model, x, module = blocks(form)
    module = copy.deepcopy(module)
    assert len(fxir.replace_pattern(module, pattern, fused)) == 2
    assert aten.rsqrt.default not in targets(module)
    torch.testing.assert_close(module.to_fx()(x), model(x))
    with pytest.raises(RuntimeError, match="dtype mismatch"):
        module.to_fx()(x.double())


def asserts_of(module):
    nodes = module.graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default)
    return [(node.args[0].name, sorted(node.kwargs)) for node in nodes]


def test_an_assert_inside_a_match_moves_to_a_value_that_stays():
    module = exported(lambda x: x * x.sigmoid().float(), X)
    (match,) = fxir.replace_pattern(module, lambda a: a * a.sigmoid(), F.silu)
    assert asserts_of(module) == [(match["a"].name, ["device", "layout"])]

    module = exported(lambda x: (x @ x.mT).float().relu(), X)
    (match,) = fxir.replace_pattern(module, lambda a, b: (a @ b).relu(), lambda a, b: F.relu(a @ b))
    assert (match.replacements[-1].name, ["dtype"]) in asserts_of(module)
    with torch.autocast("cpu"), pytest.raises(RuntimeError, match="dtype mismatch"):
        module.to_fx()(X)


def test_an_assert_that_cannot_move_keeps_its_match():
    module = exported(lambda x: (x @ x.mT).float().softmax(-1), X)
    rule = [lambda a, b: (a @ b).softmax(-1)] * 2
    assert len(fxir.find_pattern(module, rule[0])) == 1
    (reason,) = fxir.explain_pattern(module, *rule).values()
    assert "asserts the dtype of 'matmul'" in reason


def test_an_example_proves_no_cast_idle_and_no_rank():
    module = fxir.from_fx(fx.symbolic_trace(lambda x: x.exp().float().softmax(2)), (X,))
    assert fxir.find_pattern(module, lambda a: a.exp().softmax(2)) == []
    (reason,) = fxir.explain_pattern(module, lambda a: a.softmax(-1)).values()
    assert "the rank is not proved" in reason
    fxir.specialize(module)
    assert len(fxir.find_pattern(module, lambda a: a.exp().softmax(-1))) == 1


@pytest.mark.parametrize(
    ("model", "same", "other"),
    [
        (lambda x: x.sum((0, 2)), lambda a: a.sum((-3, -1)), lambda a: a.sum((0, -2))),
        (lambda x: x.unsqueeze(3), lambda a: a.unsqueeze(-1), lambda a: a.unsqueeze(-2)),
        (lambda x: x.unsqueeze(2), lambda a: a.unsqueeze(-2), lambda a: a.unsqueeze(-1)),
        (lambda x: x.transpose(-1, -2), lambda a: a.transpose(2, 1), lambda a: a.transpose(0, 1)),
        (lambda x: x / x.size(1), lambda a: a / a.shape[-2], lambda a: a / a.shape[-1]),
        (lambda x: x * (x.size(2) // 2), lambda a: a.size(-1) // 2 * a, lambda a: a.size(-1) * a),
        (lambda x: x.sin() / x.size(0), lambda a: a / a.shape[0], lambda a: a / a.shape[1]),
        (
            lambda x: x.sin().expand(x.shape),
            lambda a: a.expand(a.shape),
            lambda a: a.expand(a.shape[1:]),
        ),
    ],
)
def test_axes_and_sizes_match_by_value(model, same, other):
    module = exported(model, X, dynamic=True)
    assert fxir.find_pattern(module, other) == []
    assert len(fxir.replace_pattern(module, same, same)) == 1
    x = torch.randn(5, 3, 4)
    torch.testing.assert_close(module.to_fx()(x), model(x))


def test_spellings_of_a_size_match_each_other_without_shapes():
    spellings = [
        lambda x: x.sum(0) / x.size(0),
        lambda x: x.sum(0) / x.shape[0],
        lambda x: x.sum(0) / x.size()[0],
        lambda x: x.sum(0) / aten.sym_size.int(x, 0),
    ]
    for model in spellings:
        for pattern in spellings:
            module = traced(model)
            assert len(fxir.replace_pattern(module, pattern, lambda a: a.mean(0))) == 1
            assert targets(module) == ["mean"]
    assert fxir.find_pattern(traced(lambda x, y: x.sum(0) / y.size(0)), spellings[0]) == []


INDEXES = [
    lambda x: x[..., : x.shape[-1] // 2],
    lambda x: x[..., x.shape[-1] // 2 :],
    lambda x: x[..., ::2],
    lambda x: x[:, :2],
    lambda x: x[:, 1],
    lambda x: x[..., 1],
    lambda x: x[:, None],
    lambda x: x[..., None],
    lambda x: x[..., None, :],
    lambda x: x[1, None, :, 1:],
    lambda x: x[1, ..., 2, None, 1:],
]


@pytest.mark.parametrize("index", INDEXES)
def test_an_index_matches_the_calls_that_export_makes_of_it(index):
    module = exported(lambda x: index(x).exp(), X)

    def is_found(each):
        return fxir.find_pattern(module, lambda a: each(a).exp())

    assert list(filter(is_found, INDEXES)) == [index]
    assert fxir.replace_pattern(module, lambda a: index(a).exp(), lambda a: index(a.exp()))
    torch.testing.assert_close(module.to_fx()(X), index(X).exp())


def test_an_index_captures_its_bounds_and_passes_over_full_slices():
    module = traced(lambda x: aten.slice(aten.slice(aten.slice(x, 0), 1, 0, 2), 2).exp())
    (match,) = fxir.find_pattern(module, lambda a, n: a[:, :n].exp())
    assert (match["a"].name, match["n"], len(match.nodes)) == ("x", 2, 4)


@pytest.mark.parametrize(
    "pattern", [with_casts, lambda x, w, eps: w * without_casts(x.float(), 1, eps).type_as(x)]
)
def test_an_input_whose_dtype_is_open_is_taken_after_its_cast(pattern):
    def model(x, w):
        return pattern(x @ x.mT, w, 1e-6)

    module = fxir.capture(model, (X, torch.rand(3)), front_end="compile")
    (match,) = fxir.find_pattern(module, pattern)
    assert match["x"].op != "placeholder"


def test_a_parameter_matches_a_weight_that_is_an_input():
    module = copy.deepcopy(blocks("raw")[2])
    module.run_passes("lift")
    assert len(fxir.find_pattern(module, RMSNorm())) == 2


def test_a_size_that_others_read_stays():
    module = traced(lambda x: (lambda n: (x.sum(0) / n, n))(x.size(0)))
    fxir.replace_pattern(module, lambda a: a.sum(0) / a.shape[0], lambda a: a.mean(0))
    torch.testing.assert_close(module.to_fx()(X), (X.mean(0), 2))


@pytest.mark.parametrize(
    "pattern",
    [
        torch.mul,
        operator.mul,
        torch.Tensor.mul,
        torch.Tensor.__mul__,
        aten.mul,
        aten.mul.Tensor,
        torch.special.expit,
        torch.linalg.matmul,
        torch.softmax,
        functools.partial(F.softmax, dim=1),
        F.max_pool1d,
        torch.cat,
    ],
)
def test_any_of_torchs_callables_is_a_pattern(pattern):
    module = traced(lambda x: torch.cat([F.max_pool1d((x * x.sigmoid() @ x).softmax(1), 2)]))
    assert len(fxir.find_pattern(module, pattern)) == 1


def test_a_callable_alone_finds_calls_with_any_arguments():
    module = exported(lambda x: F.gelu(F.conv1d(x, x.sin(), x[:, 0, 0], 2), approximate="tanh"), X)
    for pattern in F.conv1d, aten.conv1d.default:
        assert len(fxir.find_pattern(module, pattern)) == 1
    assert fxir.find_pattern(module, F.gelu) == []
    # A replacement must be told of each argument that is not the default.
    assert fxir.find_pattern(module, F.conv1d, lambda x, w: F.conv1d(x, w)) == []
    assert fxir.find_pattern(module, F.conv1d, lambda x, w, b, s: F.conv1d(x, w, b, s))


def test_a_callable_as_a_replacement_takes_the_patterns_inputs():
    module = traced(lambda x, w, b: x @ w.t() + b)
    fxir.replace_pattern(module, lambda x, w, b: x @ w.t() + b, F.linear)
    assert targets(module) == [F.linear]


def helper(x):
    return x.sin()


@pytest.mark.parametrize(
    ("function", "is_simple"),
    [
        (lambda x, n: (F.relu(x[..., :n]) * 2, torch.cat([x, x], dim=x.dim() - 1)), True),
        (lambda x: aten.add.Tensor(x.to(torch.half), 1), True),
        (lambda x: x * torch.ones(4), False),
        (lambda x: helper(x), False),
        (lambda x: abs(x), False),
    ],
)
def test_a_simple_function_is_traced_as_fx_traces_it(function, is_simple):
    module = trace_if_simple(function)
    expected = str(fx.symbolic_trace(function).graph) if is_simple else None
    assert (module and str(module.graph)) == expected


def test_a_replacement_whose_random_numbers_are_frozen_says_so():
    module = traced(lambda x: x.neg())
    with pytest.warns(UserWarning, match="drew random numbers while it was traced") as caught:
        fxir.replace_pattern(module, lambda a: a.neg(), lambda a: a + torch.rand(3))
    assert caught[0].filename == __file__


def test_overlapping_matches_are_listed_on_request():
    module = traced(lambda x: x.neg().neg().neg())
    assert len(fxir.find_pattern(module, lambda a: a.neg().neg(), overlapping=True)) == 2
    module = traced(lambda x: (x * 2, x * 3, x * 4))
    pairs = fxir.find_pattern(module, lambda a, b, c: (a * b, a * c), overlapping=True)
    assert sorted(sorted((m["b"], m["c"])) for m in pairs) == [[2, 3], [2, 4], [3, 4]]


def test_a_pattern_that_calls_nothing_known_says_so():
    module = traced(lambda x: x.sigmoid().mine())
    with pytest.warns(UserWarning, match="'sigmiod' is no known operator.*did you mean 'sigmoid'"):
        fxir.find_pattern(module, lambda a: a.sigmiod())
    with pytest.warns(UserWarning, match="fit no signature"):
        fxir.explain_pattern(module, lambda a: a.sigmoid(1, 2))
    assert len(fxir.find_pattern(module, lambda a: a.mine())) == 1


def test_the_nearest_miss_comes_first():
    module = traced(lambda x: (x.relu(), x.exp().relu(), x.cos().exp().relu()))
    misses = fxir.explain_pattern(module, lambda a: a.sin().cos().exp().relu())
    assert [node.name for node in misses] == ["relu_2", "relu_1", "relu"]

    module = traced(lambda x: (x.exp() * 2, x.cos().exp() * 3))
    misses = fxir.explain_pattern(module, lambda a: a.cos().exp() * 2)
    assert [node.name for node in misses] == ["mul_1", "mul"]


@pytest.mark.slow
def test_llama():
    from corpus import real_graphs
    from transformers.models.llama import modeling_llama as llama

    model, ids = real_graphs.llama(), real_graphs.tokens()
    module = fxir.from_fx(torch.export.export(model, (ids,)))
    for pattern in with_casts, with_dtype_input, without_casts, llama.LlamaRMSNorm:
        assert len(fxir.find_pattern(module, pattern)) == 5
    assert len(fxir.find_pattern(module, llama.rotate_half)) == 4
    assert len(fxir.replace_pattern(module, with_casts, fused)) == 5
    program = module.to_exported_program()
    program.validate()
    torch.testing.assert_close(program.module()(ids), model(ids))
