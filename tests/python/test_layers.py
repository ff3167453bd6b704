"""fxir.layers, fxir.extract and fxir.draw on real graphs. Forward hooks are the oracle."""

import collections
import functools
import json
import shutil
from xml.etree import ElementTree

import pytest
import torch
from torch import fx, nn
from torch.fx.passes.split_module import split_module
from torch.utils import _pytree as pytree

import fxir

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


class Scale(nn.Module):
    def forward(self, x):
        return x * x.abs().mean()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), Scale())
        self.heads = nn.ModuleDict({"a-b": nn.Linear(4, 4), "unused": nn.Linear(4, 4)})
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0)
        self.act = nn.ReLU(inplace=True)

    def forward(self, x):
        first = self.block(x)
        y = self.heads["a-b"](self.block(first))
        self.act(y)
        return self.encoder(y.view(first.size(0), -1, 4) + first)


LINKS = {
    "block.0": [],
    "block.1": ["block.0"],
    "block.2": ["block.1"],
    "block.0@1": ["block.2"],
    "block.1@1": ["block.0@1"],
    "block.2@1": ["block.1@1"],
    "heads.a-b": ["block.2@1"],
    "act": ["heads.a-b"],
    "encoder": ["block.2", "act"],
}
MODEL, X = Net(), torch.randn(2, 3, 4)


def unflattened():
    root = torch.export.unflatten(torch.export.export(MODEL, (X,)))
    return fxir.from_fx(fx.GraphModule(root, root.graph))


def split_by_fx():
    gm = fx.symbolic_trace(MODEL)
    part = {node: i // 4 for i, node in enumerate(gm.graph.nodes)}
    return fxir.from_fx(split_module(gm, MODEL, part.get, keep_original_order=True), (X,))


@functools.cache
def captured(front_end):
    special = {"unflattened": unflattened, "split_by_fx": split_by_fx}
    if front_end in special:
        return special[front_end]()
    return fxir.capture(MODEL, (X,), front_end=front_end)


def hooked(model, *args):
    """What each module call returned, when it returned, by id."""
    results, counts = {}, collections.Counter()

    def record(path, _module, _args, result):
        key = f"{path}@{counts[path]}" if counts[path] else path
        results[key] = pytree.tree_map_only(torch.Tensor, torch.clone, result)
        counts[path] += 1

    handles = [
        module.register_forward_hook(functools.partial(record, path))
        for path, module in model.named_modules()
    ]
    model(*args)
    for handle in handles:
        handle.remove()
    return results


@pytest.mark.parametrize("front_end", ["trace", "export", "compile", "unflattened", "split_by_fx"])
def test_the_same_layers_from_every_front_end(front_end):
    layers = fxir.layers(captured(front_end))
    assert [(id, layer.inputs) for id, layer in layers.items()] == list(LINKS.items())
    assert layers["block.2"].type == f"{__name__}.Scale"
    assert layers["encoder"].type == "torch.nn.TransformerEncoderLayer"
    assert layers["block.2"].outputs == ["block.0@1", "encoder"]
    for layer in layers.values():
        assert layer.input_shapes == layer.output_shapes == [(2, 3, 4)], layer.id


def test_options():
    module = captured("export")
    assert list(fxir.layers(module, depth=1)) == ["block", "block@1", "heads.a-b", "act", "encoder"]
    assert "encoder.linear1" in fxir.layers(module, expand=True)
    assert fxir.layers(module, operators=True)["encoder"].inputs == ["%add"]
    (node,) = fxir.layers(module)["act"].nodes
    assert node.target is torch.ops.aten.relu_.default


@pytest.mark.parametrize("front_end", ["trace", "export", "unflattened", "split_by_fx"])
def test_extract_matches_hooks(front_end):
    ids = [*LINKS, "block", "block@1"]
    want = hooked(MODEL, X)
    got = fxir.extract(captured(front_end), ids).to_fx()(X)
    assert list(got) == ids
    torch.testing.assert_close(got, {id: want[id] for id in ids})


@pytest.mark.parametrize("front_end", ["trace", "export", "unflattened"])
def test_extract_drops_what_is_not_needed(front_end, tmp_path):
    fxir.save(fxir.extract(captured(front_end), "block.0"), tmp_path / "part.fxir")
    gm = fxir.load(tmp_path / "part.fxir").to_fx()
    assert list(gm.state_dict()) == ["block.0.weight", "block.0.bias"]
    torch.testing.assert_close(gm(X), {"block.0": MODEL.block[0](X)})


class WritesItsInput(nn.Module):
    def forward(self, x):
        result = x + 1
        x.mul_(3)
        return result


class ReturnsItsInput(nn.Module):
    def forward(self, x):
        x.exp()
        return x


class CallsTwice(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        x = x.sin()
        return self.layer(self.layer(x) + x)


@pytest.mark.parametrize("layer", [nn.BatchNorm1d(3), WritesItsInput(), ReturnsItsInput()])
def test_extract_gives_only_the_tensor_that_a_layer_returned(layer):
    model = CallsTwice(layer)
    part = fxir.extract(fxir.capture(model, (X,), front_end="export"), ["layer"])
    torch.testing.assert_close(part(X), {"layer": hooked(model, X)["layer"]})


def test_extract_keeps_exports_input_checks():
    with pytest.raises((AssertionError, RuntimeError)):
        fxir.extract(captured("export"), ["block.0"]).to_fx()(X[:1])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4)

    def forward(self, x):
        return self.lstm(x)[0].zero_()


@pytest.mark.parametrize("inputs", [None, (X,)], ids=["no_shapes", "shapes"])
def test_extract_copies_the_tensors_within_a_tuple(inputs):
    model = Recurrent()
    module = fxir.extract(fxir.from_fx(fx.symbolic_trace(model), inputs), ["lstm"])
    torch.testing.assert_close(module.to_fx()(X), {"lstm": model.lstm(X)})


Pair = collections.namedtuple("Pair", "first second")


class Structured(nn.Module):
    def forward(self, x):
        late, unused = x.sin(), x.tan()
        return {"pair": Pair(x.cos(), late), "rest": [None, unused, x]}


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.lstm = Structured(), nn.LSTM(4, 4)
        self.attention = nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, x):
        x = self.lstm(sum(self.own(x)["pair"]))[0]
        x = self.attention(x, x, x)[0]
        return self.attention(x, x, x, need_weights=False)[0]


@pytest.mark.filterwarnings("ignore:The tensor attributes")
@pytest.mark.parametrize("front_end", ["trace", "export", "plain export"])
def test_extract_gives_the_structure_that_a_hook_sees(front_end):
    model, ids = Nested(), ["lstm", "attention", "attention@1"]
    if front_end == "plain export":
        module = fxir.from_fx(torch.export.export(model, (X,)))
    else:
        module, ids = fxir.capture(model, (X,), front_end=front_end), [*ids, "own"]
    got, want = fxir.extract(module, ids).to_fx()(X), hooked(model, X)
    for id in ids:
        assert pytree.tree_structure(got[id]) == pytree.tree_structure(want[id]), id
        torch.testing.assert_close(got[id], want[id])


@pytest.mark.parametrize("front_end", ["trace", "export"])
def test_extract_starts_after_a_layer(front_end):
    want = hooked(MODEL, X)
    gm = fxir.extract(captured(front_end), "encoder", after=["block", "act"]).to_fx()
    torch.testing.assert_close(gm(want["block"], want["act"]), {"encoder": want["encoder"]})
    assert all(name.startswith("encoder") for name in gm.state_dict())
    gm = fxir.extract(captured(front_end), "encoder", after="heads.a-b").to_fx()
    torch.testing.assert_close(gm(want["heads.a-b"], X), {"encoder": want["encoder"]})


def test_a_new_start_reads_open_sizes_from_its_own_inputs():
    module = fxir.capture(MODEL, (X,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    want = hooked(MODEL, torch.randn(5, 3, 4))
    got = fxir.extract(module, "encoder", after="block").to_fx()(want["block"])
    torch.testing.assert_close(got, {"encoder": want["encoder"]})


class NormAct(nn.BatchNorm1d):
    """As timm's BatchNormAct2d."""

    def __init__(self, act):
        super().__init__(3)
        self.drop, self.act = nn.Identity(), act

    def forward(self, x):
        x = nn.functional.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias)
        return self.act(self.drop(x))


class Aliased(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), nn.ReLU()
        self.other, self.again = self.fc, self.act
        self.norms = nn.Sequential(NormAct(nn.Tanh()), NormAct(nn.Identity()))

    def forward(self, x):
        return self.act(self.again(self.fc(self.norms(self.other(x)))))


@pytest.mark.parametrize("front_end", ["trace", "export", "compile"])
def test_ids_of_aliased_and_composite_layers(front_end):
    model = Aliased().eval()
    ids = ["fc", "norms.0", "norms.1", "fc@1", "act", "act@1"]
    module = fxir.capture(model, (X,), front_end=front_end)
    assert list(fxir.layers(module)) == ids
    assert "norms.0.act" in fxir.layers(module, expand=True)
    # Without the model, only its weights show that a module has two paths.
    gm = module.to_fx()
    assert list(fxir.layers(fxir.from_fx(gm))) == ids
    gm.meta.pop("fxir_aliases", None)
    module = fxir.from_fx(gm)
    module.meta = module.meta.copy()
    assert list(fxir.layers(module))[:4] == ids[:4]


class Regions(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        with torch.no_grad():
            x = self.a(x)
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return self.c(self.b(x))


def test_layers_within_exports_regions():
    model = Regions()
    module = fxir.capture(model, (X,), front_end="export")
    layers = fxir.layers(module)
    assert {id: layer.inputs for id, layer in layers.items()} == {"a": [], "b": ["a"], "c": ["b"]}
    got, want = fxir.extract(module, ["a", "b"]).to_fx()(X), hooked(model, X)
    torch.testing.assert_close(got, {"a": want["a"], "b": want["b"]})
    assert not got["a"].requires_grad and got["b"].requires_grad
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


@pytest.mark.slow
def test_llama():
    from corpus import real_graphs

    model, ids = real_graphs.llama(), real_graphs.tokens()
    module = fxir.capture(model, (ids,))
    layers = fxir.layers(module)
    mlp = "model.model.layers.1.mlp"
    assert layers[f"{mlp}.down_proj"].inputs == [f"{mlp}.act_fn", f"{mlp}.up_proj"]
    wanted = [*layers, mlp]
    want = hooked(model, ids)
    got = fxir.extract(module, wanted).to_fx()(ids)
    torch.testing.assert_close(got, {id: want[id] for id in wanted})


def texts_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


@needs_dot
def test_draw(tmp_path):
    module = captured("trace")
    assert fxir.draw(module).startswith("digraph")
    assert {"Net", "heads.a-b", "Scale"} <= set(texts_of(module._repr_svg_()))
    fxir.draw(module, tmp_path / "net.png", color="time", device="h100")
    assert (tmp_path / "net.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(fxir.Error, match="dot, svg or png"):
        fxir.draw(module, tmp_path / "net.gif")


@needs_dot
@pytest.mark.parametrize("name", ['"]; a -> b', "<img src='x'/>", "\\N\\", "&amp;", "é層", "$(x)"])
def test_names_stay_text(name):
    module = fxir.GraphModule()
    module.add_submodule(name, nn.ReLU())
    module.graph.output(module.graph.call_module(name, (module.graph.placeholder("x"),)))
    assert name in texts_of(fxir.draw(module, format="svg"))


def test_without_graphviz(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert captured("trace")._repr_svg_() is None
    with pytest.raises(fxir.Error, match="install the package `graphviz`"):
        fxir.draw(captured("trace"), format="svg")


@pytest.fixture
def saved(tmp_path):
    fxir.save(captured("trace"), tmp_path / "net.fxir")
    return tmp_path / "net.fxir"


def test_layers_command(cli, saved):
    assert "block.2, act" in cli("layers", saved).stdout
    listed = json.loads(cli("layers", saved, "--json", "--input", "5x3x4").stdout)
    assert {layer["id"]: layer["inputs"] for layer in listed} == LINKS
    assert listed[0]["results"] == [{"dtype": "float32", "shape": [5, 3, 4]}]


@needs_dot
def test_draw_command(cli, saved, tmp_path):
    assert cli("draw", saved).stdout.startswith("digraph")
    cli("draw", saved, "--depth", "1", "--color", "macs", "-o", tmp_path / "net.svg")
    assert "block@1" in texts_of((tmp_path / "net.svg").read_text())
    refused = cli("draw", saved, "-o", tmp_path / "net.gif", check=False)
    assert refused.returncode != 0 and "dot, svg or png" in refused.stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("find_conv_layers.py", "features.2: conv2d as"),
        ("channel_gather.py", "(1, 8, 6, 6) -> (1, 3, 6, 6)"),
        ("torchscript_nodes.py", "branch <- "),
        ("layer_graph.py", "overwritten later: True"),
    ],
)
def test_examples(run_example, name, printed):
    assert printed in run_example(name)


def test_cpp_example(run_example, saved, tmp_path):
    assert "act is a torch.nn.ReLU" in run_example("layer_graph.cc", saved, "block@1", "part.fxir")
    got = fxir.load(tmp_path / "part.fxir").to_fx()(X)
    torch.testing.assert_close(got, {"block@1": MODEL.block(MODEL.block(X))})


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
def test_a_tooltip_shows_a_backslash_as_it_is():
    m = fxir.parse(r"%y = get_attr[target='a\\Near']")
    svg = ElementTree.fromstring(fxir.draw(m, nodes=True, format="svg"))
    tips = [link.get("{http://www.w3.org/1999/xlink}title") for link in svg.iterfind(".//{*}a")]
    assert r"%y = get_attr a\Near" in tips


def test_a_stale_value_does_not_hide_an_operator():
    m = fxir.from_fx(fx.symbolic_trace(lambda x: x + -x.size(0)), (torch.ones(2),))
    assert list(fxir.layers(m, operators=True)) == ["%add"]
    _, _, neg, *_ = m.graph.nodes
    neg.target = torch.ones
    assert list(fxir.layers(m, operators=True)) == ["%neg", "%add"]
