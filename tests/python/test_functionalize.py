"""functionalize leaves no write but final copies and keeps what the model does, or says why not."""

import collections
import copy
import operator
import random

import operator_samples
import pytest
import torch
import torch.nn.functional as F
from random_programs import make_inputs, make_root, random_program
from torch import fx, nn

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")

aten = torch.ops.aten


class Model(nn.Module):
    def __init__(self, body):
        super().__init__()
        torch.manual_seed(0)
        self.norm, self.clip = nn.BatchNorm1d(4), nn.Hardtanh(inplace=True)
        self.register_buffer("state", torch.arange(4.0))
        self.body = body

    def forward(self, x, y):
        return self.body(self, x, y)


class Proxy(fx.Proxy):
    """FX's own takes `+=` for `+`, and refuses `[]=`."""

    def __iadd__(self, other):
        return self.tracer.create_proxy("call_function", operator.iadd, (self, other), {})

    def __setitem__(self, index, value):
        self.tracer.create_proxy("call_function", operator.setitem, (self, index, value), {})


class Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def proxy(self, node):
        return Proxy(node, self)


def inputs(rows=4):
    generator = torch.Generator().manual_seed(rows)
    return tuple(torch.randn(rows, 4, generator=generator) for _ in range(2))


def traced(model):
    return fxir.from_fx(fx.GraphModule(model, Tracer().trace(model)), inputs())


def exported(model):
    sizes = [{0: torch.export.Dim.AUTO}] * 2
    return fxir.from_fx(torch.export.export(model, inputs(), dynamic_shapes=sizes))


def is_final_copy(node):
    return node.target is aten.copy_.default and node.args[0].op in ("placeholder", "get_attr")


def writes(m):
    """The calls that write, in any graph, but for the final copies."""
    found = []
    for path, graph in [
        (path, each.graph) for path, each in m._native.modules() if hasattr(each, "graph")
    ]:
        nodes = [node for node in graph.nodes if node.op.startswith("call")]
        while not path and nodes and is_final_copy(nodes[-1]):
            nodes.pop()
        calls = map(fxir.resolve_call, nodes)
        found += [call.name for call in calls if call.effects.writes and not call.effects.unknown]
    return found


def outcome(module, args):
    """Results, inputs, buffers and the random stream after two calls."""
    torch.manual_seed(1)
    with torch.no_grad():
        results = [copy.deepcopy(module(*args)) for _ in range(2)]
    return results, args, dict(module.named_buffers()), torch.rand(())


def expect_same(got, want):
    """A captured module lacks the buffers that it does not use."""
    want = (*want[:2], {key: want[2][key] for key in got[2]}, want[3])
    torch.testing.assert_close(got, want, equal_nan=True)


def assigned(m, x, y):
    z = x * 2
    z[0] = 1.0
    z[:, 1:3] = y[:, :2]
    z[..., None, -1] = y[:, :1]
    z[z > 1] = 0.0
    z += y
    return z


def pieces(m, x, y):
    z = x + y
    z.chunk(2, 1)[1].neg_()
    z.split([1, 3], 1)[0].exp_()
    z.unbind(1)[2].mul_(3)
    return z


def earlier_view(m, x, y):
    z = x.sin()
    column, before = z.t()[1], z.cos()
    z.mul_(y)
    seen = column * 2
    column.zero_()
    return before, seen, z


BODIES = {
    "chain": lambda m, x, y: (x + y).add_(y).mul_(2).relu_(),
    "flags": lambda m, x, y: F.silu(m.clip(x * 2), inplace=True),
    "input": lambda m, x, y: x.add_(y) * 2,
    "view_of_input": lambda m, x, y: (x[:, 1].copy_(y[:, 0]), x * 2)[1],
    "buffer": lambda m, x, y: m.state[1:].mul_(2).sum() * x + m.state,
    "overwritten_buffer": lambda m, x, y: x * m.state + m.state.copy_(y[0]),
    "swap": lambda m, x, y: ((z := x.clone()), x.copy_(y), y.copy_(z))[0] * 2,
    "batch_norm": lambda m, x, y: m.norm(x) + m.norm(y),
    "other_dtype": lambda m, x, y: (z := x.sin().half(), z.add_(y), z[0].copy_(y[0, 0]))[0],
    "diagonal": lambda m, x, y: (z := x * y, z.diagonal(1).fill_(7))[0],
    "views_of_views": lambda m, x, y: (z := x * y, z.view(-1, 2).t()[1, ::2].sigmoid_())[0],
    "out": lambda m, x, y: (z := x * 1, torch.add(x[0], y[0], out=z[1]))[0],
    "reshaped": lambda m, x, y: (z := x * y, z.t_(), z.unsqueeze_(0), z[0, 0].abs_())[0],
    "random": lambda m, x, y: F.dropout((x * 2).t().uniform_(), inplace=True) + y.t(),
    "masks": lambda m, x, y: (x * 1).masked_fill_(y > 0, 2).scatter_(1, y.argsort(1)[:, :2], x),
    "assigned": assigned,
    "pieces": pieces,
    "earlier_view": earlier_view,
}


@pytest.mark.parametrize("front_end", [traced, exported])
@pytest.mark.parametrize("name", BODIES)
def test_the_model_does_the_same_at_any_size(name, front_end):
    m = front_end(Model(BODIES[name]))
    m.run_passes("functionalize")
    assert writes(m) == []
    assert m.run_passes("functionalize")[0].changes == 0
    result = m.to_fx() if front_end is traced else m.to_exported_program().module()
    model = Model(BODIES[name])
    for rows in (4, 3):
        expect_same(outcome(result, inputs(rows)), outcome(model, inputs(rows)))


@pytest.mark.parametrize("body", [assigned, BODIES["chain"], BODIES["views_of_views"]])
def test_gradients_are_kept(body):
    def gradients(module):
        args = [x.requires_grad_() for x in inputs()]
        results = module(*args)
        total = sum(z.sin().sum() for z in (results if isinstance(results, tuple) else [results]))
        return torch.autograd.grad(total, args)

    m = traced(Model(body))
    m.run_passes("functionalize")
    torch.testing.assert_close(gradients(m.to_fx()), gradients(Model(body)))


def test_writes_to_inputs_and_buffers_become_the_mutation_results_that_torch_gives(tmp_path):
    def mutations(program):
        return [(spec.kind, spec.target) for spec in program.graph_signature.output_specs]

    model = Model(lambda m, x, y: m.norm(y[1:].mul_(2)) + m.state.add_(1) + x[0])
    program = torch.export.export(model, inputs())
    m = fxir.from_fx(program)
    m.run_passes("functionalize")
    fxir.save(m, tmp_path / "m.pt2")
    want = collections.Counter(mutations(program.run_decompositions({})))
    for result in (m.to_exported_program(), torch.export.load(tmp_path / "m.pt2")):
        assert result.dialect == "ATEN"
        assert collections.Counter(mutations(result)) == want
        assert not [key for key in result.graph_module.meta if key.startswith("fxir")]
    assert "fxir_may_write" not in m.to_fx().meta


def in_regions(m, x, y):
    z = x * 2
    with torch.no_grad():
        m.state.add_(1)
        z[0].zero_()
        with torch.autocast("cpu", torch.bfloat16):
            w = y.sin().mul_(z)
    return torch.cond(
        w.sum() > 0, lambda t: t.cos().add_(1), lambda t: t.exp().t_().t() * 2, (z,)
    ), w


def test_nested_graphs():
    m = fxir.from_fx(torch.export.export(Model(in_regions), inputs()))
    m.run_passes("functionalize")
    assert writes(m) == []
    got = outcome(m.to_exported_program().module(), inputs())
    torch.testing.assert_close(got, outcome(Model(in_regions), inputs()))


@torch.library.custom_op("fxir_functional::append", mutates_args=("cache", "counts"))
def append(cache: torch.Tensor, row: torch.Tensor, counts: list[torch.Tensor]) -> torch.Tensor:
    cache[0] = row
    for count in counts:
        count += 1
    return cache.sum(0)


append.register_fake(lambda cache, row, counts: cache.new_empty(cache.shape[1:]))


@pytest.mark.parametrize("front_end", [traced, exported])
def test_a_custom_operator_is_wrapped_as_torch_wraps_it(front_end, tmp_path):
    def body(m, x, y):
        z = x * 2
        return torch.ops.fxir_functional.append.default(z[1:], y[0], [m.state]) + z

    m = front_end(Model(body))
    m.run_passes("functionalize")
    results = [m.to_fx()]
    if front_end is exported:
        fxir.save(m, tmp_path / "m.pt2")
        results.append(torch.export.load(tmp_path / "m.pt2").module())
    for result in results:
        wrapper = torch.ops.higher_order.auto_functionalized_v2
        assert len(result.graph.find_nodes(op="call_function", target=wrapper)) == 1
        expect_same(outcome(result, inputs(3)), outcome(Model(body), inputs(3)))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda m, x, y: x.t_(), "'t_': it reshapes 'x' in place"),
        (lambda m, x, y: x.reshape(-1).zero_(), "'zero_'.* whether 'reshape' copies"),
        (lambda m, x, y: (z := x * 2, z.unfold(1, 2, 1).add_(1))[0], "'add_'.*may overlap"),
        (lambda m, x, y: (z := x * 2, z.expand(2, 4, 4)[0].add_(1))[0], "'add_'.*one place"),
        (lambda m, x, y: torch.sum(y, 0, out=x), "'sum_1': it resizes 'x'"),
        (lambda m, x, y: (z := x.sin(), z.flatten(1).t_())[0], "'t_'.*'flatten'"),
        (lambda m, x, y: ((z := x.sin()).flatten(1), z.t_())[0], "'t_'.*'flatten'"),
        (lambda m, x, y: (x * 2).set_(y), "'set_'.*other memory"),
    ],
)
def test_a_refusal_names_the_call_and_changes_nothing(body, message):
    m = traced(Model(lambda m, x, y: (m.state.mul_(2), body(m, x, y))))
    before = m.code
    with pytest.raises(fxir.Error, match=f"cannot functionalize {message}"):
        m.run_passes("functionalize")
    assert m.code == before


@pytest.mark.parametrize(
    "body",
    [
        lambda m, x, y: torch.neg(x, out=y).view(-1).clone(),
        lambda m, x, y: torch.rand_like(torch.add(x, x, out=y)),
        lambda m, x, y: torch.rand_like((x * 2).cumsum_(0)),
        lambda m, x, y: torch.rand_like((x * 2).masked_fill_(y > 0, 0)),
        lambda m, x, y: torch.rand_like(x.exp().mvlgamma_(1)),
        lambda m, x, y: y * (x * 2).tril_().stride(0),
        lambda m, x, y: y * (x * 2).tril_().sin().is_contiguous(),
        lambda m, x, y: y * (x * 2)[::2].relu_().stride(1),
        lambda m, x, y: y * (x * 2)[1].relu_().storage_offset(),
    ],
)
def test_a_written_tensor_keeps_its_strides_where_they_are_not_the_examples(body):
    def turned():
        x, y = inputs()
        return x.t(), y

    m = traced(Model(body))
    m.run_passes("functionalize")
    expect_same(outcome(m.to_fx(), turned()), outcome(Model(body), turned()))


def check_random_program(seed, score):
    """The inputs are apart, as the pass demands of one that is written."""
    graph = random_program(seed, length=12)
    if any(getattr(node.target, "__name__", "") == "unknown" for node in graph.nodes):
        return
    make_args = lambda: [x.clone() for x in make_inputs()]  # noqa: E731
    gm = fx.GraphModule(make_root(), graph)
    try:
        want = outcome(copy.deepcopy(gm), make_args())
    except RuntimeError:  # The second call writes to memory that it also reads.
        return
    m = fxir.from_fx(gm)
    fxir.record_shapes(m, inputs=make_args())
    if seed % 2:
        fxir.specialize(m)
    try:
        score["changed"] += m.run_passes("functionalize,prune")[0].changes > 0
    except fxir.Error as error:
        assert "cannot functionalize '" in str(error)
        score["refused"] += 1
        return
    assert writes(m) == [], seed
    expect_same(outcome(m.to_fx(), make_args()), want)


@pytest.mark.parametrize("count", [40, pytest.param(600, marks=pytest.mark.slow)])
def test_random_programs(count):
    score = collections.Counter()
    for seed in range(count):
        check_random_program(seed, score)
    assert score["changed"] > score["refused"] > 0


@pytest.mark.parametrize("count", [15, pytest.param(None, marks=pytest.mark.slow, id="all")])
def test_the_in_place_methods_of_torchs_operator_database(count):
    op_db = operator_samples.database("common_methods_invocations").op_db
    operators = sorted((op for op in op_db if op.inplace_variant), key=lambda op: op.full_name)
    plan = [(dtype, operator_samples.as_given, 3) for dtype in (torch.float32, torch.int64)]
    refused, passed = collections.Counter(), 0
    for op in random.Random(0).sample(operators, count) if count else operators:
        for (x, *args), kwargs in operator_samples.samples(op, plan):
            graph = fx.Graph()
            copied = graph.call_method("clone", (graph.placeholder("x"),))
            root = nn.Module()

            def held(value, graph=graph, root=root):
                if not isinstance(value, torch.Tensor):
                    return value
                root.register_buffer(name := f"w{len(graph.nodes)}", value)
                return graph.get_attr(name)

            name = f"{op.name}_"
            if not hasattr(torch.Tensor, name):
                break
            rest, named = fx.node.map_aggregate((tuple(args), kwargs), held)
            graph.call_method(name, (copied, *rest), named)
            graph.output(copied)
            try:
                gm = fx.GraphModule(root, graph)
                want = outcome(gm, [x])
            except (RuntimeError, TypeError):  # The result does not fit in place.
                continue
            m = fxir.from_fx(gm)
            try:
                fxir.record_shapes(m, inputs=[x])
                m.run_passes("functionalize")
            except fxir.Error as error:
                refused[str(error)] += 1
                continue
            assert writes(m) == [], name
            if not name.startswith("resize"):  # It leaves new elements as it finds them.
                torch.testing.assert_close(outcome(m.to_fx(), [x]), want, equal_nan=True, msg=name)
            passed += 1
    print(passed, refused)
    assert passed > 20 * refused.total()


def reshapes_a_view(m, x, y):
    z = x + y
    return z.narrow(0, 0, z.size(0)).t_() * 2, z * 2


def reshapes_twice(m, x, y):
    once = (z := x + y).unsqueeze_(0)
    doubled = once * 2
    z.unsqueeze_(0)
    return doubled.view(-1, 2).view(doubled.shape)


@pytest.mark.parametrize("body", [reshapes_a_view, reshapes_twice])
@pytest.mark.parametrize("passes", ["decompose", "decompose,functionalize,decompose"])
def test_a_change_of_sizes_in_place_may_be_decomposed_first(body, passes):
    m = fxir.from_fx(fx.symbolic_trace(Model(body)))
    fxir.record_shapes(m, inputs=[("n", 4), ("n", 4)])
    m.run_passes(passes)
    expect_same(outcome(m.to_fx(), inputs(3)), outcome(Model(body), inputs(3)))
