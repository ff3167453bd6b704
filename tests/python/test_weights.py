"""Weights that a module shares with torch: C++ sees what `to_fx` runs, and a save keeps it."""

import copy
import pickle

import pytest
import torch
from torch import fx, nn
from torch.testing import assert_close
from trips import reloaded

import fxir


def conv_and_norm():
    model = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)).eval()
    return model, fxir.from_fx(fx.symbolic_trace(model))


def assign_data(model):
    model[0].weight.data = torch.randn(2, 2, 1, 1)


def transpose(model):
    model[0].weight.data = model[0].weight.data.transpose(0, 1)


def set_storage(model):
    model[1].running_var.set_(torch.tensor([9.0, 4.0, 2.0]).untyped_storage(), 1, (2,))


def resize(model):
    model[1].running_mean.resize_(100).copy_(torch.arange(100.0)).resize_(2)


def swap(model):
    torch.utils.swap_tensors(model[1].running_mean, torch.tensor([3.0, 4.0]))


def negate(model):
    model[0].bias.data = torch.tensor([1j, 2j]).conj().imag


def from_vector(model):
    nn.utils.vector_to_parameters(torch.arange(10.0), model.parameters())


def assign_state(model):
    model.load_state_dict({k: v + 1 for k, v in model.state_dict().items()}, assign=True)


def folded(m, _):
    m.run_passes("fold_batch_norm")
    return m


@pytest.mark.parametrize(
    "change", [assign_data, transpose, set_storage, resize, swap, negate, from_vector, assign_state]
)
@pytest.mark.parametrize(
    "use",
    [
        reloaded,
        folded,
        lambda m, _: pickle.loads(pickle.dumps(m)),
        lambda m, folder: reloaded(copy.deepcopy(m), folder),
    ],
)
def test_a_weight_that_got_new_memory_is_followed(change, use, tmp_path):
    (model, m), x = conv_and_norm(), torch.randn(1, 2, 2, 2)
    change(model)
    expected = m.to_fx()(x)
    assert_close(use(m, tmp_path).to_fx()(x), expected)


def test_analyses_and_text_follow_a_new_dtype():
    model = nn.Sequential(nn.Linear(2, 3))
    m = fxir.from_fx(fx.symbolic_trace(model))
    model.double()
    assert "float64[3, 2]" in m.to_text()
    model.half()
    assert fxir.infer_shapes(m, inputs=[fxir.Shape((1, 2), "float16")])["_0"].dtype == "float16"
    model.bfloat16()
    assert "bfloat16[3, 2]" in fxir.from_bytes(m.to_bytes()).to_text()


def test_a_pass_sees_what_the_pass_before_it_did_to_a_weight():
    (model, m), x = conv_and_norm(), torch.randn(1, 2, 2, 2)
    m.run_passes([lambda _: from_vector(model), "fold_batch_norm"])
    assert_close(m.to_fx()(x), model(x))


def test_ties_and_tensors_in_arguments_survive_new_data(tmp_path):
    weight, offset = nn.Parameter(torch.ones(2)), torch.ones(2)
    m, inner = fxir.GraphModule(), fxir.GraphModule()
    for module in (m, inner):
        module.register_parameter("w", weight)
        module.graph.output(
            module.graph.call_function(torch.stack, ([module.graph.get_attr("w"), offset],))
        )
    m.add_submodule("inner", inner)
    weight.data, offset.data = torch.tensor([2.0, 3.0]), torch.tensor([4.0, 5.0])
    inner.to_bytes()
    gm = reloaded(m, tmp_path).to_fx()
    assert gm.w is gm.inner.w
    assert gm().tolist() == [[2, 3], [4, 5]]


def test_a_freed_weight_is_priced_but_not_saved(tmp_path):
    model, m = conv_and_norm()
    before = fxir.cost(m, inputs=[(1, 2, 2, 2)]).macs
    model[0].weight.untyped_storage().resize_(0)
    assert fxir.cost(m, inputs=[(1, 2, 2, 2)]).macs == before
    with pytest.raises(fxir.Error, match="shrunk or freed"):
        fxir.save(m, tmp_path / "model.fxir")


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2))
        self.weight.gain = 3.0
        self.shift = nn.Buffer(torch.ones(2))
        self.shift.scale = torch.tensor([5.0, 6.0])

    def forward(self, x):
        return x * self.weight * self.weight.gain


def test_a_weights_attributes_are_saved_as_they_are_now(tmp_path):
    model = Scaled()
    m = fxir.from_fx(fx.symbolic_trace(model))
    m.register_buffer("shift", model.shift)
    model.weight.gain = 4.0
    loaded = pickle.loads(pickle.dumps(reloaded(m, tmp_path)))
    assert fxir.structurally_equal(m, loaded)
    assert loaded.to_fx()(torch.ones(2)).tolist() == [4, 4]
    assert loaded.get_buffer("shift").scale.tolist() == [5, 6]

    loaded.register_parameter("weight", nn.Parameter(torch.ones(2)))
    assert vars(reloaded(loaded, tmp_path).get_parameter("weight")) == {}


def test_an_attribute_with_no_saved_form_is_refused_by_name(tmp_path):
    model = Scaled()
    m = fxir.from_fx(fx.symbolic_trace(model))
    model.weight.loader = lambda: None
    with pytest.raises(fxir.Error, match="attribute 'loader' of 'weight'"):
        fxir.save(m, tmp_path / "model.fxir")
    assert list(tmp_path.iterdir()) == []

    del model.weight.loader
    m.graph.output_node().args = (model.shift,)
    with pytest.raises(fxir.Error, match="in 'output' has the attribute 'scale'"):
        m.to_bytes()


def described(layer, *weights):
    lines = ["graph():", "%x = placeholder[target=x]", "%f = call_module[target=f](args = (%x,))"]
    lines += ["return f", f"@f = module torch.nn.{layer} {{eval}}", *(f"@f.{w}" for w in weights)]
    return fxir.parse("\n".join(lines))


LINEAR = "Linear(in_features=2, out_features=1)"
WEIGHT = "weight = parameter float32[1, 2] {data=[3, 4]}"
BIAS = "bias = parameter float32[1] {data=[1]}"


@pytest.mark.parametrize(
    ("layer", "given", "missing"),
    [
        (LINEAR, WEIGHT, "'bias'"),
        (LINEAR, BIAS, "'weight'"),
        ("BatchNorm1d(num_features=1)", BIAS, "'weight', 'running_mean', 'running_var';"),
        (
            "MultiheadAttention(embed_dim=1, num_heads=1, bias=False)",
            "in_proj_weight = parameter float32[3, 1] {data=[1, 2, 3]}",
            "'out_proj.weight'",
        ),
    ],
)
def test_a_constructor_does_not_fill_in_the_rest_of_the_weights(layer, given, missing):
    with pytest.raises(fxir.Error, match=f"in the module 'f'.* but not {missing}"):
        described(layer, given).to_fx()


def test_a_described_layer_runs_with_the_weights_that_it_was_given():
    x = torch.ones(1, 2)
    assert described(LINEAR, WEIGHT, BIAS.replace("parameter", "buffer")).to_fx()(x).item() == 8
    assert described(LINEAR.replace(")", ", bias=False)"), WEIGHT).to_fx()(x).item() == 7
    assert described(LINEAR).to_fx().f.bias is not None
