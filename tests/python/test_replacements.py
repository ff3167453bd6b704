"""A replacement fits the graph: its operators, its shapes, its weights and its backward pass."""

import copy
import math
import operator
import warnings

import pytest
import torch
import torch.nn.functional as F
from corpus.hard_cases import Net
from test_patterns import X, blocks, exported, fused, targets, traced, with_casts
from torch import nn

import fxir

aten = torch.ops.aten


@pytest.mark.parametrize("form", ["raw", "core"])
def test_among_aten_operators_a_replacement_is_lowered(form):
    model, x, module = blocks(form)
    module = copy.deepcopy(module)
    for match in fxir.replace_pattern(module, with_casts, fused):
        assert [node.target for node in match.replacements] == [aten.rms_norm.default]
    torch.testing.assert_close(module.to_fx()(x), model(x))


def test_a_lowered_replacement_keeps_sizes_open():
    module = exported(lambda x: x.mean(0), X, dynamic=True)
    fxir.replace_pattern(module, lambda a: a.mean(0), lambda a: a[:, :].sum(0) / a.shape[0])
    assert all(target.namespace == "aten" for target in targets(module)[1:])
    x = torch.randn(7, 3, 4)
    torch.testing.assert_close(module.to_fx()(x), x.mean(0))


@torch.library.custom_op("fxir_replacements::kernel", mutates_args=())
def kernel(x: torch.Tensor) -> torch.Tensor:
    return x.exp()


kernel.register_fake(torch.empty_like)


@pytest.mark.parametrize(
    "replacement",
    [
        lambda a: (a + 1).mul_(2).relu_(),
        lambda a: a / math.sqrt(a.shape[0]),
        lambda a: a - a.max(-1, keepdim=True).values,
        lambda a: torch.ops.fxir_replacements.kernel(a).mT.mT * 2,
        lambda a: a.view(a.shape[0], -1).double().to(a.dtype).view(a.shape) * torch.arange(4),
        nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(8, 4)).eval(),
    ],
)
def test_export_accepts_a_replacement(replacement):
    module = exported(lambda x: x.sin().exp() + 1, X, dynamic=True)
    (match,) = fxir.replace_pattern(module, torch.exp, replacement)
    assert not any(node.is_impure() or "is_wrapped" in node.meta for node in match.replacements)
    program, x = module.to_exported_program(), torch.randn(5, 3, 4)
    program.validate()
    torch.testing.assert_close(program.module()(x), replacement(x.sin()) + 1)


def test_within_inductor_a_replacement_has_only_calls_that_it_can_lower():
    from torch._inductor import config, lowering

    class Done(Exception):
        pass

    def replacement(a):
        return (
            F.layer_norm(F.silu(a), a.shape[-1:]).softmax(-1) @ a.mT @ torch.cat(a.chunk(2, -1), -1)
        )

    edited = []

    def custom_pass(graph):
        with fxir.edit(graph) as module:
            assert len(fxir.replace_pattern(module, torch.tanh, replacement)) == 1
        edited.append(graph)
        raise Done  # Before any kernel is compiled.

    with (
        config.patch(post_grad_custom_post_pass=custom_pass),
        pytest.raises(Exception, match="Done"),
    ):
        torch.compile(lambda x: x.sin().tanh() + 1)(X)
    (graph,) = edited
    calls = [node.target for node in graph.nodes if node.op == "call_function"]
    assert all(call in lowering.lowerings or call is operator.getitem for call in calls)
    (got,) = torch.fx.GraphModule(nn.Module(), graph)(X)
    torch.testing.assert_close(got, replacement(X.sin()) + 1)


def test_a_lowered_replacement_still_stops_a_gradient():
    module = exported(lambda x: x.round(), X)
    fxir.replace_pattern(module, torch.round, lambda a: a + (a.round() - a).detach())
    x = X.clone().requires_grad_()
    assert torch.autograd.grad(module.to_fx()(x).sum(), x)[0].eq(1).all()


def test_a_write_to_an_input_stays_as_atens_in_place_call():
    module = exported(lambda x: (x + 1).mul(2).relu(), X)
    (match,) = fxir.replace_pattern(module, lambda a: a.mul(2).relu(), lambda a: a.mul_(2).relu_())
    assert [node.target for node in match.replacements] == [aten.mul_.Tensor, aten.relu_.default]
    torch.testing.assert_close(module.to_fx()(X), (2 * X + 2).relu())


@pytest.mark.parametrize(
    ("replacement", "reason"),
    [
        (lambda a: a.sum(0, keepdim=True), "is float32[3, 4], and the replacement would give"),
        (lambda a: a.sum(0).double(), "would give float64[3, 4]"),
        (lambda a: a.sum(7), "does not fit its inputs"),
    ],
)
def test_a_replacement_of_another_shape_or_dtype_is_refused(replacement, reason):
    module = fxir.capture(lambda x: x.sum(0), (X,))
    assert fxir.replace_pattern(module, lambda a: a.sum(0), replacement) == []
    assert reason in fxir.explain_pattern(module, lambda a: a.sum(0), replacement).popitem()[1]


def test_autocast_is_no_difference_of_dtype():
    def model(x):
        with torch.autocast("cpu"):
            return x @ x.mT

    module = exported(model, X)
    assert len(fxir.replace_pattern(module, torch.matmul, torch.bmm)) == 1
    torch.testing.assert_close(module.to_fx()(X), model(X))


class OwnNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(4)), nn.Parameter(torch.zeros(4))

    def forward(self, x):
        centred = x - x.mean(-1, keepdim=True)
        return (
            centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * self.weight
            + self.bias
        )


def trained(make_norm):
    torch.manual_seed(0)
    model = nn.Sequential(make_norm(), nn.Tanh(), make_norm())
    for weight in model.parameters():
        nn.init.normal_(weight)
    return model


@pytest.mark.parametrize("front_end", ["trace", "export", "lifted", "compile"])
@pytest.mark.parametrize("to_own", [False, True])
def test_another_class_takes_the_trained_weights(front_end, to_own):
    makers = [lambda: nn.LayerNorm(4), OwnNorm]
    make_old, make_new = makers if to_own else reversed(makers)
    model = trained(make_old)
    module = fxir.capture(model, (X,), front_end=front_end.replace("lifted", "export"))
    if front_end == "lifted":
        module.run_passes("lift")
    with warnings.catch_warnings(action="error"):
        assert len(fxir.replace_pattern(module, type(model[0]), make_new())) == 2
    module.run_passes("prune")
    weights = list(model.parameters())
    inputs = {"lifted": [*weights, X], "compile": [*weights[:2], X, *weights[2:]]}.get(
        front_end, [X]
    )
    if front_end == "compile":
        by_name = {
            f"modules_{n}_".replace(".", "_parameters_"): w for n, w in model.named_parameters()
        }
        names = [node.name for node in module.graph.find_nodes(op="placeholder")]
        inputs = [next((w for key, w in by_name.items() if n.endswith(key)), X) for n in names]
    got = module.to_fx()(*inputs)
    got = got if isinstance(got, torch.Tensor) else got[0]
    results = [(y, torch.autograd.grad(y.sum(), weights)) for y in (got, model(X))]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False)

    def forward(self, x):
        return self.down(self.up(x))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.GRU(4, 4),
        lambda: nn.LSTM(4, 4, num_layers=2),
        lambda: nn.GRUCell(4, 4),
    ],
)
def test_a_layer_whose_weights_are_no_arguments_hands_them_over_too(make):
    torch.manual_seed(0)
    model, replacement, x = nn.Sequential(make()), make(), torch.randn(3, 4)
    module = fxir.from_fx(torch.fx.symbolic_trace(model))
    assert len(fxir.replace_pattern(module, type(replacement), replacement)) == 1
    torch.testing.assert_close(module.to_fx()(x), model(x))


def test_weights_of_inner_layers_are_told_apart_in_a_compiled_graph():
    model = nn.Sequential(Pair())
    module = fxir.capture(model, (X,), front_end="compile")
    with warnings.catch_warnings(action="error"):
        assert len(fxir.replace_pattern(module, Pair, Pair())) == 1
    weights = {"up": model[0].up.weight, "down": model[0].down.weight}
    names = [node.name for node in module.graph.find_nodes(op="placeholder")]
    inputs = [next((w for key, w in weights.items() if key in name), X) for name in names]
    torch.testing.assert_close(module.to_fx()(*inputs)[0], model(X))


@pytest.mark.parametrize(
    ("replacement", "warning"),
    [
        (nn.RMSNorm(4), "the 'bias' of '0' and 1 more: the replacement has no one weight"),
        (nn.Identity, "the '(bias|weight)' of '0' and 1 more"),
        (nn.LayerNorm((3, 4)), r"it is float32\[4\], and the replacement's float32\[3, 4\]"),
    ],
)
def test_a_weight_that_cannot_be_carried_over_is_named(replacement, warning):
    module = traced(nn.Sequential(*trained(lambda: nn.LayerNorm(4)), nn.Tanh()))
    with pytest.warns(UserWarning, match=warning):
        fxir.replace_pattern(module, nn.LayerNorm, replacement)


class Frozen(nn.Module):
    def __init__(self, size):
        super().__init__()
        for name in "weight", "bias", "running_mean", "running_var":
            self.register_buffer(name, torch.ones(size))

    def forward(self, x, mask=None):
        scale = self.weight * (self.running_var + 1e-5).rsqrt()
        y = x * scale[:, None] + (self.bias - self.running_mean * scale)[:, None]
        return y if mask is None else y * mask


@pytest.mark.parametrize("front_end", ["trace", "export"])
def test_buffers_take_the_trained_values_and_further_parameters_their_defaults(front_end):
    model = trained(lambda: nn.BatchNorm1d(3))
    model(X)
    module = fxir.capture(model.eval(), (X,), front_end=front_end)
    with warnings.catch_warnings(action="error"):
        assert len(fxir.replace_pattern(module, nn.BatchNorm1d, Frozen(3))) == 2
    torch.testing.assert_close(module.to_fx()(X), model(X))


@pytest.mark.parametrize("front_end", ["trace", "export"])
def test_a_callbacks_layer_takes_the_weights_that_it_lacks_or_says_so(front_end):
    model = trained(lambda: nn.LayerNorm(4))
    module = fxir.capture(model, (X,), front_end=front_end)
    with pytest.warns(UserWarning, match="callback's layer keeps its own values"):
        fxir.replace_pattern(
            copy.deepcopy(module), nn.LayerNorm, make_replacement=lambda _: OwnNorm()
        )
    with warnings.catch_warnings(action="error"):
        fxir.replace_pattern(module, nn.LayerNorm, make_replacement=lambda _: OwnNorm().to("meta"))
    torch.testing.assert_close(module.to_fx()(X), model(X))


def test_each_new_layer_has_its_own_further_weights():
    model = trained(lambda: nn.RMSNorm(4))
    module = traced(model)
    fxir.replace_pattern(module, nn.RMSNorm, nn.LayerNorm(4))
    first, last = (layer for layer in module.to_fx().children() if type(layer) is nn.LayerNorm)
    assert first.weight is model[0].weight and last.weight is model[2].weight
    assert first.bias.data_ptr() != last.bias.data_ptr()


@pytest.mark.parametrize(
    ("model", "pattern", "replacement"),
    [
        (lambda x: x.exp() * 1, lambda a: a * 1, lambda a: a),
        (lambda x: x.exp().t().relu(), torch.relu, torch.relu_),
        (lambda x: (lambda h: h.sin() + h.relu())(x + 1), torch.relu, torch.relu_),
        (lambda x: x.clamp(min=0).add_(1), lambda a: a.clamp(min=0), torch.relu),
    ],
)
def test_no_write_comes_to_hit_what_backward_saved(model, pattern, replacement):
    module = traced(model)
    (reason,) = fxir.explain_pattern(module, pattern, replacement).values()
    assert "backward pass" in reason
    # The same rule holds where nothing is saved.
    harmless = traced(lambda x: pattern(x + 1))
    assert len(fxir.replace_pattern(harmless, pattern, replacement)) == 1


def test_a_copy_of_a_buffer_that_the_next_call_writes_stays():
    def forward(self, x):
        self.count.add_(1)
        return x * (self.count * 1)

    model = Net(forward)
    model.register_buffer("count", torch.zeros(4))
    assert fxir.replace_pattern(fxir.capture(model, (X,)), lambda a: a * 1, lambda a: a) == []


def test_new_values_of_one_type_are_fake_tensors_of_their_own():
    gm = torch.export.export(Net(lambda _, x: x.exp().exp().exp()), (X,)).module()
    with fxir.edit(gm) as module:
        fxir.replace_pattern(module, torch.exp, lambda a: a.double().sin().float())
    first, *others = (n.meta["val"] for n in gm.graph.nodes if n.target is aten.sin.default)
    assert len({value.untyped_storage() for value in (first, *others)}) == 3
    for value in others:
        assert type(value) is type(first) and vars(value).keys() == vars(first).keys()
        assert ((value @ first.mT).shape, value.device) == ((2, 3, 3), X.device)
