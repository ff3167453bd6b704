"""fold_batch_norm and simplify against the eager model."""

import copy

import pytest
import torch
import torch.nn.functional as F
from corpus.hard_cases import Net
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

import fxir


def trained(model):
    """In eval mode, with statistics and gains that are far from the initial ones."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor.copy_(torch.rand_like(tensor) + (0.5 if "var" in name else -0.5))
    return model.eval()


def traced(model, x):
    return fxir.from_fx(fx.symbolic_trace(model), (x,))


def exported(model, x):
    return fxir.from_fx(torch.export.export(model, (x,)))


def decomposed(model, x):
    return fxir.from_fx(torch.export.export(model, (x,)).run_decompositions())


def dispatched(model, x):
    return fxir.from_fx(make_fx(model)(x))


def batch_norms(module):
    calls = [node for node in module.graph.nodes if node.op.startswith("call")]
    return sum(
        "BatchNorm" in node.module_type if node.op == "call_module" else "batch_norm" in node.name
        for node in calls
    )


def expect_folded(model, x, capture=traced, left=0, **tolerance):
    """Also expects the model's own weights to be unharmed, and returns the result."""
    state, want = copy.deepcopy(model.state_dict()), model(x)
    module = capture(model, x)
    assert batch_norms(module) > 0
    module.run_passes("fold_batch_norm")
    assert batch_norms(module) == left
    gm = module.to_fx()
    torch.testing.assert_close(gm(x), want, **tolerance)
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    return gm


PAIRS = {
    "conv1d": (lambda: (nn.Conv1d(4, 6, 3, bias=False), nn.BatchNorm1d(6)), (2, 4, 5)),
    "grouped": (lambda: (nn.Conv2d(4, 6, 2, groups=2), nn.BatchNorm2d(6, eps=0.1)), (2, 4, 3, 3)),
    "reflecting": (
        lambda: (nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(6)),
        (2, 4, 3, 3),
    ),
    "conv3d": (lambda: (nn.Conv3d(4, 6, 2), nn.BatchNorm3d(6, affine=False)), (2, 4, 3, 3, 3)),
    "transposed": (
        lambda: (nn.ConvTranspose2d(4, 6, 2, stride=2, groups=2, bias=False), nn.BatchNorm2d(6)),
        (2, 4, 3, 3),
    ),
    "linear": (lambda: (nn.Linear(4, 6), nn.BatchNorm1d(6)), (3, 4)),
    "linear_without_bias": (lambda: (nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6)), (3, 4)),
}


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize(
    "capture",
    [traced, exported, dispatched, pytest.param(decomposed, marks=pytest.mark.slow)],
)
def test_each_kind_of_layer_folds(name, capture):
    layers, shape = PAIRS[name]
    expect_folded(trained(nn.Sequential(*layers())), torch.randn(shape), capture)


def test_functions_fold():
    def body(s, x):
        y = F.conv2d(x, weight=s.conv.weight, stride=2)
        return F.batch_norm(y, s.bn.running_mean, s.bn.running_var, s.bn.weight)

    model = trained(Net(body, conv=nn.Conv2d(2, 3, 1), bn=nn.BatchNorm2d(3)))
    expect_folded(model, torch.randn(2, 2, 3, 3))


@pytest.mark.parametrize("capture", [traced, exported])
def test_shared_and_tied_weights_are_unharmed(capture):
    model = Net(
        lambda s, x: s.a(s.conv(x)) + s.b(s.conv(x)) + s.conv(x) + s.a(s.tied(x)) + s.tied(x),
        conv=nn.Conv2d(2, 2, 1),
        tied=nn.Conv2d(2, 2, 1, bias=False),
        a=nn.BatchNorm2d(2),
        b=nn.BatchNorm2d(2),
    )
    model.tied.weight = model.conv.weight
    gm = expect_folded(trained(model), torch.randn(2, 2, 3, 3), capture)
    assert gm.tied.weight is gm.conv.weight


@pytest.mark.parametrize(
    ("layer", "shape"), [(nn.Linear(4, 3), (2, 3, 4)), (nn.Conv1d(2, 3, 1), (2, 3))]
)
def test_a_batch_norm_over_another_axis_stays(layer, shape):
    expect_folded(trained(nn.Sequential(layer, nn.BatchNorm1d(3))), torch.randn(shape), left=1)


def test_a_batch_norm_that_uses_the_batch_stays():
    model = trained(nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2, track_running_stats=False)))
    expect_folded(model, torch.randn(2, 2, 3, 3), left=1)
    module = fxir.from_fx(fx.symbolic_trace(nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2))))
    module.run_passes("fold_batch_norm")
    assert batch_norms(module) == 1


def test_dtype_and_memory_format_are_kept():
    model = trained(nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)))
    model.to(torch.bfloat16, memory_format=torch.channels_last)
    gm = expect_folded(model, torch.randn(2, 2, 5, 5).bfloat16(), atol=0.03, rtol=0.03)
    weight = gm.get_parameter("0.weight")
    assert (weight.dtype, weight.stride()) == (torch.bfloat16, model[0].weight.stride())


def test_folding_through_edit_and_through_a_file(cli, tmp_path):
    model = trained(nn.Sequential(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Dropout()))
    x = torch.randn(2, 2, 5, 5)
    want, gm = model(x), fx.symbolic_trace(model)
    fxir.save(fxir.from_fx(gm), tmp_path / "in.fxir")
    cli(
        "opt",
        tmp_path / "in.fxir",
        "--passes",
        "fold_batch_norm,simplify,prune",
        "-o",
        tmp_path / "out.fxir",
    )
    with fxir.edit(gm) as module:
        module.run_passes("fold_batch_norm,simplify,prune")
    for result in (gm, fxir.load(tmp_path / "out.fxir").to_fx()):
        assert len(result.graph.nodes) == 3
        assert list(result.state_dict()) == ["0.weight", "0.bias"]
        torch.testing.assert_close(result(x), want)
    assert torch.equal(model(x), want)


@pytest.mark.parametrize("capture", [exported, decomposed])
def test_simplify_empties_an_export_of_no_ops(capture):
    model = Net(lambda s, x: (s.drop(x.sin()).view(2, 3).float() * 1).exp(), drop=nn.Dropout())
    x = torch.randn(2, 3)
    module = capture(model.eval(), x)
    module.run_passes("simplify")
    names = [node.name for node in module.graph.nodes if node.op == "call_function"]
    assert [name for name in names if "assert" not in name] == ["sin", "exp"]
    assert torch.equal(module.to_fx()(x), model(x))


def test_the_example(run_example):
    pytest.importorskip("timm")
    folded, change, verdict = run_example("fold_pretrained.py").splitlines()
    assert int(folded.split()[1]) > 0 and float(change.split()[-1]) < 1e-4
    assert verdict == "same top class: True"
