"""What a file carries of layers, weights and constants, and what it refuses."""

import collections
import copy
import dataclasses
import enum
import functools
import multiprocessing
import operator
import pickle
import re
import sys

import numpy
import pytest
import torch
from torch import fx, nn
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.nn.utils import parametrizations, prune
from trips import Net, assert_survives, through_file

import fxir


class Mode(enum.Enum):
    FAST = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    gain: float
    mode: Mode


class Leaf(nn.Module):
    def __init__(self, **settings):
        super().__init__()
        vars(self).update(settings)

    def forward(self, x):
        return x + 1


def double(module, args, output):
    return output * 2


def calling(layer):
    """A graph that calls `layer` as a leaf."""
    graph = fx.Graph()
    graph.output(graph.call_module("layer", (graph.placeholder("x"),)))
    return fx.GraphModule({"layer": layer}, graph)


def pruned():
    return prune.l1_unstructured(nn.Linear(4, 4), "weight", 0.5)


def hooked():
    layer = nn.Linear(4, 4)
    layer.register_forward_hook(double)
    return layer


LAYERS = {
    "gru": lambda: nn.GRU(4, 3, num_layers=2, bidirectional=True),
    "encoder": lambda: nn.TransformerEncoderLayer(4, 2, 8, activation="gelu").eval(),
    "dropout": lambda: nn.Dropout(0.5),
    "batch_norm": lambda: nn.BatchNorm1d(4, momentum=None),
    "weight_norm": lambda: parametrizations.weight_norm(nn.Linear(4, 4)),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(4, 4)),
    "spectral_norm_hook": lambda: nn.utils.spectral_norm(nn.Linear(4, 4)).eval(),
    "pruned": pruned,
    "hooked": hooked,
    "dynamic_int8": lambda: torch.ao.nn.quantized.dynamic.Linear(4, 4),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    assert_survives(calling(LAYERS[name]()), torch.randn(3, 4))


def test_an_rnn_sees_its_weights_replaced():
    back = through_file(calling(nn.RNN(2, 2, bias=False)))
    back.load_state_dict({k: v * 0 for k, v in back.state_dict().items()}, assign=True)
    assert not back(torch.ones(1, 2))[0].any()


def test_settings_keep_their_types():
    settings = {
        "config": Config(0.5, Mode.FAST),
        "ordered": collections.OrderedDict(a=[1, (2.0, None)]),
        "counts": collections.defaultdict(list, {3: [b"x"]}),
        "names": frozenset({"a", "\ud800"}),
        "numbers": (2**80, numpy.float32(0.25), range(1, 9, 2), torch.Size([2])),
        "callables": (torch.Tensor.add_, nn.functional.gelu, torch.ops.aten.add, nn.ReLU),
    }
    layer = through_file(calling(Leaf(partial=functools.partial(max, 3), **settings))).layer
    assert repr({name: getattr(layer, name) for name in settings if name != "names"}) == repr(
        {name: value for name, value in settings.items() if name != "names"}
    )
    assert (layer.names, layer.partial(1)) == (settings["names"], 3)


def test_modules_in_a_plain_list_stay_unlisted_and_shared():
    layer, listed = Leaf(), nn.Linear(2, 2)
    layer.listed, layer.steps = listed, [listed, {"last": nn.Tanh()}]
    back = through_file(calling(layer)).layer
    assert back.steps[0] is back.listed and isinstance(back.steps[1]["last"], nn.Tanh)
    assert list(back.children()) == [back.listed]


def test_a_module_with_spare_graphs_keeps_the_edited_one():
    from torchvision.models.feature_extraction import create_feature_extractor

    extractor = create_feature_extractor(nn.Sequential(nn.ReLU(), nn.Tanh()), ["0"])
    module = fxir.from_fx(extractor)
    module.graph.output_node().args = (7,)
    assert fxir.from_bytes(module.to_bytes()).to_fx().eval()(torch.ones(1)) == 7


def test_every_dtype_and_layout():
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    raw = torch.arange(32, dtype=torch.uint8)
    dense = {str(d)[6:]: raw.clone().view(d) for d in dtypes if not str(d).startswith("torch.q")}
    odd = {
        "coo": torch.eye(3).to_sparse(),
        "csr": torch.eye(3).to_sparse_csr(),
        "conjugate": torch.tensor([1j]).conj(),
        "qint8": torch.quantize_per_tensor(torch.ones(2), 0.5, 1, torch.qint8),
        "empty": torch.empty(0, 3),
        "broadcast": torch.ones(1).expand(4, 5),
    }
    layer = through_file(calling(Leaf(dense=dense, odd=odd))).layer
    for name, tensor in dense.items():
        assert layer.dense[name].dtype == tensor.dtype
        assert torch.equal(layer.dense[name].view(torch.uint8), raw)
    torch.testing.assert_close(layer.odd, odd)


def test_ties_views_and_kinds_of_tensor():
    table = torch.randn(4, 4)
    net = Net(
        lambda s, x: s.a(x) + s.b(x) + s.column + s.table[0] + s.frozen,
        a=nn.Linear(4, 4),
        b=nn.Linear(4, 4),
        table=nn.Buffer(table),
        column=nn.Buffer(table[:, 1], persistent=False),
        frozen=nn.Parameter(torch.ones(4), requires_grad=False),
    )
    net.b.weight = net.a.weight
    gm = torch.export.export(net, (torch.ones(4),)).module()
    gm.plain = torch.ones(1)
    back = assert_survives(gm, torch.randn(4))
    assert back.a.weight is back.b.weight and back.a.weight.requires_grad
    assert isinstance(back.frozen, nn.Parameter) and not back.frozen.requires_grad
    assert "plain" not in dict(back.named_buffers()) and back.plain == 1
    back.table.zero_()
    assert not back.column.any()


def test_a_layer_added_later_is_tied_to_the_weights_already_there():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    second.weight = first.weight
    module = fxir.from_fx(calling(first))
    module.add_submodule("more.second", second)
    back = pickle.loads(pickle.dumps(module)).to_fx()
    assert back.more.second.weight is back.layer.weight


def test_without_weights(tmp_path):
    gm = calling(nn.Linear(2, 2))
    fxir.save(fxir.from_fx(gm), tmp_path / "m.fxir", weights=False)
    assert [path.name for path in tmp_path.iterdir()] == ["m.fxir"]
    with pytest.warns(UserWarning, match="without its weights"):
        back = fxir.load(tmp_path / "m.fxir").to_fx()
    back.load_state_dict(gm.state_dict(), assign=True)
    assert torch.equal(back(torch.ones(2)), gm(torch.ones(2)))


def test_a_meta_model_of_any_size():
    back = through_file(calling(nn.Linear(300_000, 300_000, device="meta")))
    assert back.layer.weight.is_meta and back.layer.weight.numel() == 9 * 10**10


def test_missing_weights_are_named(tmp_path):
    fxir.save(fxir.from_fx(calling(nn.Linear(2, 2))), tmp_path / "m.fxir")
    (weights,) = tmp_path.glob("*.safetensors")
    weights.unlink()
    with pytest.warns(UserWarning, match=weights.name):
        module = fxir.load(tmp_path / "m.fxir")
    with pytest.raises(fxir.Error, match=weights.name):
        module.to_fx()


def local_layer():
    class Local(Leaf):
        pass

    return Local()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Leaf(act=lambda x: x), "<lambda> has no importable name"),
        (local_layer, "Local has no importable name"),
        (lambda: Leaf(stream=sys.__stdin__), "no saved form"),
        (lambda: Leaf(pattern=re.compile("a")), "no saved form"),
        (lambda: torch.jit.trace(Leaf(), torch.ones(1)), "cannot be rebuilt"),
    ],
)
def test_what_has_no_saved_form_stays_in_memory_and_is_refused(make, cause, tmp_path):
    module = fxir.from_fx(calling(make()))
    assert module.to_fx()(torch.ones(1)) == 2
    with pytest.raises(fxir.Error, match=f"'layer'.*{cause}"):
        fxir.save(module, tmp_path / "m.fxir")
    assert not list(tmp_path.iterdir())


def test_odd_metadata_is_dropped_and_reported(tmp_path):
    gm = calling(nn.ReLU())
    gm.graph.output_node().meta.update(odd=lambda: 0, plain={"sizes": [1, 2]})
    with pytest.warns(UserWarning, match="odd"):
        assert fxir.save(fxir.from_fx(gm), tmp_path / "m.fxir") == ["odd"]
    assert fxir.load(tmp_path / "m.fxir").graph.output_node().meta == {"plain": {"sizes": [1, 2]}}


def test_a_local_named_tuple():
    point = collections.namedtuple("Point", "x y")
    back = through_file(fx.symbolic_trace(lambda x: point(x + 1, x)))
    assert back(1)._asdict() == {"x": 2, "y": 1}


def test_a_function_that_is_redefined_later_keeps_its_meaning(monkeypatch):
    module = fxir.GraphModule()
    graph = module.graph
    graph.output(graph.call_function(double, (None, None, graph.placeholder("x"))))
    monkeypatch.setitem(globals(), "double", operator.add)
    assert module.to_fx()(4) == 8


def test_copies_are_independent():
    module = fxir.from_fx(calling(nn.ReLU()))
    twin = copy.deepcopy(module)
    twin.graph.placeholder("y")
    twin.add_submodule("layer", nn.Tanh())
    assert len(module.graph.nodes) == 3 and isinstance(module.get_submodule("layer"), nn.ReLU)


def test_a_module_crosses_to_another_process():
    gm = calling(nn.Linear(2, 2))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        returned = pool.apply(copy.deepcopy, (fxir.from_fx(gm),))
    assert torch.equal(returned.to_fx()(torch.ones(2)), gm(torch.ones(2)))


def test_a_graph_built_in_cpp_runs(run_example):
    assert "longest path: 6" in run_example("build_a_graph.cc", "built.fxir")
    x = torch.tensor([[1.0, 9.0, 4.0]])
    assert fxir.load("built.fxir").to_fx()(x).tolist() == [-(2 + 6)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_fake", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
        torch.Tensor.to_mkldnn,
        lambda x: torch.nested.nested_tensor(list(x), layout=torch.jagged),
    ],
)
def test_a_value_without_strides_is_not_described_by_them(convert, is_fake):
    value = convert(torch.ones(2, 3, 4))
    if is_fake:
        value = torch._subclasses.FakeTensorMode(shape_env=ShapeEnv()).from_tensor(value)
    gm = torch.fx.symbolic_trace(lambda x: x)
    next(iter(gm.graph.nodes)).meta["val"] = value
    module = fxir.from_fx(gm)
    assert "float32[" not in module.to_text()
    assert next(iter(module.graph.nodes)).meta["val"] is value
