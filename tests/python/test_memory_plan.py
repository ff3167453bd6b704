"""plan_memory against the memory that torch really uses, and the tiny backend that runs in it."""

import dataclasses
import itertools
import json
import operator
import random
import subprocess
from xml.etree import ElementTree

import pytest
import torch
from corpus import models
from corpus.models import Fn
from random_programs import make_inputs, make_root, random_program
from torch import fx

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")

X = torch.linspace(-1, 1, 64).view(4, 16)


def exported(body, **options):
    return fxir.from_fx(torch.export.export(Fn(body), (X,), **options))


def lifetimes(plan):
    return {b.name: (plan.steps[b.first], plan.steps[b.last]) for b in plan.buffers}


def expect_apart(plan, alignment=64):
    assert all(b.offset % alignment == 0 and b.offset + b.size <= plan.size for b in plan.buffers)
    for a, b in itertools.combinations(plan.buffers, 2):
        if a.first <= b.last and b.first <= a.last and a.size and b.size:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset, (a, b)


def expect_holds_a_run(plan, gm, inputs):
    """Each storage that torch makes has a large enough buffer, for as long as it is used."""
    expect_apart(plan)
    run = fx.Interpreter(gm, garbage_collect_values=False)
    with torch.no_grad():
        run.run(*inputs)
    step_of = {name: step for step, name in enumerate(plan.steps)}
    homes = {x.untyped_storage().data_ptr(): None for x in (*inputs, *gm.state_dict().values())}
    for node, value in run.env.items():
        if not isinstance(value, torch.Tensor) or node.op == "output" or not value.numel():
            continue
        storage, now = value.untyped_storage(), step_of[node.name]
        if not node.op.startswith("call"):
            homes[storage.data_ptr()] = None
        elif storage.data_ptr() not in homes:
            place = plan.offset_of(node.name)
            homes[storage.data_ptr()] = next(
                b for b in plan.buffers if b.offset == place and b.first <= now <= b.last and b.size
            )
        if home := homes[storage.data_ptr()]:
            assert home.size >= storage.nbytes(), node.name
            assert home.last >= max([now, *(step_of[user.name] for user in node.users)]), node.name


def test_views_and_writes_keep_their_base_alive():
    def body(x):
        row = x.sin()[0]
        return row.mul_(x.t().cos().exp().sum()).neg()

    m = exported(body)
    plan = fxir.plan_memory(m)
    assert lifetimes(plan) == {
        "sin": ("sin", "neg"),
        "cos": ("cos", "exp"),
        "exp": ("exp", "sum_1"),
        "sum_1": ("sum_1", "mul_"),
        "neg": ("neg", "output"),
    }
    assert plan.size == plan.lower_bound == 3 * 256
    (write,) = m.graph.find_nodes(op="call_function", target=torch.ops.aten.mul_.Tensor)
    assert plan.offset_of(write) == plan.offset_of("select") == plan.offset_of("sin")
    assert plan.offset_of("t") is None


def test_each_result_of_a_call_has_its_own_lifetime():
    plan = fxir.plan_memory(exported(lambda x: x.sort()[0].exp().cos()), alignment=512)
    values, indices, exp, _ = plan.buffers
    assert (values.item, values.size, indices.item, indices.size) == (0, 256, 1, 512)
    assert indices.last < exp.first == values.last
    assert plan.offset_of("sort", 1) == indices.offset
    expect_apart(plan, 512)


def test_nested_graphs_share_the_arena():
    def body(x):
        y = x.exp()
        with torch.no_grad():
            z = y.sin().t()
        return torch.cond(x.sum() > 0, lambda z: z.cos().abs(), lambda z: z.tan(), (z,)) + y.t()

    plan = fxir.plan_memory(exported(body))
    expect_apart(plan)
    spans = lifetimes(plan)
    assert spans["submod_1.sin"][1] == "cond" and spans["exp"][1] == "add"
    assert spans["true_graph_0.cos"] == ("true_graph_0.cos", "true_graph_0.abs_1")
    assert plan.offset_of("t") == plan.offset_of("submod_1.sin")


def test_sizes_are_expressions_too():
    m = exported(lambda x: x.sin().repeat(2, 1), dynamic_shapes=[({0: torch.export.Dim("n")},)])
    (name,) = fxir.plan_memory(m).symbols
    plan = fxir.plan_memory(m, dims={name: 100})
    assert [b.size for b in plan.buffers] == [6400, 12800]
    assert [str(b.symbolic_size) for b in plan.buffers] == [f"64*{name}", f"128*{name}"]


def test_a_size_that_depends_on_data_takes_its_bound():
    assert fxir.plan_memory(exported(lambda x: x[x > 0].sin())).buffers[-1].size == 256
    with pytest.raises(fxir.Error, match=r"'repeat_interleave' is .* has no upper bound"):
        fxir.plan_memory(exported(lambda x: x[0].repeat_interleave(x[1].long().abs())))


def test_refusals():
    m = fxir.from_fx(fx.symbolic_trace(lambda x: x.sin()))
    with pytest.raises(fxir.Error, match="the size of 'x' is unknown"):
        fxir.plan_memory(m)
    with pytest.raises(fxir.Error, match="power of two"):
        fxir.plan_memory(m, alignment=48, inputs=[X])
    with pytest.raises(fxir.Error, match="no node 'sim'.*'sin'"):
        fxir.plan_memory(m, inputs=[X]).offset_of("sim")


def test_random_programs():
    planned = 0
    for seed in range(60):
        gm = fx.GraphModule(make_root(), random_program(seed))
        if "unknown" not in gm.code and ".t_(" not in gm.code:  # After these, sizes are unknown.
            inputs = [x.contiguous() for x in make_inputs()]
            expect_holds_a_run(fxir.plan_memory(fxir.from_fx(gm), inputs=inputs), gm, inputs)
            planned += 1
    assert planned > 30


def test_random_lifetimes_are_packed_tightly():
    rng = random.Random(0)
    m = fxir.GraphModule()
    values = [m.graph.placeholder("x")]
    for _ in range(300):
        earlier = rng.choice(values[-rng.choice([2, 5, 40]) :])
        values.append(m.graph.call_method("new_ones", (earlier, [16 * rng.randint(1, 64)])))
    m.graph.output(values[-1])
    plan = fxir.plan_memory(m, inputs=[X])
    expect_apart(plan)
    assert plan.size <= 1.1 * plan.lower_bound


@pytest.mark.slow
def test_an_encoder_and_decoder_is_within_a_tenth_of_the_peak():
    import transformers as tf

    config = tf.T5Config(vocab_size=64, d_model=32, d_kv=8, d_ff=64, num_layers=3, num_heads=4)
    names = "input_ids", "decoder_input_ids"
    model = models.FirstOutput(tf.T5Model(config), *names, use_cache=False)
    inputs = torch.randint(64, (2, 19)), torch.randint(64, (2, 11))
    gm = torch.export.export(model, inputs).run_decompositions().module()
    plan = fxir.plan_memory(fxir.from_fx(gm))
    expect_holds_a_run(plan, gm, inputs)
    assert plan.size <= 1.1 * plan.lower_bound


def test_the_command(cli, tmp_path):
    m = exported(lambda x: x.sin().cos().sum(0))
    fxir.save(m, path := tmp_path / "m.pt2")
    plan = fxir.plan_memory(m, alignment=512)
    assert cli("plan", path, "--alignment", "512", "--draw", tmp_path / "a.svg").stdout == str(plan)
    listed = json.loads(cli("plan", path, "--alignment", "512", "--json").stdout)["buffers"]
    assert listed == [dataclasses.asdict(b) | {"symbolic_size": str(b.size)} for b in plan.buffers]
    titles = ElementTree.parse(tmp_path / "a.svg").findall(".//{*}rect/{*}title")
    assert [title.text.partition(":")[0] for title in titles] == ["sin", "cos", "sum_1"]


def test_the_tiny_backend_runs_a_llama_in_its_arena(source_dir, build_dir, tmp_path):
    torch.manual_seed(0)
    model, tokens = models.llama(), models.tokens()
    torch.export.save(torch.export.export(model, (models.tokens(),)), tmp_path / "llama.pt2")
    command = [build_dir / "examples" / "tiny_backend", tmp_path / "llama.pt2"]
    logits = subprocess.check_output(command, input=tokens.numpy().tobytes())
    got = torch.frombuffer(bytearray(logits), dtype=torch.float32)
    torch.testing.assert_close(got, model(tokens).flatten())
    assert len((source_dir / "examples" / "tiny_backend.cc").read_text().splitlines()) < 200


def test_memory_that_is_handed_to_another_value_stays_alive():
    def body(x):
        a, parts = x.sin(), torch.ops.aten.split.Tensor(x, 2)
        a.set_(x.cos())
        x.tracer.create_proxy("call_function", operator.setitem, (parts, 0, x.tan()), {})
        return a + x.exp(), torch.cat(parts)

    plan = fxir.plan_memory(fxir.from_fx(fx.symbolic_trace(body), (X,)))
    expect_apart(plan)
    assert lifetimes(plan)["cos"][1] == lifetimes(plan)["tan"][1] == "output"
    assert lifetimes(plan)["exp"][1] == "add"
