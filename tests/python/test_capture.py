"""fxir.capture and `python -m fxir capture`."""

import pytest
import torch
from torch import nn

import fxir
from fxir.__main__ import _main


def ops_of(module):
    return {node.op for node in module.graph.nodes}


def was_traced(module):
    return not any("aten" in str(node.target) for node in module.graph.nodes)


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)
        self.steps = nn.Buffer(torch.zeros(()))

    def forward(self, x, mask=None, double=False):
        self.steps.add_(1)
        y = self.fc(x) + self.steps + torch.ones(3)
        y = y if mask is None else y * mask
        return y * 2 if double else y


class Body(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.total = body, nn.Buffer(torch.zeros(3))

    def forward(self, x):
        return self.body(self, x)


def accumulate(self, x):
    self.total = self.total + x
    return self.total + 1


def test_traces_first_and_leaves_the_model_alone():
    model, x = Plain(), torch.randn(2, 3)
    attributes = set(vars(model))
    module = fxir.capture(model, (x,))
    assert was_traced(module) and model.steps == 0 and set(vars(model)) == attributes
    assert fxir.layers(module)["fc"].output_shapes == [(2, 3)]
    torch.testing.assert_close(module.to_fx()(x), model.fc(x) + 2)
    assert model.steps == 1


@pytest.mark.parametrize("kwargs", [{"mask": torch.rand(3)}, {"mask": None}, {"double": True}])
def test_keyword_arguments(kwargs):
    model, x = Plain(), torch.randn(2, 3)
    got = fxir.capture(model, (x,), kwargs).to_fx()(x, **kwargs)
    model.steps.zero_()
    torch.testing.assert_close(got, model(x, **kwargs))


@pytest.mark.parametrize(
    "body",
    [lambda _, x: x + 1 if x.dim() == 1 else x, lambda _, x: x + torch.rand(3), accumulate],
    ids=["branch", "random", "assignment"],
)
def test_exports_what_a_trace_would_get_wrong(body):
    x, results = torch.randn(3), []
    for model in (fxir.capture(Body(body), x).to_fx(), Body(body)):
        torch.manual_seed(0)
        results.append([model(x), model(x)])
    torch.testing.assert_close(*results)


def test_exports_a_model_with_hooks():
    model = nn.Sequential(nn.ReLU())
    model.register_forward_hook(lambda module, args, y: y + 1)
    assert fxir.capture(model, (torch.zeros(1),)).to_fx()(torch.zeros(1)) == 1


def test_front_end_on_request():
    x = torch.randn(2, 3)
    assert not was_traced(fxir.capture(torch.sin, (x,), front_end="export"))
    model = Plain()
    compiled = fxir.capture(model, (x,), front_end="compile")
    assert "get_attr" not in ops_of(compiled) and model.steps == 0
    with pytest.raises(ValueError, match="'trace', 'export' or 'compile'"):
        fxir.capture(model, (x,), front_end="jit")


def test_dynamic_shapes():
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    module = fxir.capture(nn.Linear(3, 1), (torch.randn(2, 3),), dynamic_shapes=shapes)
    assert module.to_fx()(torch.randn(5, 3)).shape == (5, 1)


def test_says_why_each_front_end_failed():
    with pytest.raises(fxir.Error, match=r"(?s)symbolic_trace: TraceError.*torch.export: Guard"):
        fxir.capture(Body(lambda _, x: x if x.sum() > 0 else -x), (torch.randn(3),))


def small_model():
    return nn.Sequential(nn.Embedding(5, 4), nn.Dropout(), nn.Linear(4, 2))


def test_command_takes_a_factory(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert _main(["capture", f"{__name__}:small_model", "--input", "1x7:int64"]) == 0
    assert "Capturing" in capsys.readouterr().err
    module = fxir.load("small_model.fxir")
    assert fxir.layers(module)["2"].output_shapes == [(1, 7, 2)]
    assert not module.to_fx().get_submodule("1").training


@pytest.mark.filterwarnings("ignore")
def test_command_builds_on_the_meta_device(tmp_path):
    (tmp_path / "giant_model.py").write_text(
        "import torch\n"
        "def build(): return torch.nn.Linear(10**6, 10**6, False), (torch.empty(1, 10**6),)"
    )
    source, output = f"{tmp_path}/giant_model.py:build", str(tmp_path / "giant.fxir")
    assert _main(["capture", source, "--meta", "-o", output]) == 0
    assert fxir.cost(fxir.load(output)).params == 10**12


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["model.pt2", "model.pt"])
def test_command_takes_a_file(name, tmp_path):
    model, x, path = small_model().eval(), torch.tensor([1, 2]), tmp_path / name
    if name.endswith(".pt2"):
        torch.export.save(torch.export.export(model, (x,)), path)
    else:
        torch.jit.save(torch.jit.script(model), path)
    assert _main(["capture", str(path), "-o", str(tmp_path / "out.fxir")]) == 0
    torch.testing.assert_close(fxir.load(tmp_path / "out.fxir").to_fx()(x), model(x))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.pt2"], "neither a file nor"),
        (["torch.nn:Missing"], "cannot find 'torch.nn:Missing'"),
        (["missing/trips.py:Net"], "there is no file 'missing/trips.py'"),
        (["torch.nn:ReLU"], "--input 1x3x224x224"),
        (["torch.nn:ReLU", "--input", "2:real"], "dtype 'real'"),
        (["builtins:int", "--input", "2"], "not a torch.nn.Module"),
        ([__file__], "cannot read"),
    ],
)
def test_command_errors(arguments, message, capsys):
    assert _main(["capture", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_command_takes_no_other_module_for_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)  # So that the command's change of the path is undone.
    (tmp_path / "operator.py").write_text("def abs(): pass")
    assert _main(["capture", f"{tmp_path}/operator.py:abs"]) == 1
    assert "rename the file" in capsys.readouterr().err


def accumulates(_, x):
    total = torch.zeros(3)
    total += x
    return total


def casts(_, x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return x @ x


def stops_the_gradient(_, x):
    with torch.no_grad():
        return x * 2


@pytest.mark.parametrize("body", [accumulates, casts, stops_the_gradient])
def test_what_a_trace_would_get_wrong_is_exported(body):
    model, x = Body(body), torch.ones(3, requires_grad=True)
    gm = fxir.capture(model, (x,)).to_fx()
    for _ in range(2):
        got, want = gm(x), model(x)
        torch.testing.assert_close(got, want)
        assert got.requires_grad == want.requires_grad


class ReadsItsMode(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x, 0.5, training=self.training) + 1


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("front_end", ["trace", "compile", "script"])
def test_a_training_flag_that_is_built_in_is_reported(front_end, training):
    model = nn.Sequential(ReadsItsMode()).train(training)
    if front_end == "script":
        model, front_end = torch.jit.script(model), None
    with pytest.warns(UserWarning, match="`training` is read by (ReadsItsMode|'0')"):
        fxir.capture(model, (torch.ones(4),), front_end=front_end)
    assert not hasattr(nn.Module, "training")


@pytest.mark.filterwarnings("error:`training`")
def test_a_layer_that_stays_whole_follows_the_mode():
    gm = fxir.capture(nn.Sequential(nn.Dropout()), (torch.ones(64),)).to_fx()
    assert gm.eval()(torch.ones(64)).tolist() == [1] * 64
