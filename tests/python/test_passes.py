"""Passes keep what the eager model does, and run from Python, the CLI and torch.compile."""

import collections
import operator

import pytest
import torch
from random_programs import make_inputs, make_root, random_program
from torch import fx, nn

import fxir

# Passes that users and other tests register are not ours to check.
BUILTIN_PASSES = list(fxir.list_passes())
# The others change the inputs, or which tensors share memory. test_random_passes.py has them too.
EXACT_PASSES = [
    name for name in BUILTIN_PASSES if name not in ("lift", "functionalize", "decompose")
]

GRAPH = """graph():
    %x = placeholder[target=x]
    %a = call_method[target=sin](args = (%x,))
    %b = call_method[target=sin](args = (%x,))
    %dead = call_method[target=cos](args = (%b,))
    %sum = call_function[target=operator.add](args = (%a, %b))
    return sum
"""


def behaviour(gm, root):
    """Results, inputs and state after a call, the random stream, and what shares memory."""
    inputs = make_inputs()
    torch.manual_seed(2)
    results = fx.Interpreter(gm).run(*inputs)
    tensors = [*results, *inputs, *root.buffers()]
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
    return tensors, torch.get_rng_state(), [addresses.index(address) for address in addresses]


def check_random_programs(seeds):
    changes = collections.Counter()
    for seed in seeds:
        graph, root = random_program(seed), make_root()
        gm = fx.GraphModule(root, graph)
        start = [buffer.clone() for buffer in root.buffers()]

        def run(program, root=root, start=start):
            for buffer, value in zip(root.buffers(), start, strict=True):
                buffer.data = buffer.data.as_strided(value.shape, value.stride()).copy_(value)
            tensors, *rest = behaviour(program, root)
            return [tensor.clone() for tensor in tensors], *rest

        want = run(gm)
        for passes in [*EXACT_PASSES, ",".join(EXACT_PASSES * 2)]:
            module = fxir.from_fx(gm)
            reports = module.run_passes(passes)
            changes.update({report.name: report.changes for report in reports})
            if any(report.changes for report in reports):
                message = f"seed {seed}, {passes}:\n{graph}\n{module.graph}"
                got = run(module.to_fx())
                assert got[2] == want[2], message
                torch.testing.assert_close(got[:2], want[:2], rtol=1e-4, atol=1e-4, msg=message)
    assert min(changes[name] for name in ("dce", "cse", "simplify", "inline")) > len(seeds) / 2


def test_random_programs_behave_as_in_eager():
    check_random_programs(range(60))


@pytest.mark.slow
def test_many_random_programs_behave_as_in_eager():
    check_random_programs(range(60, 1000))


def test_run_passes_takes_names_and_functions():
    def count_nodes(module):
        sizes.append(len(module.graph.nodes))
        return 0

    sizes, module = [], fxir.parse(GRAPH)
    reports = module.run_passes([count_nodes, "cse,dce", count_nodes])
    assert [report[:2] for report in reports] == [
        ("count_nodes", 0),
        ("cse", 1),
        ("dce", 1),
        ("count_nodes", 0),
    ]
    assert sizes == [6, 4]


def test_a_registered_pass_is_listed_and_blamed():
    def scramble(module):
        """Break the order.

        It returns nothing, and is linted all the same.
        """
        _, a, *_, total, _ = module.graph.nodes
        total.append(a)

    fxir.register_pass("scramble", scramble)
    assert fxir.list_passes()["scramble"] == "Break the order."
    module = fxir.parse(GRAPH)
    with pytest.raises(fxir.Error, match="invalid after the pass 'scramble'"):
        module.run_passes("dce,scramble")
    assert module.run_passes("sort")[0].changes == 1


def test_a_registered_pass_gets_its_options_by_keyword():
    given = []
    options = {"strict": bool, "limit": int, "eps": float, "tag": str, "keep": list}
    fxir.register_pass("listen", lambda _, **values: given.append(values), options=options)
    module = fxir.parse(GRAPH)
    reports = module.run_passes('listen{strict limit=-3 eps=1e-5 tag="a }" keep=a,b keep=c},listen')
    assert given.pop() == {}
    assert given == [{"strict": True, "limit": -3, "eps": 1e-5, "tag": "a }", "keep": ["a,b", "c"]}]
    name, changes, _ = reports[0]
    assert (name, changes, reports[0].notes) == ("listen", 1, ())
    for wrong in ("limit=1.5", "limit=1 limit=2", "strict=maybe", "limits=1", f"limit={2**63}"):
        with pytest.raises(fxir.Error, match="it takes {strict limit=N eps=X tag=TEXT keep="):
            module.run_passes(f"listen,listen{{{wrong}}}")
    assert len(given) == 1
    with pytest.raises(fxir.ArgumentError, match="bool, int, float, str or list"):
        fxir.register_pass("listen", print, options={"limit": 3})


def test_a_failing_pass_is_named():
    def divide(module):
        return 1 // 0

    with pytest.raises(ZeroDivisionError) as raised:
        fxir.parse(GRAPH).run_passes(divide)
    assert raised.value.__notes__ == ["raised in the pass 'divide'"]
    with pytest.raises(fxir.Error, match="edits its module in place"):
        fxir.parse(GRAPH).run_passes(lambda module: module)
    with pytest.raises(fxir.Error, match="did you mean 'prune'"):
        fxir.backend("prun")


def test_eliminate_dead_code_has_fxs_interface():
    graph = fxir.parse(GRAPH).graph
    assert not graph.eliminate_dead_code(lambda node: node.name == "dead" or node.is_impure())
    assert graph.eliminate_dead_code()
    assert not graph.eliminate_dead_code()
    assert [node.name for node in graph.nodes] == ["x", "a", "b", "sum", "output"]


class Wasteful(nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.unused, self.read = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2)

    def forward(self, x):
        self.unused(x)
        return self.used(x.sin() * x.sin()) @ self.read.weight


@pytest.mark.parametrize("export", [False, True])
def test_prune_leaves_only_the_weights_in_use(export):
    model, x = Wasteful(), torch.randn(2, 2)
    gm = torch.export.export(model, (x,)).module() if export else fx.symbolic_trace(model)
    with fxir.edit(gm) as module:
        module.run_passes("dce,prune")
    assert sorted(gm.state_dict()) == ["read.weight", "used.bias", "used.weight"]
    assert len(model.state_dict()) == 6
    torch.testing.assert_close(gm(x), model(x))


def test_backend_runs_passes_ahead_of_another_backend():
    def then(gm, example_inputs):
        calls.extend(node.target for node in gm.graph.nodes if node.op == "call_method")
        return gm

    calls, model, x = [], Wasteful(), torch.randn(2, 2)
    for backend in (fxir.backend("cse,dce", then), fxir.backend(["cse", "dce"])):
        torch.compiler.reset()
        torch.testing.assert_close(torch.compile(model, backend=backend)(x), model(x))
    assert calls == ["sin"]


@pytest.mark.slow
def test_backend_runs_ahead_of_inductor():
    model, x = Wasteful(), torch.randn(2, 2)
    backend = fxir.backend("cse,dce", then="inductor")
    compiled = torch.compile(model, backend=backend, options={"epilogue_fusion": False})
    torch.testing.assert_close(compiled(x), model(x))


def test_opt_runs_and_lists_passes(cli):
    result = cli("opt", "-", "--passes", "cse,dce", input=GRAPH)
    assert len(fxir.parse(result.stdout).graph.nodes) == 4
    assert [line.split()[:2] for line in result.stderr.splitlines()] == [["cse", "1"], ["dce", "1"]]
    assert cli("opt", "-", "--passes", "dce", "--quiet", input=GRAPH).stderr == ""
    listed = cli("opt", "--list").stdout
    assert [line.split()[0] for line in listed.splitlines()] == BUILTIN_PASSES
    assert "max_bytes=N" in listed
    explained = cli("opt", "--list", "-p", "decompose").stdout
    assert [line.split()[0] for line in explained.splitlines()] == ["decompose", "keep=TEXT..."]

    refused = cli("opt", "-", "--passes", "prun", input=GRAPH, check=False)
    assert refused.returncode != 0
    assert "did you mean 'prune'" in refused.stderr


def test_cpp_example(run_example):
    printed = run_example("write_a_pass.cc")
    assert printed.startswith("use_square: 2\ncse: 1\ndce: 1\n")
    assert printed.count("target=square") == 1


@pytest.mark.parametrize(
    ("function", "merged"),
    [
        (lambda x: x.sum(dim=1, keepdim=True) - x.sum(keepdim=True, dim=1), 1),
        (lambda x: x.sum(1) - x.sum(dim=1, keepdim=False), 1),
        (lambda x: torch.sub(x, x.t()) - torch.sub(other=x.t(), input=x), 2),
        (lambda x: torch.sub(x, x.t()) - torch.sub(other=x, input=x.t()), 1),
        (lambda x: x.sum(1) - x.sum(dim=0), 0),
    ],
)
def test_cse_reads_keywords_and_defaults(function, merged):
    module, x = fxir.from_fx(torch.fx.symbolic_trace(function)), torch.arange(4.0).view(2, 2)
    assert module.run_passes("cse")[0].changes == merged
    torch.testing.assert_close(module.to_fx()(x), function(x))


def after(passes, module):
    module.run_passes(passes)
    return module.to_fx()


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.gain = nn.BatchNorm1d(3, affine=False), nn.Parameter(torch.ones(3))

    def forward(self, x):
        return self.norm(x) + self.gain * self.norm.running_mean.clone()


def test_simplify_keeps_a_copy_of_a_buffer_that_the_next_call_updates():
    x, gradients = torch.ones(2, 3), []
    for passes in ("sort", "simplify"):
        gm = after(passes, fxir.from_fx(torch.export.export(Running(), (x,))))
        (gm(x).sum() + gm(x).sum()).backward()
        gradients.append(gm.gain.grad)
    torch.testing.assert_close(*gradients)


def reshapes_in_a_region(x):
    y = x.sin()
    view = y.view(3, 4)
    with torch.no_grad():
        view.unsqueeze_(0)
    return y * 2, view * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.view_as_real(torch.fft.ifft(x).clone()).sum(-1),
        lambda x: x.sin()[1].clone().as_strided((3, 2), (1, 1), 0).sum(1),
        reshapes_in_a_region,
    ],
)
def test_simplify_keeps_what_a_later_view_relies_on(function):
    model, x = nn.Module(), torch.arange(12.0).view(3, 4)
    model.forward = function
    gm = after("simplify", fxir.from_fx(torch.export.export(model, (x,))))
    torch.testing.assert_close(gm(x), function(x))


class Unsqueezes(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.norm.running_mean.copy_(torch.arange(4.0))

    def forward(self, x):
        rows = x.relu().flatten(1)
        rows.unsqueeze_(0)
        return self.norm(self.linear(rows))


@pytest.mark.parametrize("split", [False, True])
def test_fold_sees_a_rank_that_changes_in_place(split):
    model, x = Unsqueezes().eval(), torch.ones(4, 2, 2)
    module = fxir.from_fx(fx.symbolic_trace(model), (x,))
    if split:
        module = fxir.split_supported(module, lambda node: node.op == "call_module")
    torch.testing.assert_close(after("fold_batch_norm", module)(x), model(x))


def test_cse_leaves_a_loop_that_torch_can_compile():
    def model(x):
        start = (torch.tensor(0), torch.zeros_like(x), torch.zeros_like(x))
        _, a, b = torch.while_loop(
            lambda i, a, b: i < 3, lambda i, a, b: (i + 1, a + 1, b - 2), start
        )
        return a * b

    torch.compiler.reset()
    compiled = torch.compile(model, backend=fxir.backend("cse", then="aot_eager"), fullgraph=True)
    torch.testing.assert_close(compiled(torch.ones(3)), torch.full((3,), -18.0))


def test_dce_sees_that_assigning_data_makes_an_alias():
    def program(x, y):
        t = y.exp()
        x.data = t
        t.add_(1)

    x = torch.zeros(2)
    torch.compile(program, backend=fxir.backend("dce"), fullgraph=True)(x, torch.zeros(2))
    torch.testing.assert_close(x, torch.full((2,), 2.0))


@pytest.mark.parametrize("is_region", [False, True])
def test_an_edit_within_a_called_graph_makes_the_value_of_its_call_stale(is_region):
    root, graph = torch.nn.Module(), fx.Graph()
    root.inner = fx.symbolic_trace(lambda x: (x.size(0),))
    x = graph.placeholder("x")
    if is_region:
        call = graph.call_function(torch.ops.higher_order.wrap, (graph.get_attr("inner"), x))
    else:
        call = graph.call_module("inner", (x,))
    first = graph.call_function(operator.getitem, (call, 0))
    graph.call_function(operator.imul, (first, 2))
    graph.output(None)
    call.meta["val"], first.meta["val"] = (3,), 3

    m = fxir.from_fx(fx.GraphModule(root, graph))
    given, size, _ = m.get_submodule("inner").graph.nodes
    size.replace_all_uses_with(given)
    m.run_passes("dce")
    tensor = torch.ones(3)
    m.to_fx()(tensor)
    assert tensor.tolist() == [2, 2, 2]


def test_a_stale_value_does_not_pass_a_tensor_off_as_a_number():
    def body(x):
        x.tracer.create_proxy("call_function", operator.imul, (x.shape[1:][0], 2), {})
        return x.sin()

    m = fxir.from_fx(fx.symbolic_trace(body), (torch.ones(3, 2),))
    x, _, rest, *_ = m.graph.nodes
    rest.update_arg(0, x)
    m.run_passes("dce")
    given = torch.ones(3, 2)
    m.to_fx()(given)
    assert given[:, 0].tolist() == [1, 2, 1]
