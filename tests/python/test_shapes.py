"""Shape inference against torch: real graphs, layers and example inputs."""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from corpus import real_graphs
from torch import fx, nn

import fxir
from fxir import Shape


def disagreement(got, want):
    """What is wrong with an inferred value. A part that is unknown is not wrong."""
    if isinstance(want, torch.Tensor):
        sizes = [n if isinstance(n, int) else n.node.hint for n in want.shape]
        is_right = got is None or None in sizes or got == Shape(sizes, want.dtype)
    elif isinstance(want, (tuple, list)) and got is not None:
        is_right = isinstance(got, tuple) and len(got) == len(want)
        is_right = is_right and not any(map(disagreement, got, want))
    elif isinstance(want, (int, float, torch.SymInt)) and isinstance(got, (int, float)):
        is_right = got == pytest.approx(want.node.hint if hasattr(want, "node") else want)
    else:
        is_right = not isinstance(got, Shape)
    return None if is_right else f"{got}, but torch gives {fx.node.map_aggregate(want, brief)}"


def brief(value):
    return Shape(value.shape, value.dtype) if isinstance(value, torch.Tensor) else value


def strip(module):
    """Takes the values off the calls, and returns them."""
    recorded = {}
    for node in module.graph.nodes:
        if node.op.startswith("call_"):
            for key in ("example_value", "val"):
                if key in node.meta:
                    recorded[node.name] = node.meta.pop(key)
            node.meta.pop("tensor_meta", None)
    return recorded


def check_stripped(cases):
    """Returns the share of tensor nodes that get a shape, after checking that none is wrong."""
    wrong, tensors, unknown = [], 0, []
    for case in cases:
        gm, inputs = case.build()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = fxir.from_fx(gm, inputs if case.frontend == "trace" else None)
        recorded = strip(module)
        shapes = fxir.infer_shapes(module)
        for name, want in recorded.items():
            if problem := disagreement(shapes.get(name), want):
                wrong.append(f"{case.name}.{name}: {problem}")
            if isinstance(want, torch.Tensor):
                tensors += 1
                unknown += [] if name in shapes else [f"{case.name}.{name}"]
    assert wrong == []
    print(f"{tensors - len(unknown)} of {tensors} tensor nodes have a shape; not {unknown}")
    return 1 - len(unknown) / tensors


def test_stripped_graphs_of_each_front_end_are_inferred_again():
    names = ["trace_literals", "trace_rnn_shape_prop", "dynamo_dynamic", "export_residual_dynamic"]
    names += ["makefx_symbolic", "aot_joint"]
    assert check_stripped(real_graphs.CASES[name] for name in names) == 1


@pytest.mark.slow
def test_all_stripped_real_graphs_are_inferred_again():
    assert check_stripped(c for c in real_graphs.CASES.values() if not c.missing()) >= 0.98


LAYERS = [
    (nn.Conv1d(4, 6, 3, padding="same", padding_mode="reflect"), (4, 9)),
    (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5, 5)),
    (nn.MaxPool2d(3, 2, 1, ceil_mode=True, return_indices=True), (2, 4, 6, 7)),
    (nn.AdaptiveAvgPool2d((None, 3)), (2, 4, 6, 7)),
    (nn.AdaptiveMaxPool1d(3), (2, 4, 7)),
    (nn.Upsample(scale_factor=1.5), (2, 4, 5, 7)),
    (nn.GroupNorm(2, 4), (2, 4, 5)),
    (nn.InstanceNorm1d(4), (4, 5)),
    (nn.RMSNorm(5), (2, 5)),
    (nn.Unflatten(1, (2, -1)), (2, 6)),
    (nn.Unfold(2, stride=2), (2, 3, 4, 6)),
    (nn.PixelShuffle(2), (2, 8, 3, 3)),
    (nn.ReflectionPad2d(1), (2, 8, 3, 3)),
    (nn.PReLU(4), (2, 4, 3)),
    (nn.GLU(), (2, 4)),
    (nn.Bilinear(3, 4, 5), (2, 3), (2, 4)),
    (nn.LSTM(3, 6, 2, batch_first=True, bidirectional=True, proj_size=4), (2, 5, 3)),
    (nn.GRU(3, 6), (5, 3)),
    (nn.LSTMCell(3, 6), (2, 3)),
    (
        nn.MultiheadAttention(8, 2, kdim=4, vdim=6, add_bias_kv=True),
        (5, 2, 8),
        (7, 2, 4),
        (7, 2, 6),
    ),
    (nn.Transformer(8, 2, 1, 1, 16, batch_first=True), (2, 7, 8), (2, 5, 8)),
    (nn.MSELoss(reduction="none"), (2, 3), (2, 3)),
]


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("case", LAYERS, ids=lambda case: type(case[0]).__name__)
def test_layers(case):
    layer, *sizes = case
    module = fxir.GraphModule()
    module.add_submodule("layer", layer)
    call = module.graph.call_module("layer", tuple(module.graph.placeholder("x") for _ in sizes))
    got = fxir.infer_shapes(module, inputs=sizes)[call]
    assert got == fx.node.map_aggregate(layer(*map(torch.ones, sizes)), brief)


def reflecting(padding, kernel=3):
    return nn.Conv2d(3, 2, kernel, padding=padding, padding_mode="reflect")


def encoder(**options):
    return nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, **options)


def with_part(layer, path, part):
    """A module that calls `layer`, once its attribute at `path` is `part`."""
    owner, _, name = path.rpartition(".")
    setattr(layer.get_submodule(owner), name, part)
    module = fxir.GraphModule()
    module.add_submodule("layer", layer)
    count = 3 if isinstance(layer, nn.MultiheadAttention) else 1
    call = module.graph.call_module("layer", (module.graph.placeholder("x"),) * count)
    module.graph.output(call)
    return module


@pytest.mark.parametrize(
    ("layer", "path", "part", "is_known"),
    [
        (reflecting((1, 2)), "padding", (0, 0), True),
        (reflecting("same"), "weight", nn.Parameter(torch.ones(2, 3, 2, 2)), True),
        (reflecting("same", kernel=(2, 3)), "bias", None, True),
        (reflecting("same", kernel=(2, 3)), "padding", (0, 0), False),
        (nn.ReLU6(), "max_val", 0.5, True),
        (nn.RNN(4, 3), "nonlinearity", "relu", True),
        (nn.RNN(4, 3), "mode", "RNN_RELU", True),
        (nn.MultiheadAttention(4, 2), "out_proj", nn.Linear(4, 7), True),
        (encoder(), "norm2", nn.Identity(), True),
        (encoder(), "norm2", nn.Linear(4, 7), False),
        (nn.TransformerEncoder(encoder(), 1, None, False), "norm", nn.Linear(4, 7), False),
        (nn.TransformerEncoder(encoder(), 1, None, False), "layers.0.norm2", nn.Flatten(), False),
    ],
)
def test_a_layer_that_was_edited_is_not_what_its_constructor_made(layer, path, part, is_known):
    module = with_part(layer, path, part)
    x = torch.linspace(-1, 1, 60).view(3, 5, 4)
    want = module.to_fx()(x)
    got = fxir.infer_shapes(module, inputs=[x]).get("layer")
    assert got == (fx.node.map_aggregate(want, brief) if is_known else None)
    fxir.specialize(module, inputs=[x])
    module.run_passes("decompose")
    torch.testing.assert_close(module.to_fx()(x), want)


def test_a_gated_activation_halves_the_second_product():
    plain = with_part(encoder(), "linear2", nn.Linear(8, 4))
    gated = with_part(encoder(activation=F.glu), "linear2", nn.Linear(4, 4))
    more, fewer = (fxir.cost(each, inputs=[(3, 5, 4)]).macs for each in (plain, gated))
    assert more - fewer == 3 * 5 * 4 * 4


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[None, ..., [0, 2], 1:-1:2],
        lambda x: x[[[0], [1]], :, [0, 1, 2]],
        lambda x: x[:, 0, x.size(2) // 2 :],
        lambda x: x.view(x.shape[:-2] + (-1,)),
        lambda x: x.view(x.size()[::-1]),
        lambda x: x.transpose(0, 1).reshape(x.size(1), -1),
        lambda x: x.transpose(0, 1).contiguous(),
        lambda x: x.max(x.dim() - 1).values,
        lambda x: x.to(x.long().dtype) / 2 ** x.size(0),
        lambda x: x.half().masked_fill(x > 0, 0.5) + x.sum().double(),
        lambda x: x.new_zeros(x.shape[0] * 3 % 4, x.numel()).T,
        lambda x: F.interpolate(x, size=x.shape[-1] + 1),
        lambda x: torch.einsum("...ij,...kj", x, x),
        lambda x: torch.cat(x.chunk(2, -1), 0),
    ],
)
def test_python_on_sizes_and_indices(function):
    x = torch.ones(2, 3, 6)
    module = fxir.from_fx(fx.symbolic_trace(function))
    assert fxir.infer_shapes(module, inputs=[x])["output"] == brief(function(x))


@pytest.fixture(scope="module")
def dynamic():
    return real_graphs.CASES["export_residual_dynamic"].build()[0]


def test_symbols_take_bindings_or_hints_and_say_which(dynamic):
    module = fxir.from_fx(dynamic)
    batch = str(next(iter(dynamic.graph.find_nodes(op="placeholder"))).meta["val"].shape[0])
    at_hints = fxir.infer_shapes(module)
    assert (at_hints["linear"].sizes, at_hints.symbols[batch]) == ((2, 4), (2, True))
    for shapes in (
        fxir.infer_shapes(module, dims={batch: 32}),
        fxir.infer_shapes(module, inputs={"x": (32, 3, 20, 20)}),
    ):
        assert (shapes["linear"].sizes, shapes.symbols[batch]) == ((32, 4), (32, False))
    with pytest.raises(fxir.Error, match="at most 64"):
        fxir.infer_shapes(module, dims={batch: 65})


def test_recording_keeps_symbols_and_reaches_torch(dynamic):
    module = fxir.from_fx(dynamic)
    assert fxir.record_shapes(module) == 0
    (result,) = module.graph.output_node().all_input_nodes
    with module.graph.inserting_after(result):
        doubled = module.graph.call_function(torch.cat, ([result, result],))
    result.replace_all_uses_with(doubled)
    assert fxir.record_shapes(module) > 0
    (cat,) = module.to_fx().graph.find_nodes(op="call_function", target=torch.cat)
    assert cat.meta["val"].shape[0].node.expr == 2 * result.meta["val"].shape[0].node.expr


def test_malformed_options_are_refused():
    module = fxir.from_fx(fx.symbolic_trace(nn.ReLU()))
    for options in ({"inputs": (1, 3)}, {"dims": {"s0": 1.5}}, {"inputs": [(2**70,)]}):
        with pytest.raises(fxir.Error, match="must hold"):
            fxir.infer_shapes(module, **options)


class Restless(nn.Module):
    """Changes everything that a run on example inputs must leave alone."""

    def __init__(self):
        super().__init__()
        self.norm, self.seen, self.calls = nn.BatchNorm1d(4), [], 0
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, x):
        self.steps.add_(1)
        self.seen.append(x)
        self.calls += 1
        return F.dropout(self.norm(x.mul_(2)), 0.5) + torch.rand(4)


class AllLeaves(fx.Tracer):
    def is_leaf_module(self, module, name):
        return True


def with_leaves(*layers):
    model = nn.Sequential(*layers)
    return fx.GraphModule(model, AllLeaves().trace(model))


def test_example_inputs_touch_nothing():
    gm, x = with_leaves(Restless()), torch.ones(3, 4)
    state, stream = copy.deepcopy(gm.state_dict()), torch.get_rng_state()
    module = fxir.from_fx(gm, (x,))
    assert list(module.graph.nodes)[1].meta["val"].shape == (3, 4)
    torch.testing.assert_close((gm.state_dict(), x), (state, torch.ones(3, 4)))
    assert torch.equal(stream, torch.get_rng_state())
    assert (gm.get_submodule("0").seen, gm.get_submodule("0").calls) == ([], 0)
    assert not any("val" in node.meta for node in gm.graph.nodes)


def test_example_inputs_that_do_not_fit_are_refused():
    gm = with_leaves(nn.Linear(4, 2))
    with pytest.raises(fxir.Error, match=r"'_0'.*float32\[3, 5\].*float32\[2, 4\]"):
        fxir.from_fx(gm, (torch.ones(3, 5),))
    with pytest.raises(fxir.Error, match="no example input for"):
        fxir.from_fx(gm, ())
    with pytest.raises(fxir.Error, match="2 example inputs"):
        fxir.from_fx(gm, (torch.ones(4), torch.ones(4)))


def test_a_branch_on_data_leaves_the_rest_unknown_with_a_warning():
    with pytest.warns(UserWarning, match="no shapes from these nodes on: '_1'"):
        module = fxir.from_fx(
            with_leaves(nn.ReLU(), real_graphs.Gate(), nn.ReLU()), (torch.ones(4),)
        )
    shapes = fxir.infer_shapes(module)
    assert (list(shapes), list(shapes.unknown)) == (["input_1", "_0"], ["_1"])
