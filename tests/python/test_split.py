"""Splitting and inlining keep all that a model does. The eager model is the oracle."""

import copy
import random

import pytest
import torch
from torch import fx, nn

import fxir

STEPS = [
    lambda self, a, b: a + b,
    lambda self, a, b: a.sin(),
    lambda self, a, b: a.t(),
    lambda self, a, b: a.mul_(0.5),
    lambda self, a, b: a[0].add_(b.sum()).expand(3, 3).clone(),
    lambda self, a, b: torch.rand_like(a),
    lambda self, a, b: self.bn(a),
    lambda self, a, b: self.relu(a),
    lambda self, a, b: a * self.bn.running_mean,
    lambda self, a, b: a.sort()[0],
]


class Program(nn.Module):
    """A random program with views, writes, buffers and random draws."""

    def __init__(self, seed):
        super().__init__()
        self.seed, self.bn, self.relu = seed, nn.BatchNorm1d(3), nn.ReLU(inplace=True)

    def forward(self, x):
        choose, values = random.Random(self.seed).choice, [x]
        for _ in range(12):
            values.append(choose(STEPS)(self, choose(values), choose(values)))
        return values[-1], choose(values)


def traced(model):
    tracer = fx.Tracer()
    tracer.proxy_buffer_attributes = True
    return fxir.from_fx(fx.GraphModule(model, tracer.trace(model)))


def behaviour(model):
    model = copy.deepcopy(model)
    torch.manual_seed(0)
    x = torch.randn(3, 3)
    with torch.no_grad():
        result = model(x)
    bn = getattr(model, "bn", None)
    return result, x, getattr(bn, "running_mean", torch.zeros(3)), torch.rand(1)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    choose, model = random.Random(seed), Program(seed)
    module, want = traced(model), behaviour(model)
    fxir.split_supported(module, lambda node: choose.random() < 0.7)
    torch.testing.assert_close(behaviour(module.to_fx()), want)
    for _ in range(10):
        before = module.to_text()
        try:
            fxir.split(module, lambda node: choose.choice([None, None, None, 0, "gpu"]))
        except fxir.Error as error:
            assert "wait for each other" in str(error) and module.to_text() == before
    torch.testing.assert_close(behaviour(module.to_fx()), want)
    module.run_passes("inline")
    assert "submod" not in module.to_text(metadata=False).replace("%submod", "")
    torch.testing.assert_close(behaviour(module.to_fx()), want)


class Structured(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)

    def forward(self, batch, *, scale):
        y = self.fc(batch["x"]) * scale
        return {"y": torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))}


def test_an_export_keeps_its_convention_through_a_file(tmp_path):
    model, args, kwargs = Structured(), ({"x": torch.randn(2, 3)},), {"scale": torch.tensor(2.0)}
    module = fxir.capture(model, args, kwargs, front_end="export")
    assert fxir.split(module, lambda node: node.module_type == "torch.nn.Linear" or None) is module
    fxir.split_supported(module, lambda node: node.op == "call_function")
    fxir.save(module, tmp_path / "split.fxir")
    loaded = fxir.load(tmp_path / "split.fxir")
    torch.testing.assert_close(loaded.to_fx()(*args, **kwargs), model(*args, **kwargs))
    loaded.run_passes("inline")
    assert list(loaded.to_fx().state_dict()) == list(model.state_dict())
    torch.testing.assert_close(loaded.to_fx()(*args, **kwargs), model(*args, **kwargs))


def test_inlines_an_unflattened_export():
    model, x = nn.Sequential(nn.Sequential(nn.Linear(3, 3), nn.Tanh())), torch.randn(2, 3)
    root = torch.export.unflatten(torch.export.export(model, (x,)))
    module = fxir.from_fx(fx.GraphModule(root, root.graph))
    module.run_passes("inline")
    gm = module.to_fx()
    assert not gm.graph.find_nodes(op="call_module")
    assert list(gm.state_dict()) == list(model.state_dict())
    torch.testing.assert_close(gm(x), (model(x),))


def test_a_function_that_raises_changes_nothing():
    module = traced(Program(0))
    before = module.to_text()
    with pytest.raises(ZeroDivisionError):
        fxir.split(module, lambda node: 1 // 0)
    assert module.to_text() == before


def test_pruning_after_a_split_keeps_the_weights_names():
    model = nn.Sequential(nn.Sequential(nn.Linear(3, 3)), nn.BatchNorm1d(3))
    module = fxir.split(fxir.from_fx(torch.fx.symbolic_trace(model)), lambda node: 0)
    module.run_passes("prune,inline,prune")
    assert list(module.to_fx().state_dict()) == list(model.state_dict())
