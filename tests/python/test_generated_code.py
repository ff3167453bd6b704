"""The source of a module from `to_fx` or `edit` is FX's own, and is compiled when it is needed."""

import copy
import enum
import inspect
import math
import operator
import pickle
import traceback

import pytest

import fxir

torch = pytest.importorskip("torch")
fx, nn, aten = torch.fx, torch.nn, torch.ops.aten


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
        self.gain = nn.Parameter(torch.ones(4))

    def forward(self, x: torch.Tensor, scale: float = 2.0) -> torch.Tensor:
        y = self.layers(x) * self.gain + scale
        return (-y[:, 1:3].T).sum(dim=0).to(torch.float64).clamp(max=math.inf)


class Branching(nn.Module):
    def forward(self, x, *, shift):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
        return {"y": y.view(x.shape[0], 2, 2) + shift, "ones": torch.ones(2, device="cpu")}


def doubled(x):
    return 2 * x


def module_of(fill):
    graph = fx.Graph()
    graph.output(fill(graph, graph.placeholder("x")))
    return fx.GraphModule(nn.Module(), graph)


def with_statements(graph, x):
    rest = graph.placeholder("*rest")
    y = graph.call_function(operator.iadd, (graph.call_function(doubled, (x,)), 1))
    graph.call_function(operator.setitem, (y, (Ellipsis, slice(None, 2)), -0.0))
    graph.call_function(print, (b"\n", "it's", 2**70, (1,), (), [[]], aten.neg.default, rest))
    return graph.call_function(torch.add, (y, y), {"alpha": 1e-30}), None, x


def boxed():
    gm = module_of(lambda graph, x: graph.call_function(aten.neg.default, (x,)))
    gm.graph.set_codegen(fx.graph._BoxedCodeGen())
    return gm


def exported():
    shapes = {"x": {0: torch.export.Dim("n")}, "shift": None}
    return torch.export.export(
        Branching(), (torch.ones(3, 4),), {"shift": torch.ones(2)}, dynamic_shapes=shapes
    ).module()


def is_deferred(gm):
    return not inspect.isfunction(vars(type(gm))["forward"])


def compiled_state(gm):
    return gm.code, gm._lineno_map, getattr(gm, "_prologue_start", 4), vars(gm).get("_in_spec")


def assert_as_fx_compiles_it(gm):
    ours, names = compiled_state(gm), gm.forward.__globals__
    python_code = gm.recompile()
    assert ours == compiled_state(gm)
    assert python_code.globals == {k: v for k, v in names.items() if k != "__builtins__"}


def fresh():
    gm = fxir.from_fx(fx.symbolic_trace(Net())).to_fx()
    assert is_deferred(gm)
    return gm


@pytest.mark.parametrize(
    "make", [lambda: fx.symbolic_trace(Net()), lambda: module_of(with_statements), boxed, exported]
)
def test_the_source_is_what_fx_writes(make):
    rebuilt = fxir.from_fx(make()).to_fx()
    graphs = [each for each in rebuilt.modules() if isinstance(each, fx.GraphModule)]
    assert all(each.code and is_deferred(each) for each in graphs)
    for each in reversed(graphs):
        assert_as_fx_compiles_it(each)


class Mode(enum.Enum):
    FAST = 1


def renamed(name):
    def fill(graph, x):
        node = graph.call_function(doubled, (x,))
        node.name = name
        return graph.call_function(doubled, (node,))

    return fill


@pytest.mark.parametrize(
    "fill",
    [
        lambda graph, x: {"x": x},
        lambda graph, x: (x, 1j),
        pytest.param(
            lambda graph, x: (x, Mode.FAST),
            marks=pytest.mark.skipif(torch.__version__ < "2.11", reason="FX cannot write an enum"),
        ),
        lambda graph, x: graph.call_function(doubled, (x,), type_expr=list[int]),
        renamed("input"),
        renamed(f"{__name__}_doubled"),
    ],
)
def test_an_unusual_graph_is_left_to_fx(fill):
    gm = module_of(fill)
    rebuilt = fxir.from_fx(gm).to_fx()
    assert rebuilt(3) == gm(3)
    assert_as_fx_compiles_it(rebuilt)


def test_parameters_that_fx_cannot_write_are_found_at_once():
    m = fxir.GraphModule()
    first, second = m.graph.placeholder("a", default_value=1), m.graph.placeholder("b")
    m.graph.output(m.graph.call_function(operator.sub, (first, second)))
    assert m.to_fx()(5, 3) == 2


def test_an_edit_leaves_the_source_that_fx_would_write():
    gm, x = fx.symbolic_trace(Net()), torch.randn(3, 4)
    want, held = gm(x), gm.forward
    with fxir.edit(gm) as m:
        output = m.graph.output_node()
        with m.graph.inserting_before(output):
            output.args = (m.graph.call_function(doubled, output.args),)
    assert is_deferred(gm)
    assert torch.equal(gm(x), 2 * want) and torch.equal(held(x), want)
    assert_as_fx_compiles_it(gm)


def test_the_code_is_that_of_the_graph_as_it_was_handed_over():
    gm, x = fresh(), torch.randn(3, 4)
    output = gm.graph.output_node()
    output.args = (next(iter(gm.graph.nodes)),)
    assert gm(x).shape == (3,) and not is_deferred(gm)
    gm.recompile()
    assert gm(x) is x


class Caller(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


def under_dynamo(function):
    return torch.compile(function, backend="eager", fullgraph=True)


USES = {
    "pickle": lambda gm: pickle.loads(pickle.dumps(gm)),
    "deepcopy": copy.deepcopy,
    "copy": copy.copy,
    "trace": fx.symbolic_trace,
    "trace_within": lambda gm: fx.symbolic_trace(Caller(gm)),
    "script": torch.jit.script,
    "script_within": lambda gm: torch.jit.script(Caller(gm)),
    "compile": under_dynamo,
    "compile_within": lambda gm: under_dynamo(Caller(gm)),
    "compile_forward": lambda gm: under_dynamo(lambda x: gm.forward(x)),
    "export": lambda gm: torch.export.export(Caller(gm), (torch.ones(3, 4),), strict=True).module(),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", USES)
def test_a_module_that_was_never_called_works_wherever_fx_does(use):
    original, x = fx.symbolic_trace(Net()), torch.randn(3, 4)
    gm = fxir.from_fx(original).to_fx()
    used = USES[use](gm)
    assert torch.equal(used(x), original(x))
    assert torch.equal(gm(x), original(x)) and torch.equal(used(x), original(x))


def test_inspection_and_tracebacks_show_the_source():
    assert list(inspect.signature(fresh().forward).parameters) == ["x", "scale"]
    gm = fresh()
    assert inspect.getsource(type(gm).forward).strip() == gm.code.strip()
    with pytest.raises(RuntimeError) as raised:
        fresh().forward(torch.ones(3, 5))
    assert 'getattr(self.layers, "0")(x)' in "".join(traceback.format_tb(raised.tb))


def test_a_class_with_its_own_recompile_has_it_called():
    class Counting(fx.GraphModule):
        count = 0

        def recompile(self):
            self.count += 1
            return super().recompile()

    gm = Counting(nn.Module(), module_of(lambda g, x: (g.call_method("neg", (x,)), x)[1]).graph)
    with fxir.edit(gm) as m:
        m.graph.erase_node(m.graph.find_nodes(op="call_method")[0])
    assert gm.count == 2 and "neg" not in gm.code


@pytest.mark.parametrize("front_end", ["trace", "export"])
def test_inputs_that_have_each_others_names_stay_apart(front_end):
    class Difference(torch.nn.Module):
        def forward(self, x, y):
            return x - y

    x, y = torch.ones(2), torch.zeros(2)
    module = fxir.capture(Difference(), (x, y), front_end=front_end)
    first, second = module.graph.find_nodes(op="placeholder")
    first.name, second.name = "first", "second"
    first.name, second.name = "y", "x"
    assert (first.name, second.name) == ("y", "x")
    torch.testing.assert_close(module.to_fx()(x, y), x - y)


def test_own_source_is_saved_with_what_pickle_cannot_name(tmp_path):
    module = fxir.GraphModule()
    graph = module.graph
    node = graph.call_function(torch.add, (graph.placeholder("x"), torch.ones(1)))
    node = graph.call_function(nn.functional.max_pool2d, (node, 2))
    options = {"memory_format": torch.channels_last}
    graph.output(graph.call_function(aten.clone.default, (node,), options))
    torch.save(module.to_fx(), tmp_path / "module.pt")
    result = torch.load(tmp_path / "module.pt", weights_only=False)(torch.ones(1, 3, 4, 4))
    torch.testing.assert_close(result, torch.full((1, 3, 2, 2), 2.0))
    assert result.is_contiguous(memory_format=torch.channels_last)
