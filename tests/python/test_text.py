"""Printing, reading and generated Python, against torch.fx itself."""

import collections
import enum
import functools
import math
import operator
import random
import struct

import pytest
import torch
from corpus import compare, hard_cases, real_graphs
from torch import fx, nn

import fxir

Span = collections.namedtuple("Span", "low high")


class Mode(enum.Enum):
    FAST = (1, 2)


class Level(enum.IntEnum):
    HIGH = 3


def echo(*args, **kwargs):
    return args, kwargs


def by_hand(fill, *placeholders):
    """A module that FX never compiles, since its code may be wrong."""
    module = fx._lazy_graph_module._LazyGraphModule(nn.Module(), fx.Graph())
    graph = module.graph
    graph.output(fill(graph, *map(graph.placeholder, placeholders)))
    return module


def compiled(m, root=None):
    scope = {}
    exec(m.code, scope)
    return functools.partial(scope["forward"], root)


QUICK = ("trace_literals", "trace_signature", "trace_varargs", "trace_concrete_args")
QUICK += ("trace_wrap_namedtuple", "trace_shared_weights", "export_pytree", "export_cond_while")


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in real_graphs.CASES
    ],
)
def test_real_graph(name):
    case = real_graphs.CASES[name]
    if case.missing():
        pytest.skip(f"needs {case.missing()}")
    gm, inputs = case.build()
    m, printed = fxir.from_fx(gm), str(gm.graph)
    assert str(m.graph) == printed
    assert str(fxir.parse(printed).graph) == printed

    read = fxir.parse(m.to_text())
    assert read.to_text() == m.to_text()
    assert fxir.diff(m, read, values=True) == ""
    if "_unspellable" not in m.code:
        forward = compiled(m, gm)
        forward.named_buffers = gm.named_buffers
        compare.expect_run(forward, inputs, compare.run(gm, inputs))


LITERALS = [
    *(None, True, -3, 2**70, 1e22, 1e-7, -0.0, math.inf, 2j, complex(-0.0, math.inf), ...),
    *("same", "é日", b"a'\0", (), (1,), [[]], {"k": [1], (1, "a"): None}, slice(1, "a"), range(3)),
    *(torch.bfloat16, torch.device("cuda", 1), torch.device("meta"), torch.sparse_coo),
    *(torch.channels_last, torch.Size([2]), Span(1, "a"), Mode.FAST, Level.HIGH),
    *(int, nn.Linear, echo, operator.add, torch.relu, nn.functional.relu, math.sqrt),
    *(torch.ops.aten.add, torch.ops.aten.add.Tensor, torch.ops.higher_order.cond),
]
OBJECTS = [
    collections.namedtuple("Local", "a")(1),
    torch.arange(3),
    lambda: None,
    functools.partial(echo, 1, k=2),
    object(),
]


@pytest.mark.parametrize("value", LITERALS + OBJECTS, ids=lambda value: type(value).__name__)
def test_a_constant_prints_as_in_fx_and_reads_back(value):
    def fill(graph, x):
        graph.placeholder("y", default_value=value)
        return graph.call_function(echo, (x, value, slice(value)), {"k": value}), [value]

    gm = by_hand(fill, "x")
    printed = str(gm.graph)
    assert str(fxir.from_fx(gm).graph) == printed
    assert str(fxir.parse(printed).graph) == printed


def test_strings_and_floats_print_as_pythons_repr():
    rng = random.Random(0)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(300)]
    strings = [chr(code) + rng.choice("'\"\\ ") for code in [*range(0x250), *range(0x2000, 0x2065)]]
    graph = fxir.Graph()
    graph.output([*floats, *strings])
    assert str(graph) == f"graph():\n    return {[*floats, *strings]}"


def test_a_pasted_graph_runs():
    def f(x):
        y = nn.functional.gelu(x[:, 1:], approximate="tanh").to(device="cpu", dtype=torch.float64)
        return {"gram": torch.einsum("ij, kj -> ik", y, y), "rows": x.shape[0]}

    x = torch.randn(2, 3)
    torch.testing.assert_close(fxir.parse(str(fx.symbolic_trace(f).graph)).to_fx()(x), f(x))


def test_a_stand_in_cannot_be_run_or_saved():
    gm = by_hand(lambda graph, x: graph.call_function(echo, (x, lambda: None)), "x")
    read = fxir.parse(fxir.from_fx(gm).to_text())
    for use in (read.to_fx, read.to_bytes):
        with pytest.raises(fxir.Error, match="was read from text"):
            use()
    with pytest.raises(RuntimeError, match="has no Python source"):
        compiled(read)(1)


@pytest.mark.parametrize(
    "name", [name for name, make in hard_cases.CASES.items() if make.kind == "roundtrip"]
)
def test_code_does_what_the_eager_model_does(name):
    make = hard_cases.CASES[name]
    gm, inputs = make()
    got = hard_cases.observe(compiled(fxir.from_fx(gm), gm), inputs, gm)
    assert hard_cases.differences(hard_cases.observe(*make.eager()), got) == []


def test_code_spells_each_kind_of_constant():
    gm = by_hand(lambda graph: graph.call_function(echo, tuple(LITERALS)))
    got, _ = compiled(fxir.from_fx(gm))()
    assert repr(got) == repr(next(iter(gm.graph.nodes)).args)


def test_code_does_not_rebind_the_operand_of_an_in_place_operator():
    gm = by_hand(lambda graph, n: (graph.call_function(operator.iadd, (n, 1)), n), "n")
    assert compiled(fxir.from_fx(gm))(1) == (2, 1)


@pytest.mark.parametrize(
    "text", ["1/0", "a');1/0#", 'a");1/0#', "\n1/0", "lambda", "self", "__debug__", "ﬁ", "x=1/0"]
)
def test_code_keeps_names_as_data(text):
    m = fxir.GraphModule()
    m.graph.placeholder("first")
    x = m.graph.placeholder(text)
    keywords = m.graph.call_method(text, (x, text), {text: m.graph.get_attr(text)})
    m.graph.output((keywords, m.graph.call_module(text, (1,))))
    holder = type("Holder", (), {text: staticmethod(echo)})()
    assert compiled(m, holder)(None, holder) == (((text,), {text: echo}), ((1,), {}))


def test_comparing_ignores_names_but_not_constants_or_settings():
    def traced(scale=2, slope=0.1):
        model = hard_cases.Net(lambda s, x: s.act(x) * scale, act=nn.LeakyReLU(slope))
        return fxir.from_fx(fx.symbolic_trace(model))

    m = traced()
    renamed = fxir.parse(m.to_text().replace("%act", "%other"))
    assert fxir.structurally_equal(m, renamed)
    assert fxir.structural_hash(m) == fxir.structural_hash(fxir.from_bytes(m.to_bytes()))
    assert fxir.structural_hash(m) != fxir.structural_hash(traced(scale=2.0))
    assert "+@act = module torch.nn.LeakyReLU(" in fxir.diff(m, traced(slope=0.2))
    assert fxir.structurally_equal(m, traced(slope=0.2), table=False)
    with pytest.raises(TypeError, match="from_fx"):
        fxir.diff(m, m.to_fx())
