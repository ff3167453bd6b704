"""Costs and predicted times, from Python and the CLI, against formulas, torch and measurements."""

import json
import runpy
import statistics

import pytest
import torch
import torch.nn.functional as F
from corpus import hard_cases, real_graphs
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import fxir
from fxir._cli import benchmarks

BY_FORMULA = [name for name, make in hard_cases.CASES.items() if make.kind == "cost"]


@pytest.mark.parametrize("name", BY_FORMULA)
def test_flops_by_formula_as_traced_and_as_atens_calls(name):
    make = hard_cases.CASES[name]
    gm, inputs = make()
    with torch.no_grad():
        lowered = make_fx(gm)(*inputs)
    for module in (fxir.from_fx(gm, inputs), fxir.from_fx(lowered)):
        report = fxir.cost(module)
        assert (report.flops, report.macs, report.unknown) == (make.flops, make.flops // 2, {})


def test_backward_operators_count_as_in_torchs_counter():
    gm, inputs = real_graphs.CASES["aot_joint"].build()
    with FlopCounterMode(display=False) as counter:
        gm(*inputs)
    report = fxir.cost(fxir.from_fx(gm))
    assert (report.flops, report.unknown) == (counter.get_total_flops(), {})
    assert report.by_operator["convolution_backward"].conv_macs > 0


@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (lambda a, b: torch.einsum("bij,bjk->ik", a, b), [(1, 2, 3), (5, 3, 4)]),
        (lambda a, b, c: torch.linalg.multi_dot([a, b, c]), [(9, 2), (2, 8), (8, 3)]),
        (lambda a: torch.linalg.matrix_power(a, 5), [(3, 3)]),
    ],
)
def test_composite_products_count_as_in_torchs_counter(function, sizes):
    inputs = [torch.ones(size) for size in sizes]
    with FlopCounterMode(display=False) as counter:
        function(*inputs)
    report = fxir.cost(fxir.from_fx(fx.symbolic_trace(function)), inputs=sizes)
    assert (report.flops, report.unknown) == (counter.get_total_flops(), {})


def test_an_input_is_no_weight_by_its_name():
    gm, _ = real_graphs.captured(lambda camera_parameters: camera_parameters * 2, torch.ones(3))
    assert fxir.cost(fxir.from_fx(gm)).params == 0


def test_grouped_query_attention_and_its_backward():
    def step(q, k):
        result = F.scaled_dot_product_attention(q, k, k, enable_gqa=True)
        return torch.autograd.grad(result.sum(), (q, k))

    inputs = [torch.ones(1, heads, 5, 8, requires_grad=True) for heads in (4, 2)]
    report = fxir.cost(fxir.from_fx(make_fx(step)(*inputs)))
    assert (report.attention_macs, report.unknown) == ((2 + 5) * 4 * 5 * 5 * 8, {})


def test_every_front_end_gives_the_same_counts_by_module():
    model, (x,) = real_graphs.Residual().eval(), real_graphs.image()
    program = torch.export.export(model, (x,))
    for module in (
        fxir.from_fx(fx.symbolic_trace(model), (x,)),
        fxir.from_fx(program),
        fxir.from_fx(program.graph_module),
        fxir.from_fx(real_graphs.captured(model, x)[0]),
    ):
        report = fxir.cost(module, depth=1)
        assert report.unknown == {}
        assert report.params == sum(p.numel() for p in model.parameters())
        assert {path: (c.macs, c.params) for path, c in report.by_module.items() if c.macs} == {
            "stem": (2 * 8 * 16 * 16 * 27, 8 * 28 + 16),
            "conv": (2 * 8 * 8 * 8 * 72, 8 * 72),
            "fc": (2 * 8 * 4, 4 * 9),
        }


def test_tied_parameters_count_once():
    gm, inputs = real_graphs.CASES["trace_shared_weights"].build()
    report = fxir.cost(fxir.from_fx(gm, inputs))
    assert report.params == sum(c.params for c in report.by_node.values()) == 10 * 4 + 4 * 5


def gram(x):
    return (x @ x.T).relu()


def mystery(x, times=1):
    return x.repeat(times, 1)


fx.wrap("gram")
fx.wrap("mystery")


def test_an_opaque_call_is_priced_by_its_aten_calls_until_its_inputs_change():
    gm = fx.symbolic_trace(lambda x: gram(x).sum())
    module = fxir.from_bytes(fxir.from_fx(gm, (torch.ones(3, 4),)).to_bytes())
    for node in module.graph.nodes:
        node.meta = node.meta.copy()
    for same in (module, fxir.parse(module.to_text()), fxir.from_fx(module.to_fx())):
        assert (fxir.cost(same).macs, fxir.cost(same).unknown) == (3 * 4 * 3, {})
    changed = fxir.cost(module, inputs=[(5, 4)])
    assert changed.macs == 0 and list(changed.unknown) == ["gram", "sum_1"]
    assert "no longer" in changed.unknown["gram"]
    assert "gram" in fxir.cost(fxir.from_fx(gm), inputs=[(3, 4)]).unknown


def test_a_custom_operator_is_listed_until_it_has_a_rule():
    @torch.library.custom_op("fxir_cost_test::blur", mutates_args=())
    def blur(x: torch.Tensor, taps: int) -> torch.Tensor:
        return x.clone()

    blur.register_fake(lambda x, taps: torch.empty_like(x))
    module = fxir.from_fx(make_fx(lambda x: blur(x, 5).neg())(torch.ones(6)))
    assert list(fxir.cost(module).unknown) == ["blur"]
    fxir.register_operator(
        blur, cost=lambda call: fxir.Work(conv_macs=call.result.numel * call["taps"])
    )
    report = fxir.cost(module, "h100")
    assert (report.macs, report.unknown, report.by_node["blur"].bytes_moved) == (30, {}, 48)
    assert report.by_node["blur"].seconds > 0


def test_rules_for_a_function_and_their_failures():
    module = fxir.from_fx(fx.symbolic_trace(lambda x: mystery(x, times=3).neg()))
    fxir.register_operator(
        mystery,
        shape=lambda call: fxir.Shape((call[0].sizes[0] * call["times"], 4), torch.float16),
        cost=lambda call: fxir.Work(other_flops=7),
    )
    assert fxir.infer_shapes(module, inputs=[(2, 4)])["neg"] == fxir.Shape((6, 4), "float16")
    assert fxir.cost(module, inputs=[(2, 4)]).other_flops == 7 + 24

    node = list(module.graph.nodes)[1]
    for rule, error, message in [
        (lambda call: 7, fxir.Error, "must return a fxir.Work"),
        (lambda call: 1 / 0, ZeroDivisionError, "division"),
        (lambda call: setattr(node, "args", ()) or fxir.Work(), fxir.Error, "its rule edited it"),
    ]:
        fxir.register_operator(mystery, cost=rule)
        with pytest.raises(error, match=message):
            fxir.cost(module, inputs=[(2, 4)])


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "residual.fxir"
    fxir.save(fxir.from_fx(fx.symbolic_trace(real_graphs.Residual().eval())), path, weights=False)
    return path


def test_the_cli_prints_what_python_reports(cli, saved):
    report = fxir.cost(fxir.load(saved), "h100", inputs=[fxir.Shape((8, 3, 32, 32))])
    flags = ["cost", saved, "--input", "x=8x3x32x32:float32", "--device", "h100"]
    assert cli(*flags).stdout == str(report)
    assert cli(*flags, "--by", "node").stdout == report.table("node")
    assert json.loads(cli(*flags, "--json").stdout)["total"]["seconds"] == report.seconds
    assert "stem.0" in cli(*flags, "--depth", "2").stdout
    assert "stem.0" not in cli(*flags, "--depth", "1").stdout
    assert "no shape is recorded for this input" in cli("cost", saved).stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "1x4x8x8"], "float32[1, 4, 8, 8] does not fit the weight float32[8, 3, 3, 3]"),
        (["--input", "1x3x"], "is not like 1x3x224x224"),
        (["--input", "y=1"], "has no input 'y'"),
        (["--dim", "s0"], "is not like s0=32"),
        (["--dim", "s0=2"], "has no symbol 's0'"),
        (["--device", "a100"], "python -m fxir calibrate"),
    ],
)
def test_the_cli_refuses(cli, saved, flags, message):
    result = cli("cost", saved, *flags, check=False)
    assert result.returncode != 0 and message in result.stderr


def test_opt_records_new_sizes(cli, saved):
    assert "float32[8, 4]" in cli("opt", saved, "--input", "8x3x32x32").stdout


def test_the_cpp_example(run_example, saved):
    printed = run_example("custom_cost.cc", saved, "1", "3", "16", "16")
    assert "stem_0" in printed and "cycles in all" in printed


def test_the_built_in_profile_is_the_fit_to_the_measured_operators(source_dir):
    tool = runpy.run_path(str(source_dir / "tools/h100/fit.py"))
    errors = [
        fxir.cost(benchmarks.graph_of(benchmark, torch.bfloat16), "h100").seconds / seconds - 1
        for benchmark, seconds in tool["measurements"]()
    ]
    assert statistics.median(map(abs, errors)) < 0.06
    assert errors == pytest.approx(tool["fitted"]()[1], abs=0.02)


@pytest.mark.parametrize("batch_first", [True, False])
def test_attention_that_eager_fuses_is_timed_without_copies(batch_first):
    class SelfAttention(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.MultiheadAttention(16, 2, batch_first=batch_first)

        def forward(self, x):
            return self.layer(x, x, x, need_weights=False)[0]

    program = torch.export.export(SelfAttention().eval(), (torch.ones(3, 5, 16),))
    report = fxir.cost(fxir.from_fx(program), "h100")
    assert (report.by_operator["contiguous"].seconds == 0) == batch_first


def test_calibrate_writes_a_profile_that_cost_reads(monkeypatch, tmp_path, saved):
    from fxir.__main__ import _main

    few = [b for b in benchmarks.suite(False, torch.float32) if max(b.size.values()) <= 1024]
    few = [b for b in few if b.operator in ("add", "linear", "softmax")]
    monkeypatch.setattr(benchmarks, "suite", lambda *_: few)
    assert _main(["calibrate", "-o", str(tmp_path / "here.json")]) == 0
    report = fxir.cost(fxir.load(saved), tmp_path / "here.json", inputs=[(1, 3, 8, 8)])
    assert report.device == "here" and report.seconds > 0
    assert _main(["calibrate", "--device", "cuda:99"]) == 1


@pytest.mark.slow
def test_h100_predictions_of_whole_models(source_dir):
    pytest.importorskip("torchvision")
    pytest.importorskip("transformers")
    tool = runpy.run_path(str(source_dir / "tools/h100/check.py"))
    errors = [
        abs(fxir.cost(tool["graph_of"](name, batch), "h100").seconds / seconds - 1)
        for name, batch, seconds in tool["measured"]()
    ]
    assert statistics.median(errors) <= 0.1 and max(errors) <= 0.3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_all_of_torchvisions_classifiers_have_their_published_macs():
    models = pytest.importorskip("torchvision").models
    wrong = {}
    names = models.list_models(models)
    for name in names:
        weights = next(iter(models.get_model_weights(name)))
        side = weights.transforms().crop_size[0]
        options = {"image_size": side} if name.startswith("vit") else {}
        model = build_without_weights(models, name, options).eval()
        gm, x = fx.symbolic_trace(model), torch.empty(1, 3, side, side, device="meta")
        report = fxir.cost(fxir.from_fx(gm), inputs=[x])
        if report.unknown:  # It wraps functions of its own.
            report = fxir.cost(fxir.from_fx(gm, (x,)))
        print(f"{name}: {report.macs / 1e9:.3f} GMACs, published {weights.meta['_ops']}")
        published = weights.meta["_ops"]  # In billions, to three decimals.
        if report.unknown or abs(report.macs / 1e9 - published) > 0.0006:
            wrong[name] = (report.macs / 1e9, published, report.unknown)
    assert (len(names), wrong) == (80, {})


def build_without_weights(models, name, options):
    """RegNet works out its widths with tensors, so only the weights can be on the meta device."""
    with pytest.MonkeyPatch.context() as patch:
        empty = torch.empty
        patch.setattr(torch, "empty", lambda *a, **k: empty(*a, **{**k, "device": "meta"}))
        return models.get_model(name, **options).to("meta")


PEAK_TFLOPS = {torch.float64: 67, torch.float32: 67, torch.bfloat16: 989, torch.complex64: 67 / 4}


@pytest.mark.parametrize("dtype", PEAK_TFLOPS)
@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (torch.mm, [(8192, 768), (768, 50257)]),
        (torch.mm, [(16384, 16384), (16384, 16384)]),
        (F.conv2d, [(256, 1024, 32, 32), (1024, 1024, 3, 3)]),
        (F.scaled_dot_product_attention, [(8, 32, 8192, 128)] * 3),
    ],
)
def test_no_prediction_beats_the_cards_published_peak(function, sizes, dtype):
    module = fxir.GraphModule()
    operands = tuple(module.graph.placeholder("x") for _ in sizes)
    module.graph.output(module.graph.call_function(function, operands))
    report = fxir.cost(module, inputs=[fxir.Shape(s, dtype) for s in sizes], device="h100")
    assert 0 < report.flops / report.seconds <= PEAK_TFLOPS[dtype] * 1e12


@pytest.mark.filterwarnings("ignore")
def test_quantized_layers_take_the_macs_of_their_float_forms():
    from torch.ao.nn import quantized

    model = nn.Sequential(
        quantized.Quantize(0.1, 0, torch.quint8),
        quantized.Conv2d(4, 6, 3, stride=2, groups=2),
        nn.Flatten(),
        quantized.Linear(54, 5),
        quantized.DeQuantize(),
        quantized.dynamic.Linear(5, 7),
    )
    module = fxir.from_fx(fx.symbolic_trace(model))
    report = fxir.cost(module, inputs=[(2, 4, 7, 7)])
    assert (report.macs, report.unknown) == (2 * (54 * 2 * 9 + 54 * 5 + 5 * 7), {})
    assert fxir.infer_shapes(module, inputs=[(2, 4, 7, 7)])["_3"] == fxir.Shape((2, 5), "quint8")


class Detects(nn.Module):
    def __init__(self):
        from torchvision import ops

        super().__init__()
        self.bend, self.align = ops.DeformConv2d(4, 6, 3, groups=2), ops.RoIAlign((2, 3), 1.0, 2)

    def forward(self, x, offset, boxes):
        return self.align(self.bend(x, offset), boxes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("front_end", ["trace", "export"])
def test_torchvisions_operators_are_priced(front_end):
    inputs = torch.ones(2, 4, 7, 7), torch.zeros(2, 18, 5, 5), torch.zeros(3, 5)
    model = Detects()
    if front_end == "trace":
        leaves = type("Leaves", (fx.Tracer,), {"is_leaf_module": lambda *_: True})
        module = fxir.from_fx(fx.GraphModule(model, leaves().trace(model)))
    else:
        module = fxir.from_fx(torch.export.export(model, inputs))
    report = fxir.cost(module, inputs=inputs)
    assert (report.conv_macs, report.unknown) == (2 * 6 * 25 * 2 * 9, {})
    assert report.by_operator["torchvision::roi_align"].other_flops > 0


@pytest.mark.parametrize(
    ("left", "right", "result", "macs"),
    [
        ((64, 16), (4, 16, 32), (64, 32), 64 * 16 * 32),
        ((4, 8, 16), (4, 16, 32), (4, 8, 32), 4 * 8 * 16 * 32),
        ((8, 64), (64, 32), (4, 8, 32), 8 * 64 * 32),
    ],
)
def test_each_row_of_a_grouped_product_meets_one_matrix(left, right, result, macs):
    module = fxir.parse("""graph():
        %a = placeholder[target=a]
        %b = placeholder[target=b]
        %ends : int32[4] = placeholder[target=ends]
        %y = call_function[target=torch.ops.aten._grouped_mm.default](args = (%a, %b, %ends))
        return y""")
    assert fxir.cost(module, inputs=[left, right]).macs == macs
    assert fxir.infer_shapes(module, inputs=[left, right])["y"].sizes == result


@pytest.mark.parametrize(
    ("sizes", "macs"), [([(6, 5), (5,)], 30), ([(5,), (5,)], 5), ([(2, 6, 5), (5,)], 60)]
)
def test_a_product_with_a_vector_keeps_its_macs_through_decomposition(sizes, macs):
    class Product(nn.Module):
        def forward(self, a, b):
            return a @ b

    program = torch.export.export(Product(), tuple(map(torch.ones, sizes)))
    assert fxir.cost(fxir.from_fx(program)).macs == macs
    assert fxir.cost(fxir.from_fx(program.run_decompositions())).macs == macs
