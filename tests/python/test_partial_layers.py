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
