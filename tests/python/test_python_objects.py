"""fxir's objects are collected, pickled and interrupted as Python's own are."""

import copy
import gc
import inspect
import pickle
import signal
import sys
import threading
import weakref

import pytest
import torch
from torch import fx, nn
from torch.testing import assert_close

import fxir

X = torch.ones(1, 2)


def small():
    return fxir.from_fx(fx.symbolic_trace(nn.Sequential(nn.Linear(2, 2), nn.ReLU())), (X,))


def chain(length):
    lines = ["%v0 : float32[2] = placeholder[target=x]"]
    lines += [f"%v{i + 1} = call_method[target=sin](args = (%v{i},))" for i in range(length)]
    dead = "%dead = call_method[target=cos](args = (%v0,))"
    return fxir.parse("\n".join([*lines, dead, f"return v{length}"]))


def again(value):
    return pickle.loads(pickle.dumps(value))


def call_a_closure(m, node):
    node.op, node.target = "call_function", lambda x: m


CYCLES = {
    "node in meta": lambda m, node: node.meta.update(other=node.prev),
    "list in meta": lambda m, node: node.meta.update(all=list(m.graph.nodes)),
    "node's attribute": lambda m, node: setattr(node, "module", m),
    "graph's attribute": lambda m, node: setattr(m.graph, "last", node),
    "module's meta": lambda m, node: m.meta.update(analysis=fxir.EffectAnalysis(m.graph)),
    "module's attribute": lambda m, node: setattr(m, "nodes", iter(m.graph.nodes)),
    "edit hook": lambda m, node: m._register_erase_node_hook(lambda _: m),
    "layer's hook": lambda m, node: m.get_submodule("1").register_forward_hook(lambda *_: m),
    "target": call_a_closure,
    "erased node": lambda m, node: (
        node.meta.update(me=node),
        node.replace_all_uses_with(node.prev),
        m.graph.erase_node(node),
    ),
}


@pytest.mark.parametrize("tie", CYCLES.values(), ids=CYCLES)
def test_a_cycle_is_collected_but_not_while_it_is_held(tie):
    m = small()
    weight = weakref.ref(m.get_parameter("0.weight"))
    tie(m, m.graph.output_node().prev)
    m.lint()
    node, text = m.graph.output_node(), str(m.graph)
    del m
    gc.collect()
    assert (
        str(node.graph) == text and node.graph.owning_module.get_parameter("0.weight") is weight()
    )
    del node
    gc.collect()
    assert weight() is None


def test_args_are_the_same_tuple_until_they_change():
    graph = fxir.Graph()
    x, y = graph.placeholder("x"), graph.placeholder("y")
    node = graph.call_function(torch.cat, ([x, x], 0))
    assert node.args is node.args
    x.replace_all_uses_with(y)
    assert node.args == ([y, y], 0)
    node.update_arg(1, -1)
    assert node.args == ([y, y], -1)
    graph.erase_node(node)
    assert node.args == ()


@pytest.mark.parametrize("is_ring", [False, True])
def test_nodes_that_hold_each_other_by_their_args_are_freed(is_ring):
    graph = fxir.Graph()
    first = last = graph.call_method("neg", (graph.placeholder("x"),))
    for _ in range(100_000):
        last = graph.call_method("neg", (last,))
        assert last.args
    if is_ring:
        first.args = (last,)
        assert first.args == (last,)
    alive = weakref.ref(graph)
    del graph, first, last
    if is_ring:
        gc.collect()
    assert alive() is None


def test_ctrl_c_stops_a_pipeline():
    m = chain(5000)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            m.run_passes("shapes," * 5000 + "dce")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    m.lint()
    assert "dead" in str(m.graph)


def test_other_threads_run_during_a_save(run, tmp_path):
    script = """
import os, threading, fxir
m = fxir.GraphModule()
m.graph.output(m.graph.placeholder("x"))
os.mkfifo("pipe")
writer = threading.Thread(target=lambda: fxir.save(m, "pipe", weights=False))
writer.start()
writer.join(0.2)
print(len(fxir.from_bytes(open("pipe", "rb").read()).graph.nodes))
"""
    assert run(sys.executable, "-c", script, cwd=tmp_path, timeout=60).stdout == "2\n"


def test_threads_may_share_a_module():
    m, failures = chain(300), []

    def repeat(step):
        try:
            for _ in range(20):
                step()
        except Exception as error:
            failures.append(error)

    def edit():
        m.graph.call_method("cos", (next(iter(m.graph.nodes)),))

    steps = [edit, lambda: m.run_passes("cse,dce"), m.to_bytes, lambda: fxir.cost(m)]
    steps.append(lambda: fxir.find_pattern(m, lambda x: x.sin().sin().cos()))
    threads = [threading.Thread(target=repeat, args=(step,)) for step in steps]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    m.run_passes("dce")
    assert failures == [] and len(m.graph.nodes) == 302


@pytest.mark.parametrize(
    "report",
    [
        lambda m: fxir.cost(m, "h100"),
        lambda m: fxir.cost(m, depth=1),
        lambda m: m.run_passes("dce"),
        lambda m: m.signature,
        lambda m: fxir.diff(m, chain(1)),
        lambda m: fxir.resolve_call(m.graph.output_node().prev),
        lambda m: fxir.find_pattern(m, torch.relu),
        lambda m: fxir.list_operators()["relu"],
        lambda m: fxir.Expr("n") * 2,
        lambda m: fxir.Error("no", "not_found", "x"),
        *(fxir.infer_shapes, fxir.layers, fxir.plan_memory),
    ],
)
def test_a_report_pickles(report):
    original = report(small())
    for twin in (again(again(original)), copy.deepcopy(original)):
        assert type(twin) is type(original) and str(twin) == str(original)


def test_a_pickled_report_still_answers():
    m = small()
    cost, plan = fxir.cost(m), fxir.plan_memory(m)
    assert again(cost).table("node") == cost.table("node") and again(cost) == cost
    assert list(map(again(plan).offset_of, ["_0", "_1"])) == list(map(plan.offset_of, ["_0", "_1"]))


@pytest.mark.parametrize("duplicate", [again, copy.deepcopy])
def test_a_module_its_graph_and_its_nodes_stay_together(duplicate):
    m = small()
    twin, graph, node = duplicate((m, m.graph, m.graph.output_node()))
    assert twin.graph is graph is not m.graph and graph.output_node() is node
    bare = fxir.Graph()
    bare.get_attr("unfinished")
    assert str(duplicate(bare)) == str(bare)


def test_a_backend_pickles():
    seen = again(fxir.backend(iter(["cse", "dce"])))
    gm = fx.symbolic_trace(lambda x: x.sin() + x.sin())
    assert_close(seen(gm, [X])(X), 2 * X.sin())
    assert len(gm.graph.nodes) == 4


def test_meta_is_copied_as_a_dict():
    node = small().graph.output_node().prev
    node.meta["tags"] = ["a"]
    twin = copy.deepcopy(node.meta)
    assert type(twin) is dict and twin["tags"] == ["a"] and twin["tags"] is not node.meta["tags"]


def test_names_outside_ascii_survive():
    gm = fx.symbolic_trace(lambda x, α, 数=2: x * α + 数)
    m = fxir.from_fx(gm)
    m.größe = nn.Tanh()
    m.graph.output_node().update_arg(0, m.graph.call_module("größe", m.graph.output_node().args))
    for twin in (m, again(m), fxir.parse(m.to_text())):
        assert_close(twin.to_fx()(X, α=3, 数=1), (X * 3 + 1).tanh())


@fx.wrap
def flip_if_negative(x):
    return -x if x.sum() < 0 else x


class TakesDevice(nn.Module):
    """fxir writes its source, in which FX's would let `device` hide torch's."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)

    def forward(self, x, device: torch.device, dim: int = 0) -> torch.Tensor:
        y = torch.ops.aten.relu.default(flip_if_negative(self.linear(x)))
        return y.to(device, torch.float64)[..., :1].sum(dim)


@pytest.mark.parametrize(
    "duplicate", [again, fx.symbolic_trace, lambda gm: again(again(copy.deepcopy(gm)))]
)
def test_a_module_whose_source_fxir_wrote_is_like_any_other(duplicate):
    gm = fx.symbolic_trace(TakesDevice())
    twin = duplicate(fxir.from_fx(gm).to_fx())
    assert inspect.signature(twin.forward) == inspect.signature(gm.forward)
    assert_close(twin(X, torch.device("cpu")), gm(X, torch.device("cpu")))
