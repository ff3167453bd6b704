"""A class matches the nodes of a layer's call only where they are all of it."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fxir

X = torch.arange(12.0).view(3, 4)


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(4.0))

    def forward(self, x):
        return self.weight * (x / x.abs().sum())


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Norm(), Norm()

    def forward(self, x):
        return self.first(x).exp() + self.second(x)


def exported(model, *inputs):
    return fxir.from_fx(torch.export.export(model, inputs))


def count(module, cls):
    return len(fxir.find_pattern(module, cls))


def test_a_layer_that_cse_merged_into_another_is_partial_but_their_parent_is_whole():
    module = exported(nn.Sequential(Pair()), X)
    assert count(module, Norm) == 2
    module.run_passes("cse,decompose")
    assert (count(module, Norm), count(module, Pair)) == (0, 1)
    assert "only a part of the layer 0.second is left in this graph" in (
        fxir.explain_pattern(module, Norm).values()
    )


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["model.fxir", "model.pt2"])
def test_a_partial_layer_stays_so_in_a_file(name, tmp_path):
    module = exported(Pair(), X)
    module.run_passes("cse")
    fxir.save(module, tmp_path / name)
    loaded = fxir.load(tmp_path / name)
    assert count(loaded, Norm) == count(fxir.from_fx(loaded.to_fx()), Norm) == 0


def test_a_rule_that_takes_the_end_of_a_layer_leaves_it_partial():
    module = exported(Pair(), X)
    fxir.replace_pattern(module, lambda w, a: (w * a).exp(), lambda w, a: (a * w).exp())
    (match,) = fxir.find_pattern(module, Norm)
    assert match.anchor.name == "mul_1"


def test_a_rewrite_that_is_undone_leaves_the_layer_whole():
    def swap_once(match):
        if "rewritten_by" in match.anchor.meta or match["w"].op != "get_attr":
            raise KeyError
        return lambda w, a: (a * w).exp()

    module = exported(Pair(), X)
    with pytest.raises(KeyError):
        fxir.replace_pattern(
            module, lambda w, a: (w * a).exp(), make_replacement=swap_once, max_sweeps=2
        )
    assert count(module, Norm) == 2


def test_a_layer_whose_batch_norm_was_folded_away_is_partial():
    class Activation(nn.Sequential):
        pass

    model = nn.Sequential(nn.Linear(4, 4), Activation(nn.BatchNorm1d(4), nn.ReLU())).eval()
    module = exported(model, X)
    assert count(module, Activation) == 1
    assert module.run_passes("fold_batch_norm")[0].changes == 1
    assert (count(module, Activation), count(module, nn.Linear)) == (0, 1)


@pytest.mark.parametrize("tail", ["back", None])
def test_only_the_layer_that_a_split_cuts_through_is_partial(tail):
    module = exported(Pair(), X)
    fxir.split(module, lambda n: tail if n.name in ("mul_1", "add") else "front", own_weights=True)
    assert [match.anchor.name for match in fxir.find_pattern(module, Norm)] == ["mul"]


class Frozen(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Sigmoid()

    def forward(self, x):
        with torch.no_grad():
            scale = self.gate(x)
        return scale * x


def test_a_region_is_a_part_of_the_layer_around_it_and_holds_whole_ones():
    module = exported(nn.Sequential(Frozen()), X)
    (outer,) = fxir.find_pattern(module, Frozen)
    (inner,) = fxir.find_pattern(module, nn.Sigmoid)
    assert outer.anchor.graph is module.graph
    assert inner.anchor.graph is not module.graph


@pytest.mark.filterwarnings("error")
def test_a_weight_that_a_partition_is_given_is_carried_over():
    model = nn.Sequential(nn.Linear(4, 4))
    module = exported(model, X)
    fxir.split(module, lambda node: "all")
    assert len(fxir.replace_pattern(module, nn.Linear, nn.Linear(4, 4))) == 1
    torch.testing.assert_close(module.to_fx()(X), model(X))


LOSS = """
rule loss
match
  @loss = module torch.nn.BCEWithLogitsLoss()
  %a = placeholder[target=a]
  %b = placeholder[target=b]
  %out = call_module[target=loss](args = (%a, %b))
  return out
replace
  %a = placeholder[target=a]
  %b = placeholder[target=b]
  %out = call_function[target=torch.nn.functional.binary_cross_entropy_with_logits](args = (%a, %b))
  return out
"""


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_a_layer_is_replaced_only_where_the_order_of_its_inputs_shows(is_decomposed):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.loss = nn.BCEWithLogitsLoss()

        def forward(self, x, y):
            return self.loss(x, y)

    y = X.cos().abs()
    module = exported(Model(), X, y)
    if is_decomposed:
        module.run_passes("decompose")
    assert len(fxir.apply_rules(module, LOSS)) == (0 if is_decomposed else 1)
    torch.testing.assert_close(module.to_fx()(X, y), F.binary_cross_entropy_with_logits(X, y))


class Both(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, a, b):
        return self.layer(a, b)


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda: nn.GRUCell(4, 4), (X.sin(), X.cos())),
        (lambda: nn.RNNCell(4, 4), (X.sin(), X.cos())),
        (lambda: nn.EmbeddingBag(4, 4), (torch.tensor([3, 1, 2]), torch.tensor([0, 2]))),
    ],
)
@pytest.mark.filterwarnings("ignore:the replacement")
def test_the_names_of_parameters_show_the_order_of_inputs(make, inputs):
    torch.manual_seed(0)
    model, replacement = Both(make()), Both(make())
    module = exported(model, *inputs)
    assert len(fxir.replace_pattern(module, Both(make()), replacement)) == 1
    torch.testing.assert_close(module.to_fx()(*inputs), replacement(*inputs))


@pytest.mark.parametrize("is_exported", [False, True])
def test_modules_that_were_captured_apart_have_their_own_layers(is_exported):
    class Tracer(torch.fx.Tracer):
        def is_leaf_module(self, module, name):
            return isinstance(module, torch.fx.GraphModule)

    def captured():
        part = nn.Sequential(Norm())
        if is_exported:
            return torch.export.export(part, (X,)).module()
        return torch.fx.symbolic_trace(part)

    model = nn.Sequential(captured(), captured())
    assert count(fxir.from_fx(torch.fx.GraphModule(model, Tracer().trace(model))), Norm) == 2


def test_a_transpose_that_cancels_one_of_another_layer_leaves_both_partial():
    class Turned(nn.Module):
        def forward(self, x):
            return x.t().cumsum(0).t()

    module = exported(nn.Sequential(nn.Sequential(Turned(), Turned())), X)
    assert count(module, Turned) == 2
    assert module.run_passes("simplify")[0].changes == 2
    assert count(module, Turned) == 0


@pytest.mark.parametrize("passes", ["", "dce"])
def test_a_cast_that_outlives_a_dead_layer_is_not_replaced_for_it(passes):
    class Widening(nn.Module):
        def forward(self, x):
            return x.float().sin()

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.unused = Widening()

        def forward(self, x):
            y = x * 2
            self.unused(y)
            return y + 1

    module = exported(Model(), X)
    module.run_passes(passes)
    fxir.replace_pattern(module, Widening, lambda x: x.sin())
    torch.testing.assert_close(module.to_fx()(X), X * 2 + 1)
