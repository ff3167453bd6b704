"""Reading the source that the installed torch prints and logs."""

import json
import math
import os
import sys
import textwrap

import pytest
import torch
import torch.nn.functional as F
from torch import fx, nn
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx

import fxir


def halve(x):
    return x / 2


fx.wrap("halve")


def busy(x, input, scale: float = 2.0):
    y = x[:, [0, 2]][..., None, 1 : x.size(1) : 2]
    z = x.masked_fill(x > 1, -math.inf).to(device=torch.device("cpu"), dtype=torch.float64)
    w = torch.einsum("ab,cb->ac", x, input) / math.sqrt(x.shape[-1]) * (1 - 2j)
    return {"y": y, "z": z.T, "w": [F.pad(w, (1, 1)), -x * scale], "big": 2**70}


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 6)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls.add_(1)
        y = self.fc(x)[1:]
        return torch.cond(y.sum() > 0, lambda v: v @ v.T, lambda v: (v @ v.T).cos(), (y,))


@pytest.fixture(scope="module")
def program():
    shapes = ({0: Dim("n", min=4, max=64)},)
    return export(Branches(), (torch.randn(5, 4),), dynamic_shapes=shapes).run_decompositions({})


def readable(gm, **options):
    return gm.print_readable(print_output=False, **options)


def test_each_form_of_source_gives_the_graph_and_runs():
    gm, inputs = fx.symbolic_trace(busy), (torch.randn(2, 4), torch.randn(2, 4))
    m = fxir.from_fx(gm)
    for text in (gm.code, str(gm), readable(gm), readable(gm, colored=True), m.code):
        read = fxir.parse(text)
        assert fxir.diff(m, read, table=False) == ""
        got, want = read.to_fx()(*inputs), gm(*inputs)
        assert got.pop("big") == want.pop("big")
        torch.testing.assert_close(got, want)


def test_values_and_stack_traces_print_as_torch_printed_them():
    def f(x):
        return x.reshape(x.shape[0] * 2, -1)[1:].T.contiguous() > 0

    gm = make_fx(f, tracing_mode="symbolic")(torch.randn(3, 4))
    for node in gm.graph.nodes:
        node.stack_trace = f'  File "net.py", line 7, in f\n    {node.name}()\n'
    text = readable(gm, include_stride=True, include_device=True)
    again = readable(fxir.parse(text).to_fx(), include_stride=True, include_device=True)
    assert again.splitlines()[1:] == text.splitlines()[1:]


def test_every_dtype_has_torchs_abbreviation():
    from torch.utils._dtype_abbrs import dtype_abbrs

    for dtype, abbreviation in dtype_abbrs.items():
        m = fxir.parse(f'def forward(self, x: "{abbreviation}[2]"):\n    return x')
        assert f"%x : {str(dtype).removeprefix('torch.')}[2]" in m.to_text()


def test_a_printed_program_has_its_signature_ranges_and_price(program):
    m, lifted = fxir.parse(str(program)), fxir.from_fx(program)
    (symbol,) = (str(s) for s in program.range_constraints if s.is_Symbol)
    assert fxir.cost(m, dims={symbol: 9}).macs == fxir.cost(lifted, dims={symbol: 9}).macs > 0
    with pytest.raises(fxir.Error, match="at most 64"):
        fxir.cost(m, dims={symbol: 65})

    assert [(i.kind, i.path) for i in m.signature.inputs] == [
        ("parameter", "fc.weight"),
        ("parameter", "fc.bias"),
        ("buffer", "calls"),
        ("user", None),
    ]
    assert [o.kind for o in m.signature.outputs] == ["buffer_mutation", "user"]
    inputs = [program.state_dict[i.path] for i in m.signature.inputs[:3]] + [torch.randn(7, 4)]
    torch.testing.assert_close(m.to_fx()(*inputs), program.graph_module(*inputs))


LAYERS = [
    (nn.Conv2d(4, 6, 3, padding="same", groups=2, padding_mode="reflect"), (2, 4, 5, 5)),
    (nn.ConvTranspose1d(4, 6, 3, stride=2, output_padding=1, groups=2, bias=False), (2, 4, 5)),
    (nn.Linear(5, 3), (2, 5)),
    (nn.BatchNorm1d(4, momentum=None), (2, 4, 5)),
    (nn.InstanceNorm1d(4), (2, 4, 5)),
    (nn.GroupNorm(2, 4), (2, 4, 5)),
    (nn.LayerNorm((4, 5), eps=0.1), (2, 4, 5)),
    (nn.RMSNorm(5), (2, 5)),
    (nn.PReLU(4), (2, 4, 5)),
    (nn.LSTM(5, 4, num_layers=2, bidirectional=True, proj_size=3, batch_first=True), (2, 4, 5)),
    (nn.GRUCell(5, 3, bias=False), (2, 5)),
    (nn.MaxPool1d(2, ceil_mode=True), (2, 4, 5)),
    (nn.Upsample(scale_factor=2), (2, 4, 5)),
    (nn.ReflectionPad1d(2), (2, 4, 5)),
    (nn.Softshrink(0.2), (2, 5)),
    (nn.GELU("tanh"), (2, 5)),
    (nn.Unflatten(1, (2, 2)), (2, 4)),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("layer", "sizes"), LAYERS, ids=lambda each: type(each).__name__)
def test_a_printed_layer_is_priced_and_runs_with_its_weights(layer, sizes):
    gm, x = fx.symbolic_trace(nn.Sequential(layer, nn.Identity())), torch.randn(sizes)
    m = fxir.parse(str(gm))
    got, want = (fxir.cost(each, inputs=[sizes]) for each in (m, fxir.from_fx(gm)))
    assert (got.macs, got.params, got.unknown) == (want.macs, want.params, want.unknown)
    built = m.to_fx()
    built.load_state_dict(gm.state_dict(), assign=True)
    torch.testing.assert_close(built(x), gm(x))


def test_to_fx_says_what_the_text_lacks():
    gm = fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2)))
    with pytest.warns(UserWarning, match="without its weights"):
        fxir.parse(str(gm)).to_fx()
    with pytest.raises(fxir.Error, match="calls '0'.*does not hold it"):
        fxir.parse(gm.code).to_fx()
    nested = textwrap.indent(readable(gm).replace("Sequential", "inner"), "    ")
    outer = "class A(torch.nn.Module):\n    def forward(self, x):\n        y = self.inner(x)\n"
    with pytest.raises(fxir.Error, match="calls '0'"):
        fxir.parse(outer + "        return y\n" + nested).to_fx()


def test_a_function_outside_torch_is_found_among_the_imported_modules():
    gm = fx.symbolic_trace(lambda x: halve(x))
    assert fxir.parse(gm.code).to_fx()(torch.tensor(3.0)) == 1.5
    with pytest.raises(fxir.Error, match="_third does not say which module it is from"):
        fxir.parse(gm.code.replace("_halve", "_third")).to_fx()


def test_a_fragment_warns_of_its_new_inputs():
    with pytest.warns(UserWarning, match="<text>:1:5: 'x' is never defined"):
        m = fxir.parse("y = x.neg();  x = None\nreturn y")
    assert m.to_fx()(torch.tensor(2)) == -2


def test_edge_operators_are_atens():
    packets = (getattr(torch.ops.aten, name) for name in list(torch.ops.aten))
    overloads = [getattr(p, name) for p in packets for name in p.overloads()]
    names = [str(op) for op in overloads if torch.Tag.core in op.tags]
    prefix = "executorch.exir.dialects.edge._ops."
    lines = [f"    n{i} = {(prefix + n).replace('.', '_')}(x)" for i, n in enumerate(names)]
    m = fxir.parse("\n".join(["def forward(self, x):", *lines, "    return x"]))
    targets = [node.target_name for node in m.graph.find_nodes(op="call_function")]
    assert len(names) > 100 and targets == [prefix + name for name in names]

    product = f'def forward(self, x: "f32[3, 3]"):\n  y = {prefix}aten.mm.default(x, x)\n  return y'
    assert fxir.cost(fxir.parse(product)).macs == 27


@pytest.fixture(scope="module")
def log(tmp_path_factory, run):
    """What torch logs for one step of training."""
    script = (
        "import torch; model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.GELU());"
        "torch.compile(model, backend='aot_eager')(torch.randn(3, 4)).sum().backward()"
    )
    variables = {**os.environ, "TORCH_LOGS": "graph_code,aot_graphs"}
    path = tmp_path_factory.mktemp("log") / "train.log"
    path.write_text(run(sys.executable, "-c", script, env=variables).stderr)
    return path


def test_the_commands_read_a_log(cli, log):
    assert "Backward graph" in cli("cost", log, check=False).stderr
    for graph in ("0", "forward graph", "Backward"):
        report = json.loads(cli("cost", log, "--graph", graph, "--json").stdout)
        assert report["total"]["macs"] == 3 * 4 * 8
    diff = cli("diff", log, log, "--graph-a", "Forward", "--graph-b", "2", check=False)
    assert diff.returncode == 1 and "aten.gelu_backward" in diff.stdout

    shown = cli("print", log, "--graph", "1", "--format", "readable").stdout
    compile(shown, "readable", "exec")
    assert fxir.parse(shown).to_text() == fxir.parse(log.read_text(), "Forward graph").to_text()


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (b"PK\3\4", "zip archive"),
        (b"\x80\2\x8a\n", "a pickle"),
        (b"\x1f\x8b\x08", "a gzip file"),
        (b"\x08\x09\x12\x07pytorch", "an ONNX model"),
        (b"\1\2\3", "not a .fxir file, a .pt2 file or text"),
        (b"step,loss\n" * 500, "a text may have 1 GiB"),
    ],
    ids=["zip", "pickle", "gzip", "onnx", "binary", "text"],
)
def test_a_huge_file_of_another_kind_is_named_unread(run, cli_path, tmp_path, head, message):
    path = tmp_path / "model.bin"
    with path.open("wb") as file:
        file.write(head)
        file.truncate(3 << 30)  # It is sparse, and takes no room.
    script = 'ulimit -v 1000000 2>/dev/null; "$0" lint "$1"'
    assert message in run("sh", "-c", script, cli_path, path, check=False).stderr
