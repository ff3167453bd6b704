"""fxir.verify, and what fxir tells of its operators."""

import subprocess
import sys
import textwrap

import pytest
import torch
from corpus import real_graphs

import fxir


def graph_with(call, x="float32[2, 3]", y="float32[2, 3]"):
    return f"""graph():
        %x : {x} = placeholder[target=x]
        %y : {y} = placeholder[target=y]
        %z = {call}
        return z"""


def function(target, args="(%x, %y)", kwargs="{}"):
    return f"call_function[target={target}](args = {args}, kwargs = {kwargs})"


MISTAKES = [
    (function("torch.ops.aten.addd.Tensor"), "no operator 'addd'.*did you mean.*'add'"),
    (function("torch.ops.aten.add.Tensorr"), "no overload 'Tensorr'; it has Scalar, Tensor"),
    (function("torch.ops.aten.add.nout", kwargs="{out: %x}"), "no overload 'nout'"),
    (function("torch.ops.aten.add.Tensor", "(%x,)"), r"fit no signature of add.*\s+\(self, other"),
    (function("torch.add", "(%x,)"), "fit no signature of add"),
    (function("operator.add", "(%x,)"), "fit no signature of add"),
    (function("torch.add", kwargs="{alhpa: 2}"), "'alhpa', which is no .*did you mean 'alpha'"),
    ("call_method[target=add](args = (%x, %y), kwargs = {alhpa: 2})", "'alhpa'"),
    (function("torch.nn.functional.softmax", "(%x,)", "{dims: 1}"), "'dims'"),
    (function("torch.ops.aten.softmax.int", "(%x, 'last')"), "passes a str as 'dim'"),
    (function("torch.mm"), r"float32\[2, 3\] and float32\[2, 3\] cannot be multiplied"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES)
def test_verify_refuses_what_lint_lets_through(call, message):
    module = fxir.parse(graph_with(call))
    module.graph.lint()
    with pytest.raises(fxir.Error, match=message) as refusal:
        fxir.verify(module)
    assert (refusal.value.node, refusal.value.code) == ("z", "invalid_graph")


@pytest.mark.parametrize(
    "call",
    [
        function("mylib.anything", kwargs="{alhpa: 2}"),
        function("torch.ops.mylib.scan.default"),
        function("torch.ops.aten.add.out", kwargs="{out: %x}"),
        function("torch.ops.aten.add.int", "(1, 2)"),
        function("torch.sum", "(%x,)", "{axis: 1, keepdims: True}"),
        "call_method[target=split](args = ('a,b', ','))",
    ],
)
def test_verify_accepts_what_torch_does_or_fxir_does_not_know(call):
    fxir.verify(fxir.parse(graph_with(call)))


def test_verify_looks_into_nested_graphs_and_at_layers():
    outer = fxir.GraphModule()
    outer.add_submodule("body", fxir.parse(graph_with(function("torch.add", "(%x,)"))))
    with pytest.raises(fxir.Error, match="'body.z'"):
        fxir.verify(outer)

    module = fxir.from_fx(torch.fx.symbolic_trace(torch.nn.Sequential(torch.nn.ReLU())))
    _, relu, _ = module.graph.nodes
    relu.args = ()
    with pytest.raises(fxir.Error, match="fit no signature of relu"):
        fxir.verify(module)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_every_graph_of_the_corpus_verifies():
    for case in real_graphs.CASES.values():
        if not case.missing():
            fxir.verify(fxir.from_fx(case.build()[0]))


def test_lint_is_strict_when_asked(cli):
    text = graph_with(function("torch.add", kwargs="{alhpa: 2}"))
    assert cli("lint", "-", input=text).stdout.startswith("ok")
    refused = cli("lint", "--strict", "-", input=text, check=False)
    assert refused.returncode == 2 and "did you mean 'alpha'" in refused.stderr


def test_the_list_of_operators_tells_what_is_known():
    operators = fxir.list_operators()
    silu = operators["silu"]
    assert "silu_.default(Tensor(a!) self) -> Tensor(a!)" in silu.overloads
    assert "torch.nn.SiLU" in silu.spellings and "pointwise" in silu.traits
    assert silu.has_shape_rule and silu.has_work_rule
    assert "clip" in operators["clamp"].spellings and "clip" not in operators
    assert "random" in operators["dropout"].effects
    assert not operators["_nested_from_padded"].has_shape_rule


def test_the_command_lists_and_describes_operators(cli):
    listed = [line.split()[0] for line in cli("operators").stdout.splitlines()[1:]]
    assert {"conv2d", "prims::sum", "higher_order::cond"} <= set(listed)
    assert "torch.nn.Conv2d" in cli("operators", "conv2d").stdout
    assert "did you mean 'conv2d'" in cli("operators", "conv2dd", check=False).stderr


def test_a_users_definition_says_all_that_a_built_in_one_does():
    """In a process of its own, since a definition lasts."""
    script = '''
        import fxir

        def halve(call):
            rows, columns = call[0].sizes
            return fxir.Shape(((rows + 1) // 2, columns), call[0].dtype)

        fxir.register_operator(
            "mylib.halve", "(Tensor x) -> Tensor", methods="halve", traits="view",
            symbolic_shape=halve, autocast="none",
        )
        fxir.register_operator(
            "mylib.skip", "(Tensor x, float p, bool train) -> Tensor",
            traits=["dropout"], aliases="x", random="train, p",
        )
        packed = lambda call: fxir.Shape((call[0].sizes[0], call[1].sizes[0]))
        fxir.register_operator("mylib.packed", name="linear", shape=packed)
        m = fxir.parse("""graph():
            %x : float32[2, 8] = placeholder[target=x]
            %w : uint8[5, 4] = placeholder[target=w]
            %y = call_function[target=mylib.packed](args = (%x, %w))
            %kept = call_function[target=mylib.skip](args = (%x, 0.5, False))
            %half = call_method[target=halve](args = (%kept,))
            return (y, half)""")
        assert fxir.infer_shapes(m)["y"].sizes == (2, 5) and fxir.cost(m).macs == 2 * 8 * 5
        assert m.run_passes("simplify")[0].changes == 1
        shapes = fxir.infer_shapes(m, inputs={"x": ("n", 8)})
        assert shapes["half"].sizes == ("(n + 1)//2", 8) and shapes.view_of("half") == "x"
        assert "plain integers" in shapes.unknown["y"]
        assert fxir.list_operators()["mylib.halve"].traits == ["view"]
    '''
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [({"traits": "veiw"}, "did you mean 'view'"), ({"autocast": "low"}, "one of none, lower")],
)
def test_a_misspelt_definition_is_refused(options, message):
    with pytest.raises(fxir.Error, match=message):
        fxir.register_operator("mylib.never", "(Tensor x) -> Tensor", **options)
    assert "mylib.never" not in fxir.list_operators()


def test_a_stale_value_excuses_no_call():
    m = fxir.parse("""graph():
        %x : float32[2] = placeholder[target=x]
        %n = call_method[target=size](args = (%x, 0))
        %z = call_method[target=add](args = (%n,))
        return z""")
    fxir.record_shapes(m)
    _, n, *_ = m.graph.nodes
    n.target = "mul"
    with pytest.raises(fxir.Error, match="fit no signature of add"):
        fxir.verify(m)
