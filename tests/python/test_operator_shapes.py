"""The shape rules against eager torch, on the samples of torch's operator database."""

import random

import operator_samples
import pytest
import torch
from shape_check import Case, Run, Score, Tensor, score_without_torch
from torch import fx

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")

# The cases of an operator, and for each whether it is inferred with its symbols open.
KINDS = {
    "captured": (operator_samples.captured_cases, [True, False]),
    "direct": (operator_samples.direct_cases, [False]),
    "autocast": (operator_samples.autocast_cases, [False]),
    "backward": (operator_samples.backward_cases, [False]),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [30, pytest.param(None, marks=pytest.mark.slow, id="all")])
def test_no_answer_is_wrong_and_few_are_unknown(kind, count):
    op_db = operator_samples.database("common_methods_invocations").op_db
    operators = sorted(op_db, key=lambda op: op.full_name)
    chosen = random.Random(0).sample(operators, count) if count else operators
    make_cases, modes = KINDS[kind]
    cases = [case for op in chosen for case in make_cases(op)]
    for keep_symbols in modes:
        score = score_without_torch(cases, keep_symbols)
        print(f"{kind}, {len(cases)} graphs, {keep_symbols=}: {score}")
        assert not score.wrong, "\n".join(score.wrong.values())
        assert score.nodes >= len(chosen)
        assert score.right >= 0.95 * score.nodes, score.unknown
        assert score.with_strides >= 0.9 * score.nodes, +score.without_strides


def test_every_core_operator_has_a_shape_rule():
    core = [each for each in fxir.list_operators().values() if "core" in each.traits]
    assert len(core) > 150
    assert [each.name for each in core if not each.has_shape_rule] == []


def test_a_shape_rule_is_not_taken_for_a_work_rule():
    operators = fxir.list_operators()
    assert operators["linalg_svd"].has_shape_rule
    assert not operators["linalg_svd"].has_work_rule
    assert operators["sym_size"].has_work_rule


@pytest.mark.parametrize(
    ("part", "claim"),
    [
        (None, {}),
        ("sizes", {"sizes": (3, 4)}),
        ("dtype", {"dtype": "int32"}),
        ("strides", {"strides": (2, 1)}),
        ("view", {"shares": []}),
    ],
)
def test_the_check_sees_each_part_of_an_answer(part, claim):
    module = fxir.from_fx(fx.symbolic_trace(lambda x: x.t()))
    fxir.record_shapes(module, inputs=[(2, 3)])
    result = Tensor((3, 2), "float32", (1, 3), ["x"])._replace(**claim)
    score = Score()
    score.add(Case("t", module.to_bytes(), [Run({}, {"t": result})]), keep_symbols=False)
    assert list(score.wrong) == ([("t", part)] if part else [])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch._foreach_add([x, x.t().int()], 0.5),
        lambda x: torch._foreach_addcmul([x[:1]], [x], [x.double()], value=2),
        lambda x: torch._foreach_div([x.int()], [x.long()]),
        lambda x: torch._foreach_pow(2, [x]),
        lambda x: torch._foreach_norm([x, x.double()]),
        lambda x: torch.ops.aten.stft(x, 4, return_complex=True),
        lambda x: torch.stft(x, 4, return_complex=True),
    ],
)
def test_calls_that_the_database_lacks(function):
    x = torch.ones(3, 8)
    module = fxir.from_fx(fx.symbolic_trace(function))
    next(iter(module.graph.nodes)).meta["val"] = x
    (call,) = module.graph.output_node().all_input_nodes
    run = Run({}, {call.name: operator_samples.seen(function(x), {})})
    score = score_without_torch([Case(call.name, module.to_bytes(), [run])], keep_symbols=False)
    assert (score.wrong, score.right) == ({}, 1)
