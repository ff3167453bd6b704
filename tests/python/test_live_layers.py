"""What is done to a layer or weight of a fxir.GraphModule changes that module, and no other."""

import copy
import pickle

import pytest
import torch
from torch import fx, nn
from torch.testing import assert_close

import fxir

X = torch.linspace(-1, 1, 50).view(1, 2, 5, 5)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2))
        self.act = nn.LeakyReLU()
        self.gain = nn.Parameter(torch.ones(1))
        self.register_buffer("shift", torch.zeros(1))

    def forward(self, x):
        return self.act(self.stem(x)) * self.gain + self.shift


def traced():
    torch.manual_seed(0)
    return fx.symbolic_trace(Model().eval())


def conv(module):
    return module.get_submodule("stem.0")


def write_in_place(module):
    with torch.no_grad():
        conv(module).weight.mul_(2)
        module.gain.add_(1)


def edit_after_adding(module):
    module.act = layer = nn.LeakyReLU()
    layer.negative_slope = 0.7


def load_state(module):
    module.load_state_dict({name: value + 1 for name, value in module.state_dict().items()})


def edit_twice(module):
    layer = conv(module)
    layer.stride = (2, 2)
    module.graph.lint()
    layer.bias = None


EDITS = {
    "layer": lambda m: setattr(m, "act", nn.Tanh()),
    "inner layer": lambda m: setattr(m.stem, "1", nn.Sigmoid()),
    "through named_modules": lambda m: setattr(dict(m.named_modules())["stem"], "1", nn.Tanh()),
    "through _modules": lambda m: m._modules.update(act=nn.Sigmoid()),
    "set_submodule": lambda m: m.set_submodule("stem.1", nn.Tanh()),
    "setting": lambda m: setattr(m.act, "negative_slope", 0.5),
    "class": lambda m: setattr(m.act, "__class__", nn.ReLU),
    "weight": lambda m: setattr(conv(m), "bias", nn.Parameter(torch.ones(2))),
    "weight's data": lambda m: setattr(conv(m).bias, "data", torch.ones(2)),
    "own parameter": lambda m: setattr(m, "gain", nn.Parameter(torch.tensor([3.0]))),
    "own buffer": lambda m: setattr(m, "shift", torch.ones(1)),
    "mode": lambda m: m.train(),
    "apply": lambda m: m.apply(lambda layer: setattr(layer, "eps", 0.5)),
    "weight_norm": lambda m: nn.utils.parametrizations.weight_norm(
        conv(m)
    ).parametrizations.weight.original0.data.mul_(2),
    **{edit.__name__: edit for edit in (write_in_place, edit_after_adding, load_state, edit_twice)},
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("origin", ["torch", "file", "edit"])
def test_an_edit_lasts(edit, origin):
    reference, gm = traced(), traced()
    before = reference(X)
    edit(reference)
    want = reference(X)
    assert want.shape != before.shape or not torch.allclose(want, before)
    if origin == "edit":
        with fxir.edit(gm) as m:
            edit(m)
        assert_close(gm(X), want)
        return
    m = fxir.from_fx(gm) if origin == "torch" else pickle.loads(pickle.dumps(fxir.from_fx(gm)))
    edit(m)
    for result in (pickle.loads(pickle.dumps(m)).to_fx(), m.to_fx(), m):
        assert_close(result(X), want)


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("edited", [0, 1])
def test_a_deep_copy_is_independent(edit, edited):
    m = fxir.from_fx(traced())
    pair = m, copy.deepcopy(m)
    edit(pair[edited])
    assert_close(pair[1 - edited].to_fx()(X), traced()(X))


def test_a_deep_copy_shares_weights_until_one_is_asked_for():
    gm = traced()
    gm.meta["seen"] = []
    twin = copy.deepcopy(fxir.from_fx(gm))
    twin.meta["seen"].append(1)
    assert gm.meta["seen"] == []
    assert twin.to_fx().gain is twin.get_parameter("gain") is gm.gain
    assert twin.gain is not gm.gain


def test_a_deep_copy_is_independent_of_what_was_read_before():
    m = fxir.from_fx(traced())
    gain, m.meta["seen"] = m.gain, {"passes": []}
    twin, before = copy.deepcopy(m), gain.detach().clone()
    gain.data.add_(1)
    m.meta["seen"]["passes"].append(1)
    assert_close(twin.gain.detach(), before)
    assert twin.meta["seen"] == {"passes": []}


@pytest.mark.parametrize("step", [1, -1])
def test_an_optimizer_that_is_copied_with_a_module_trains_the_copy(step):
    m = fxir.from_fx(traced())
    twin, optimizer = copy.deepcopy((m, torch.optim.SGD(m.parameters()))[::step])[::step]
    assert [*map(id, optimizer.param_groups[0]["params"])] == [*map(id, twin.parameters())]


@pytest.mark.parametrize("copies_nested", [False, True])
def test_a_deep_copy_is_independent_across_a_nested_graph(copies_nested):
    m = fxir.split(fxir.from_fx(traced()), lambda node: 0)
    copied, written = (m.submod_0, m) if copies_nested else (m, m.submod_0)
    twin = copy.deepcopy(copied)
    before = copy.deepcopy(twin.to_fx().state_dict())
    for weight in written.parameters():
        weight.data.add_(1)
    assert_close(twin.to_fx().state_dict(), before)


def test_the_model_keeps_its_own_layers():
    gm = traced()
    m = fxir.from_fx(gm)
    m.act.negative_slope = 0.5
    assert m.act is m.act is m.get_submodule("act") and gm.act.negative_slope == 0.01
    assert conv(m).weight is conv(gm).weight


def test_an_edit_of_a_program_lasts_or_is_refused():
    program = torch.export.export(nn.Sequential(nn.Linear(5, 1)), (X,))
    want = program.module()(X) + 1
    with fxir.edit(program) as m:
        layer = m.get_submodule("0")
        layer.bias, m.meta["edited"] = nn.Parameter(layer.bias + 1), True
    assert_close(program.module()(X), want)
    assert program.graph_module.meta["edited"]
    with pytest.raises(fxir.Error, match="hooks"), fxir.edit(program) as m:
        m.register_forward_hook(lambda *_: None)


def test_hooks_run():
    gm = traced()
    want = -(gm(X) * 2)
    with fxir.edit(gm) as m:
        m.act.register_forward_hook(lambda layer, args, result: result * 2)
        m.register_forward_hook(lambda module, args, result: -result)
        m.register_forward_pre_hook(lambda module, args: 1 / 0).remove()
    assert_close(gm(X), want)
    assert_close(m.to_fx()(X), want)


def test_analyses_and_passes_see_an_edit_and_layers_see_a_pass():
    m = fxir.from_fx(traced(), (X,))
    layer = conv(m)
    layer.stride = (2, 2)
    assert fxir.infer_shapes(m)["act"].sizes == (1, 2, 2, 2)
    m.get_submodule("stem.1").running_mean += 1
    want = m(X)
    m.run_passes("fold_batch_norm,prune")
    assert [name for name, _ in m.stem.named_children()] == ["0"]
    assert_close(m.act(conv(m)(X)), want)


def test_a_loaded_module_trains():
    m = pickle.loads(pickle.dumps(fxir.from_fx(traced()))).to(torch.float64)
    optimizer = torch.optim.SGD(m.parameters(), lr=0.1)
    before = m(X.double()).square().mean()
    before.backward()
    optimizer.step()
    assert pickle.loads(pickle.dumps(m)).to_fx()(X.double()).square().mean() < before
