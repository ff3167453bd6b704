"""The built-in decompositions against eager torch, on the samples of torch's operator database."""

import random

import lowering_samples
import operator_samples
import pytest
import torch
from lowering_check import Score, outside_core

pytestmark = pytest.mark.filterwarnings("ignore")


def chosen_operators(count):
    op_db = operator_samples.database("common_methods_invocations").op_db
    operators = sorted(op_db, key=lambda op: op.full_name)
    return random.Random(0).sample(operators, count) if count else operators


def few_or_all(cases, count):
    name = cases.__name__.removesuffix("_cases")
    return [
        pytest.param(cases, count, id=name),
        pytest.param(cases, None, id=f"{name}-all", marks=pytest.mark.slow),
    ]


@pytest.fixture(autouse=True)
def one_thread():
    """With more, torch's `max_unpool` gives any one of the values whose index repeats."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def score_of(cases, count):
    score = Score()
    for op in chosen_operators(count):
        for case in cases(op):
            score.add(case)
    print(f"{cases.__name__}: {score}")
    assert not score.wrong, "\n".join(score.wrong)
    return score


@pytest.mark.parametrize(
    ("cases", "count"),
    few_or_all(lowering_samples.exported_cases, 8) + few_or_all(lowering_samples.dynamic_cases, 8),
)
def test_nearly_all_that_torch_lowers_is_lowered_and_none_wrongly(cases, count):
    score = score_of(cases, count)
    assert score.by_both >= 0.9 * score.by_torch > 0, dict(score.left)


@pytest.mark.parametrize(
    ("cases", "count"),
    few_or_all(lowering_samples.direct_cases, 15) + few_or_all(lowering_samples.backward_cases, 40),
)
def test_other_spellings_and_gradients_are_lowered_rightly(cases, count):
    score = score_of(cases, count)
    assert score.by_fxir_alone >= 0.4 * score.cases > 0


@pytest.mark.slow
def test_the_estimate_of_what_torch_lowers_is_near_the_truth():
    verdicts = []
    for op in chosen_operators(100):
        for sample in operator_samples.samples(op, [(torch.float32, operator_samples.as_given, 1)]):
            model = lowering_samples.Sample(op.op, *sample)
            try:
                program = lowering_samples.export(model)
            except Exception:
                continue
            estimated, _ = lowering_samples.estimate_lowering(program, model.inputs)
            left = outside_core(program.run_decompositions().graph_module)
            verdicts.append((op.full_name, estimated, left))
    differing = [each for each in verdicts if bool(each[1]) != bool(each[2])]
    print(f"{len(differing)} of {len(verdicts)} differ: {differing}")
    assert len(differing) <= 0.05 * len(verdicts)
