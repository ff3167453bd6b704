"""Lowering keeps each node with the layer whose work it is, and a layer's results with it."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fxir

X = torch.arange(16.0).view(4, 4).sin()
front_ends = pytest.mark.parametrize("front_end", ["trace", "export"])


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Model(nn.Module):
    def __init__(self, function, layer):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(self.layer, x)


def read_after_a_write(layer, x):
    y = x * 2
    turned = y.t()
    y.relu_()
    return layer(turned)


def write_through_a_view(layer, x):
    y = x * 2
    layer(y.t())
    return y + 1


def return_a_written_view(layer, x):
    y = x * 2
    view = layer(y)
    y.relu_()
    return view


@front_ends
def test_a_view_that_is_made_again_is_no_part_of_the_layer_that_reads_it(front_end):
    torch.manual_seed(0)
    model = Model(read_after_a_write, nn.Linear(4, 4))
    module = fxir.capture(model, (X,), front_end=front_end)
    module.run_passes("functionalize")
    torch.testing.assert_close(fxir.extract(module, "layer").to_fx()(X), {"layer": model(X)})
    assert len(fxir.replace_pattern(module, nn.Linear, nn.Linear(4, 4))) == 1
    torch.testing.assert_close(module.to_fx()(X), model(X))


def test_a_view_that_is_undone_is_no_part_of_the_layer_that_writes_through_it():
    model = Model(write_through_a_view, Layer(torch.relu_))
    module = fxir.capture(model, (X,), front_end="export")
    module.run_passes("functionalize")
    assert len(fxir.replace_pattern(module, Layer, lambda x: x.clamp(min=0))) == 1
    torch.testing.assert_close(module.to_fx()(X), model(X))


@front_ends
def test_a_view_that_is_made_again_is_no_result_of_the_layer_that_first_made_it(front_end):
    model = Model(return_a_written_view, Layer(lambda y: y.exp_().sub_(1).t()))
    module = fxir.capture(model, (X,), front_end=front_end)
    module.run_passes("functionalize")
    (result,) = module.graph.output_node().all_input_nodes
    assert not [path for path, _ in result.meta.get("nn_module_stack", {}).values() if path]


@front_ends
@pytest.mark.parametrize("passes", ["functionalize", "functionalize,decompose"])
def test_the_results_in_a_container_are_those_of_the_lowered_calls(front_end, passes):
    def several(x):
        base = x.cos()
        base[0].zero_()
        return {"a": F.silu(x), "b": x.exp().mul_(x.double()), "c": x.flatten(), "d": base}

    layer = Layer(several)
    model = Model(lambda layer, x: sum(each.sum() for each in layer(x).values()), layer)
    module = fxir.capture(model, (X,), front_end=front_end)
    module.run_passes(passes)
    torch.testing.assert_close(fxir.extract(module, "layer").to_fx()(X), {"layer": layer(X)})


def test_a_result_in_a_container_stays_one_when_its_batch_norm_is_folded():
    torch.manual_seed(0)
    normed = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, eps=3.0))
    layer = Model(lambda layer, x: {"a": layer(x)}, normed)
    module = fxir.capture(Model(lambda layer, x: layer(x)["a"] + 1, layer).eval(), (X,))
    assert module.run_passes("fold_batch_norm")[0].changes == 1
    torch.testing.assert_close(fxir.extract(module, "layer").to_fx()(X), {"layer": layer(X)})


@front_ends
def test_a_new_start_does_not_repeat_the_writes_of_its_layer(front_end):
    def scale_a_row(x):
        y = x.exp()
        y[0].mul_(2)
        return y

    model = nn.Sequential(Layer(scale_a_row), nn.Tanh())
    module = fxir.capture(model, (X,), front_end=front_end)
    tail = fxir.extract(module, "1", after="0").to_fx()
    torch.testing.assert_close(tail(X.clone()), {"1": X.tanh()})
