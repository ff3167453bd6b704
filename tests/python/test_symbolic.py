"""Symbolic sizes: what is recorded must hold at every size, and be no less simple than torch's."""

import itertools

import pytest
import sympy
import torch
import torch.nn.functional as F
from corpus import models
from torch import fx, nn
from torch.export import Dim, export

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")


def evaluated(size, values):
    """Of an int, or of an expression as `infer_shapes` prints it."""
    return size if isinstance(size, int) else eval(size, {"Min": min, "Max": max}, dict(values))


def result_of(module, **options):
    return fxir.infer_shapes(module, **options).get("output")


SIZES = [1, 2, 3, 7, 8, 33, 600]
PROGRAMS = {
    "join": lambda x: torch.cat([x, x.t()[:, :1].expand(-1, x.shape[1])]),
    "flatten": lambda x: x.reshape(-1),
    "cut": lambda x: x[:512, 1:],
    "last": lambda x: x[-3:, ::2],
    "trim": lambda x: x[: x.shape[0] - 2],
    "pad to a multiple": lambda x: F.pad(x, (0, -x.shape[1] % 8)),
    "pool": lambda x: F.max_pool2d(x[None, None], 3, 2, 1),
    "pool over the edge": lambda x: F.avg_pool1d(x[None], 1, 3, ceil_mode=True),
    "scale": lambda x: F.interpolate(x[None, None], scale_factor=2.5),
    "outer sum": lambda x: x[:, :1] + x[:1],
    "diagonal": lambda x: x.diagonal(1),
    "range": lambda x: torch.arange(1, x.shape[0] * x.shape[1] + 1, 3),
    "halves": lambda x: x.repeat(2, 1).chunk(2)[1],
    "fold": lambda x: x.repeat(1, 4).view(x.shape[0], -1, 2),
    "real arithmetic": lambda x: x.new_zeros(x.shape[0] ** 2, torch.sym_int(x.shape[1] * 1.5)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_sizes_that_are_given_by_name_hold_for_every_value(name):
    program = PROGRAMS[name]
    shape = result_of(fxir.from_fx(fx.symbolic_trace(program)), inputs=[("n", "m")])
    for n, m in itertools.product(SIZES, SIZES):
        found = tuple(evaluated(size, {"n": n, "m": m}) for size in shape.sizes)
        assert found == program(torch.empty(n, m)).shape, (shape, n, m)


def test_a_traced_model_gets_shapes_in_the_names_of_its_sizes():
    model = nn.Sequential(nn.Conv2d(3, 8, 7, 2, 3), nn.MaxPool2d(3, 2, 1), nn.Flatten(2))
    module = fxir.from_fx(fx.symbolic_trace(model))
    shapes = fxir.infer_shapes(module, inputs=[("batch", 3, "h", "w")])
    assert shapes["_0"].sizes == ("batch", 8, "(h + 1)//2", "(w + 1)//2")
    assert shapes["_1"].sizes == ("batch", 8, "(h + 3)//4", "(w + 3)//4")
    bound = result_of(module, inputs=[("batch", 3, "h", "h")], dims={"h": 32})
    assert (bound.sizes, bound.strides) == (("batch", 8, 64), (512, 64, 1))


def test_two_sizes_that_may_each_be_one_broadcast_to_either():
    module = fxir.from_fx(fx.symbolic_trace(lambda a, b: a + b))
    (size,) = result_of(module, inputs=[("n",), ("m",)]).sizes
    assert [evaluated(size, {"n": n, "m": m}) for n, m in [(1, 5), (5, 1), (4, 4)]] == [5, 5, 4]


def test_a_rank_that_depends_on_a_size_is_unknown():
    module = fxir.from_fx(fx.symbolic_trace(lambda x: x.squeeze(0)))
    assert "whether n is 1" in fxir.infer_shapes(module, inputs=[("n", 4)]).unknown["squeeze"]


def test_each_size_that_depends_on_data_is_a_symbol_of_its_own():
    module = fxir.from_fx(fx.symbolic_trace(lambda x: torch.cat([x[x > 0], x.nonzero()[:, 0]])))
    assert result_of(module, inputs=[(3, 4)]).sizes == ("u0 + u1",)
    assert result_of(module, inputs=[(3, 4)], dims={"u0": 2, "u1": 5}).sizes == (7,)


def test_the_command_takes_names_for_sizes(cli):
    text = str(fxir.from_fx(fx.symbolic_trace(lambda x: x.flatten(1))).graph)
    written = cli("opt", "-", "--input", "batch,3,h,w", "--format", "exact", input=text).stdout
    assert "float32[batch, 3*h*w]" in written


def test_expr_has_pythons_arithmetic():
    h = fxir.Expr("h")
    assert repr((h - 1) // 2 + 1) == "(h + 1)//2"
    assert (2 * h + 1) // 2 == h and (6 * h) % 3 == 0
    assert h.min(512).evaluate({"h": 600}) == 512
    with pytest.raises(fxir.Error, match="cannot branch"):
        bool(h)


def exported(name):
    if name == "llama":  # Its `forward` takes `*args`.
        example, sizes = torch.randint(50, (3, 11)), ({0: Dim.AUTO, 1: Dim.AUTO},)
    else:
        example, sizes = torch.randn(2, 3, 96, 128), dict.fromkeys((0, 2, 3), Dim.AUTO)
    return export(getattr(models, name)(), (example,), dynamic_shapes=(sizes,))


def expressions(value):
    return [n.node.expr if isinstance(n, torch.SymInt) else sympy.Integer(n) for n in value.shape]


def at(size, step):
    return size.subs({s: 96 + step * (1 + sum(map(ord, s.name)) % 5) for s in size.free_symbols})


@pytest.mark.parametrize("name", ["resnet", pytest.param("llama", marks=pytest.mark.slow)])
def test_a_stripped_export_gets_torchs_sizes_again(name):
    gm = exported(name).module()
    module = fxir.from_fx(gm)
    assert fxir.record_shapes(module) == 0
    for node in module.graph.nodes:
        if node.op == "call_function":
            node.meta.pop("val", None), node.meta.pop("tensor_meta", None)
    fxir.record_shapes(module)
    for ours, theirs in zip(module.to_fx().graph.nodes, gm.graph.nodes, strict=True):
        if theirs.op == "call_function" and torch.is_tensor(theirs.meta.get("val")):
            assert ours.meta["val"].dtype == theirs.meta["val"].dtype
            for a, b in zip(
                expressions(ours.meta["val"]), expressions(theirs.meta["val"]), strict=True
            ):
                assert [at(a, step) for step in (0, 1, 50)] == [at(b, step) for step in (0, 1, 50)]
                assert sympy.count_ops(a) <= sympy.count_ops(b), (a, b)


def test_dims_takes_the_name_of_exports_dim():
    sizes = ({0: Dim("batch", max=64)},)
    module = fxir.from_fx(export(nn.Linear(4, 2), (torch.ones(3, 4),), dynamic_shapes=sizes))
    assert fxir.infer_shapes(module, dims={"batch": 9})["linear"].sizes == (9, 2)
    for options in ({"dims": {"batch": 65}}, {"inputs": [(65, 4)]}):
        with pytest.raises(fxir.Error, match="at most 64"):
            fxir.infer_shapes(module, **options)


def test_autocast_applies_at_symbolic_sizes_and_to_its_own_device():
    def product_under(device):
        module = fxir.parse(f"""graph():
            %x : float32[n, 4] = placeholder[target=x]
            %w : float32[4, 4] = placeholder[target=w]
            %on = call_function[target=torch.amp.autocast_mode._enter_autocast](
                args = ('{device}', torch.bfloat16, True, False))
            %y = call_function[target=torch.mm](args = (%x, %w))
            %off = call_function[target=torch.amp.autocast_mode._exit_autocast](args = (%on,))
            return y
        $n = symbol int {{hint=8, lower=2}}""")
        return result_of(module, keep_symbols=True)

    assert product_under("cpu") == fxir.Shape(("n", 4), "bfloat16")
    assert product_under("cuda") == fxir.Shape(("n", 4), "float32")


def resized_by_out(x):
    joined = x.new_empty(0)
    torch.cat([x, x], out=joined)
    return joined.exp()


def reshaped_through_another_name(x):
    y = x.exp()
    y.contiguous().unsqueeze_(0)
    return y.neg()


def view_of_the_reshaped(x):
    y = x.exp()
    row = y[0]
    y.t_()
    return row + 1


@pytest.mark.parametrize(
    "program", [resized_by_out, reshaped_through_another_name, view_of_the_reshaped]
)
def test_a_reshape_in_place_reaches_every_name_of_the_tensor(program):
    module = fxir.from_fx(fx.symbolic_trace(program))
    assert result_of(module, inputs=[(2, 3)]).sizes == program(torch.ones(2, 3)).shape


def test_a_reshape_in_a_nested_graph_leaves_no_old_sizes_outside():
    module = fxir.from_fx(fx.symbolic_trace(reshaped_through_another_name))
    fxir.split(module, lambda node: "inner" if node.name == "unsqueeze_" else None)
    assert result_of(module, inputs=[(2, 3)]) in (None, fxir.Shape((1, 2, 3)))


def test_view_of_leads_through_a_nested_graph():
    module = fxir.capture(lambda x: x.exp()[1:].t() + 1, (torch.randn(3, 4),))
    fxir.split(module, lambda node: "views" if node.name in ("getitem", "t") else None)
    assert fxir.infer_shapes(module).view_of("submod_views") == "exp"


def test_an_unknown_input_gives_an_unknown_shape():
    module = fxir.from_fx(fx.symbolic_trace(lambda mean: torch.normal(mean, 1.0)))
    assert "normal" not in fxir.infer_shapes(module)
