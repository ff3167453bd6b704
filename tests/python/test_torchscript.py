"""fxir.from_torchscript: the result does what the TorchScript module does, also after a file."""

import copy
import io
from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn

import fxir

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList([nn.Conv2d(2, 2, 3, padding=1), nn.Conv2d(2, 2, 1)])
        self.bn = nn.BatchNorm2d(2)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        y = x
        for conv in self.convs:
            y = self.relu(conv(y))
        y = self.bn(y)
        y += x
        return (y * 2).view(y.size(0), -1).to(torch.float64)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(3, 3), nn.Linear(3, 2)

    def forward(self, x, scale: float = 2.0):
        if x.sum() > 0:
            x.mul_(scale)
            y, rank = self.up(x), 1
            if y.max() > 0:
                y = y - x
        else:
            y, rank = self.down(x), 2
        return y, rank


class Loops(nn.Module):
    def forward(self, x):
        rows: list[Tensor] = []
        for i in range(x.size(0)):
            if i == 1:
                continue
            rows.append(x[i] * i)
        total, steps = torch.stack(rows), 0
        while total.abs().max() < 100:
            total, steps = total * 2 + x[0].abs(), steps + 1
        return total, steps, [row.dim() for row in rows][1:]


class Range(NamedTuple):
    low: Tensor
    sizes: tuple[int, int]


class Containers(nn.Module):
    def forward(self, x, extra: int | str = 1):
        table = {"a": x}
        table[f"n{x.size(0)}"] = x + 1
        sizes = list(x.shape)
        alias = sizes
        alias[0] = 7
        sizes += [len(table)]
        sizes.sort()
        if isinstance(extra, int):
            table["a"] = x * extra
        counts: list[int] = x.long().flatten().tolist()
        with torch.no_grad():
            values, places = x.max(1)
        return table, sizes, table.keys(), counts.pop(), Range(values, (1, 2)), places, "a" in table


class Stateful(nn.Module):
    seen: list[int]

    def __init__(self):
        super().__init__()
        self.calls, self.seen = 0, []
        self.total, self.last = nn.Buffer(torch.zeros(3)), nn.Buffer(torch.zeros(3))
        self.bn = nn.BatchNorm1d(3)

    def forward(self, x):
        self.calls += 1
        self.seen.append(self.calls)
        self.total += x[0]
        y = self.bn(x) + self.last
        self.last = x[1].clone()
        return y + self.total + self.bn.running_mean, self.calls, len(self.seen)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4)

    def forward(self, x):
        y, (h, _) = self.lstm(x.unsqueeze(1))
        return y, h


def reloaded(module):
    file = io.BytesIO()
    torch.jit.save(module, file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


def assert_same(got, want):
    if isinstance(want, Tensor):
        torch.testing.assert_close(got, want)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    elif isinstance(want, (list, tuple)):
        assert getattr(got, "_fields", None) == getattr(want, "_fields", None)
        for a, b in zip(got, want, strict=True):
            assert_same(a, b)
    else:
        assert (got, type(got)) == (want, type(want))


def assert_behaves_like(script, tmp_path, *inputs):
    """Calls in a row, so that state carries over. Writes to an input are compared too."""
    module = fxir.from_torchscript(reloaded(script))
    fxir.save(module, tmp_path / "model.fxir")
    candidates = [fxir.load(tmp_path / "model.fxir").to_fx(), module.to_fx()]
    candidates.append(fxir.from_torchscript(copy.deepcopy(script)).to_fx())
    for x in inputs:
        written = x.clone()
        want = script(written)
        for gm in candidates:
            own = x.clone()
            assert_same((gm(own), own), (want, written))


WAYS = {
    "script": lambda model, x: torch.jit.script(model),
    "trace": torch.jit.trace,
    "freeze": lambda model, x: torch.jit.freeze(torch.jit.script(model)),
    "freeze_trace": lambda model, x: torch.jit.freeze(torch.jit.trace(model, x)),
}


@pytest.mark.parametrize("way", WAYS)
def test_layers(way, tmp_path):
    x = torch.randn(1, 2, 4, 4)
    assert_behaves_like(WAYS[way](Block().eval(), x), tmp_path, x, torch.randn(3, 2, 4, 4))


@pytest.mark.parametrize("way", ["script", "freeze"])
@pytest.mark.parametrize("model", [Branches, Loops, Containers, Recurrent])
def test_programs(model, way, tmp_path):
    x = torch.rand(4, 3) + 1
    assert_behaves_like(WAYS[way](model().eval(), x), tmp_path, x, -x, x[:3] * 50)


def test_state_carries_over_between_calls(tmp_path):
    assert_behaves_like(torch.jit.script(Stateful()), tmp_path, *torch.randn(3, 4, 3))


def test_frozen_resnet(tmp_path):
    from torchvision.models.resnet import BasicBlock, ResNet

    x = torch.randn(1, 3, 32, 32)
    frozen = WAYS["freeze"](ResNet(BasicBlock, [1, 1, 1, 1], num_classes=4).eval(), x)
    torch.testing.assert_close(fxir.from_torchscript(frozen).to_fx()(x), frozen(x))


def test_constants_and_lists_are_plain_arguments():
    module = fxir.from_torchscript(WAYS["freeze"](Block().eval(), None))
    conv = next(n for n in module.graph.nodes if n.target is torch.ops.aten.conv2d.default)
    assert conv.args[3:] == ([1, 1], [1, 1], [1, 1], 1)
    assert list(module.graph.nodes)[-2].args[1] is torch.float64


def test_branches_are_nested_graphs_and_defaults_stay():
    script = torch.jit.script(Branches())
    gm = fxir.from_torchscript(script).to_fx()
    assert len(gm.graph.find_nodes(op="call_function", target=fxir.runtime.branch)) == 1
    assert isinstance(gm.get_submodule("then_graph_1.then_graph_0"), torch.fx.GraphModule)
    assert gm.up.weight.data_ptr() == script.up.weight.data_ptr()
    assert_same(gm(torch.ones(3), scale=3.0), script(torch.ones(3), scale=3.0))


@pytest.mark.parametrize("way", ["script", "trace"])
def test_layers_keep_their_ids(way):
    module = fxir.from_torchscript(WAYS[way](Block().eval(), torch.randn(1, 2, 4, 4)))
    layers = fxir.layers(module)
    assert list(layers) == ["convs.0", "relu", "convs.1", "relu@1", "bn"]
    assert layers["bn"].type == "torch.nn.BatchNorm2d"


def checked(x: Tensor) -> Tensor:
    if x.dim() != 1:
        raise ValueError(f"got {x.dim()} dimensions")
    return x + 1


def test_function_that_raises():
    gm = fxir.from_torchscript(torch.jit.script(checked)).to_fx()
    assert gm(torch.zeros(1)) == 1
    with pytest.raises(ValueError, match="got 2 dimensions"):
        gm(torch.zeros(1, 1))


class CallsPython(nn.Module):
    @torch.jit.ignore
    def helper(self, x: Tensor) -> Tensor:
        return x

    def forward(self, x):
        return self.helper(x)


def test_refuses_a_node_by_name():
    with pytest.raises(fxir.Error, match=r"prim::PythonOp 'helper' .*test_torchscript.py"):
        fxir.from_torchscript(torch.jit.script(CallsPython()))


def test_refuses_a_plain_module():
    with pytest.raises(TypeError, match="fxir.capture"):
        fxir.from_torchscript(nn.ReLU())
