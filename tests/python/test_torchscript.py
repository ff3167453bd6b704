"""fxir.from_torchscript: the result does what the TorchScript module does, also after a file."""

import copy
import enum
import io
import pickle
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


class NestedState(nn.Module):
    rows: list[list[int]]
    cache: dict[str, list[Tensor]]
    maybe: list[int] | None

    def __init__(self):
        super().__init__()
        self.rows, self.cache, self.maybe, self.pair = [[1]], {"k": [torch.ones(3)]}, [1], ([1], 2)

    def forward(self, x):
        self.rows[0].append(2)
        self.cache["k"].append(x.clone())
        self.pair[0].append(3)
        maybe = self.maybe
        assert maybe is not None
        maybe.append(4)
        return len(self.rows[0]), torch.stack(self.cache["k"]), len(self.pair[0]), len(maybe)


class Restores(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = nn.Buffer(torch.zeros(3))

    def forward(self, x):
        old = self.total
        self.total = x.clone()
        self.total = old.add_(1)
        return self.total.clone()


class SimilarNames(nn.Module):
    def __init__(self):
        super().__init__()
        self.scales, self.scales_1 = [torch.ones(3), torch.ones(3) * 2], nn.Buffer(torch.zeros(3))

    def forward(self, x):
        return x * self.scales[1] + self.scales_1


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


class GenericOperators(nn.Module):
    """torch.ops cannot call these, since their schemas have type variables."""

    def forward(self, x):
        n = x.size(0)
        none: list[int] = []
        made = [torch.tensor([[n, 1]]), torch.tensor(none), torch.as_tensor([0.1])]
        made += [torch.tensor([n], dtype=torch.half), torch.tensor([0.1], dtype=x.double().dtype)]
        return made, x[[0, 2]], n * [1], str(n), "%d rows" % n, sorted([(n, 1), (0, 2)])  # noqa: UP031


@pytest.mark.parametrize("way", ["script", "freeze"])
@pytest.mark.parametrize("model", [NestedState, Restores, SimilarNames, GenericOperators])
def test_attributes_and_generic_operators(model, way):
    script = WAYS[way](model().eval(), None)
    module = fxir.from_torchscript(WAYS[way](model().eval(), None))
    candidates = [pickle.loads(pickle.dumps(module)).to_fx(), module.to_fx()]
    for x in torch.arange(6.0).view(2, 3):
        want = script(x)
        for gm in candidates:
            assert_same(gm(x), want)


def compares(x: Tensor, side: Side, dtype: torch.dtype, other: torch.dtype | None = None):
    if other is None:
        other = x.dtype
    return side == Side.LEFT, dtype == torch.half, other != x.dtype, other in [torch.float32]


def test_inputs_that_are_dtypes_and_enums():
    script = torch.jit.script(compares)
    gm, x = fxir.from_torchscript(script).to_fx(), torch.ones(1)
    assert gm(x, Side.LEFT, torch.half, torch.float32) == (True, True, False, True)
    assert gm(x, Side.RIGHT, torch.int8, torch.int8) == (False, False, True, False)
    assert gm(x, Side.LEFT, torch.half) == script(x, Side.LEFT, torch.half)


def kind_of(value: int | list[int] | tuple[int, int]):
    return isinstance(value, list), isinstance(value, tuple)


def test_isinstance_of_any_list_or_tuple():
    gm = fxir.from_torchscript(torch.jit.script(kind_of)).to_fx()
    assert [gm(1), gm([1]), gm((1, 2))] == [(False, False), (True, False), (False, True)]


def hashes(x: Tensor) -> int:
    return hash(x.dim())


def test_refuses_a_generic_operator_that_python_lacks():
    with pytest.raises(fxir.Error, match="aten::hash .* no counterpart"):
        fxir.from_torchscript(torch.jit.script(hashes))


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
