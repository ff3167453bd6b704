"""Splitting and inlining keep all that a model does. The eager model is the oracle."""

import copy
import functools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import fx, nn

import fxir

STEPS = [
    lambda self, a, b: a + b,
    lambda self, a, b: a.sin(),
    lambda self, a, b: a.t(),
    lambda self, a, b: a.mul_(0.5),
    lambda self, a, b: a[0].add_(b.sum()).expand(3, 3).clone(),
    lambda self, a, b: torch.rand_like(a),
    lambda self, a, b: self.bn(a),
    lambda self, a, b: self.relu(a),
    lambda self, a, b: a * self.bn.running_mean,
    lambda self, a, b: a.sort()[0],
]


class Program(nn.Module):
    """A random program with views, writes, buffers and random draws."""

    def __init__(self, seed):
        super().__init__()
        self.seed, self.bn, self.relu = seed, nn.BatchNorm1d(3), nn.ReLU(inplace=True)

    def forward(self, x):
        choose, values = random.Random(self.seed).choice, [x]
        for _ in range(12):
            values.append(choose(STEPS)(self, choose(values), choose(values)))
        return values[-1], choose(values)


def traced(model):
    tracer = fx.Tracer()
    tracer.proxy_buffer_attributes = True
    return fxir.from_fx(fx.GraphModule(model, tracer.trace(model)))


def behaviour(model):
    model = copy.deepcopy(model)
    torch.manual_seed(0)
    x = torch.randn(3, 3)
    with torch.no_grad():
        result = model(x)
    bn = getattr(model, "bn", None)
    return result, x, getattr(bn, "running_mean", torch.zeros(3)), torch.rand(1)


@pytest.mark.parametrize("seed", range(40))
def test_random_programs(seed):
    choose, model = random.Random(seed), Program(seed)
    module, want = traced(model), behaviour(model)
    fxir.split_supported(module, lambda node: choose.random() < 0.7)
    torch.testing.assert_close(behaviour(module.to_fx()), want)
    for _ in range(10):
        before = module.to_text()
        try:
            fxir.split(module, lambda node: choose.choice([None, None, None, 0, "gpu"]))
        except fxir.Error as error:
            assert "wait for each other" in str(error) and module.to_text() == before
    torch.testing.assert_close(behaviour(module.to_fx()), want)
    module.run_passes("inline")
    assert "submod" not in module.to_text(metadata=False).replace("%submod", "")
    torch.testing.assert_close(behaviour(module.to_fx()), want)


class Structured(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 3)

    def forward(self, batch, *, scale):
        y = self.fc(batch["x"]) * scale
        return {"y": torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,))}


def test_an_export_keeps_its_convention_through_a_file(tmp_path):
    model, args, kwargs = Structured(), ({"x": torch.randn(2, 3)},), {"scale": torch.tensor(2.0)}
    module = fxir.capture(model, args, kwargs, front_end="export")
    assert fxir.split(module, lambda node: node.module_type == "torch.nn.Linear" or None) is module
    fxir.split_supported(module, lambda node: node.op == "call_function")
    fxir.save(module, tmp_path / "split.fxir")
    loaded = fxir.load(tmp_path / "split.fxir")
    torch.testing.assert_close(loaded.to_fx()(*args, **kwargs), model(*args, **kwargs))
    loaded.run_passes("inline")
    assert list(loaded.to_fx().state_dict()) == list(model.state_dict())
    torch.testing.assert_close(loaded.to_fx()(*args, **kwargs), model(*args, **kwargs))


def test_inlines_an_unflattened_export():
    model, x = nn.Sequential(nn.Sequential(nn.Linear(3, 3), nn.Tanh())), torch.randn(2, 3)
    root = torch.export.unflatten(torch.export.export(model, (x,)))
    module = fxir.from_fx(fx.GraphModule(root, root.graph))
    module.run_passes("inline")
    gm = module.to_fx()
    assert not gm.graph.find_nodes(op="call_module")
    assert list(gm.state_dict()) == list(model.state_dict())
    torch.testing.assert_close(gm(x), (model(x),))


def test_a_function_that_raises_changes_nothing():
    module = traced(Program(0))
    before = module.to_text()
    with pytest.raises(ZeroDivisionError):
        fxir.split(module, lambda node: 1 // 0)
    assert module.to_text() == before


def test_pruning_after_a_split_keeps_the_weights_names():
    model = nn.Sequential(nn.Sequential(nn.Linear(3, 3)), nn.BatchNorm1d(3))
    module = fxir.split(fxir.from_fx(torch.fx.symbolic_trace(model)), lambda node: 0)
    module.run_passes("prune,inline,prune")
    assert list(module.to_fx().state_dict()) == list(model.state_dict())


def compiled(function, *args, **options):
    graphs = []
    torch.compiler.reset()
    torch.compile(function, backend=lambda gm, _: graphs.append(gm) or gm, **options)(*args)
    return fxir.from_fx(graphs[0])


def stages_of(gm):
    return [child for name, child in gm.named_children() if name.startswith("submod")]


def current_modes():
    return (
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.is_inference_mode_enabled(),
    )


def in_modes(x, w):
    with torch.no_grad():
        target = (x @ w).tanh()
        with torch.autocast("cpu"):
            low = (target @ w).sin()
            with torch.enable_grad():
                high = low @ w
    with torch.inference_mode():
        frozen = (x @ w).cos()
    return target, low, high, frozen, x @ w


@functools.cache
def graph_in_modes():
    inputs = torch.randn(3, 3), torch.randn(3, 3, requires_grad=True)
    return compiled(in_modes, *inputs), inputs


@pytest.mark.parametrize("seed", range(8))
def test_each_partition_enters_its_own_modes(seed):
    module, inputs = graph_in_modes()
    module, choose, cuts = copy.deepcopy(module), random.Random(seed), [0]

    def label(node):
        choice = choose.choice(["same", "next", "none"] if seed else ["next"])
        cuts[0] += choice != "same"
        cuts[0] += choice == "none"
        return None if choice == "none" else cuts[0]

    def on_its_own_thread(stage, *args):
        def run():
            before, result = current_modes(), stage(*args)
            assert current_modes() == before
            return result

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run).result()

    gm = fxir.split(module, label).to_fx()
    for stage in stages_of(gm):
        stage.forward = functools.partial(on_its_own_thread, stage.forward)
    for got, want in zip(gm(*inputs), in_modes(*inputs), strict=True):
        torch.testing.assert_close(got, want)
        assert (got.requires_grad, got.is_inference()) == (want.requires_grad, want.is_inference())
    assert current_modes() == (True, False, False)


@pytest.mark.parametrize("front_end", ["compile", "export"])
def test_a_partition_is_given_the_symbols_of_its_sizes(front_end):
    def model(x):
        return x.flatten().sin().cos()

    if front_end == "compile":
        module = compiled(model, torch.ones(3, 4), dynamic=True)
    else:
        sizes = ({0: torch.export.Dim("a"), 1: torch.export.Dim("b")},)
        module = fxir.capture(model, (torch.ones(3, 4),), dynamic_shapes=sizes)
    gm = fxir.split(module, lambda node: "cos" in node.name or None).to_fx()
    inputs = gm.submod_True.graph.find_nodes(op="placeholder")
    tensor, *sizes = (node.meta.get("val", node.meta.get("example_value")) for node in inputs)
    assert tensor.shape[0].node.expr == sizes[0].node.expr * sizes[1].node.expr
    x = torch.randn(5, 2)
    got = gm(x) if front_end == "export" else gm(5, 2, x)[0]
    torch.testing.assert_close(got, model(x))


def test_partitions_may_own_their_weights():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).eval(), torch.randn(2, 3)
    module = fxir.capture(model, (x,), front_end="export")
    lifted = copy.deepcopy(module)
    gm = fxir.split(
        module, lambda n: n.module_type.rpartition(".")[2] or None, own_weights=True
    ).to_fx()
    assert list(gm.submod_Linear.state_dict()) == ["0.weight", "0.bias"]
    assert gm.submod_Linear.get_parameter("0.weight") is model[0].weight
    torch.testing.assert_close(gm.submod_BatchNorm1d(gm.submod_Linear(x)), model(x))
    lifted.run_passes("lift")
    with pytest.raises(fxir.Error, match="run `unlift` first"):
        fxir.split(lifted, lambda node: 0, own_weights=True)


def test_a_partition_becomes_a_program_of_its_own():
    model, x = nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 2)), torch.randn(2, 3)
    module = fxir.capture(model, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    tail = fxir.extract(module, "1", after="0")
    fxir.split(module, lambda node: node.name == "linear_1" or None, own_weights=True)
    hidden = torch.randn(7, 5)
    for part in module.get_submodule("submod_True"), tail:
        program = part.to_exported_program()
        assert not program.example_inputs or program.example_inputs[0][0].shape[1] == 5
        alone = fxir.from_fx(program)
        assert fxir.decompose(alone) == []
        got = alone.to_fx()(hidden)
        torch.testing.assert_close(got["1"] if part is tail else got, model[1](hidden))


class Crossing(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 4)

    def forward(self, x):
        shape, dtype, result = x.shape, x.dtype, self.lstm(x)
        parts = result[0].split(1)
        return torch.cat(parts).view(shape).to(dtype), result[1][0], x.max(1).values, result


def test_only_tensors_and_numbers_may_cross():
    model, x = Crossing(), torch.randn(2, 3, 4)
    module = fxir.capture(model, (x,))
    gm = fxir.split(module, lambda node: node.name, only_tensors=True).to_fx()
    crossed = []
    for stage in stages_of(gm):
        stage.register_forward_pre_hook(lambda _, args: crossed.extend(args))
    torch.testing.assert_close(gm(x), model(x))
    assert {type(value) for value in crossed} == {torch.Tensor, int}

    module = traced(model)
    before = module.to_text()
    with pytest.raises(fxir.Error, match="only tensors and numbers cross.*example inputs"):
        fxir.split(module, lambda node: node.name, only_tensors=True)
    assert module.to_text() == before


def test_metadata_crosses_with_its_value():
    module = fxir.from_fx(fx.symbolic_trace(lambda x: x.sin().cos()))
    _, sine, _, _ = module.graph.nodes
    sine.meta["tag"], sine.type = "mine", torch.Tensor
    gm = fxir.split(module, lambda node: node.name).to_fx()
    (given,) = gm.submod_cos.graph.find_nodes(op="placeholder")
    assert (given.meta["tag"], given.type) == ("mine", torch.Tensor)
    assert gm.graph.find_nodes(op="call_module")[0].meta["tag"] == "mine"
