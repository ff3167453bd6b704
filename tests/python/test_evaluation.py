"""The native evaluator against eager torch, on the samples of torch's operator database."""

import collections
import contextlib
import random

import operator_samples
import pytest
import torch
from operator_samples import as_given, permuted, samples, tensors_in
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import fxir
from fxir import _hooks

pytestmark = pytest.mark.filterwarnings("ignore")

aten = torch.ops.aten
PLAN = [
    (torch.float32, as_given, 6),
    (torch.float32, permuted, 2),
    (torch.float64, as_given, 1),
    (torch.float16, as_given, 3),
    (torch.bfloat16, as_given, 3),
    (torch.int64, as_given, 3),
    (torch.int8, as_given, 3),
    (torch.uint8, as_given, 2),
    (torch.bool, as_given, 2),
    (torch.complex64, as_given, 1),
]
# Of a sum, relative to its largest term. torch's own tests allow as much between devices.
EPSILONS = {torch.float16: 2e-3, torch.bfloat16: 2e-2, torch.float32: 2e-6, torch.float64: 1e-13}


@pytest.fixture(autouse=True)
def without_torch(monkeypatch):
    monkeypatch.setattr(_hooks, "real_result", lambda parts: None)


def folded(function, args, kwargs, count=None):
    """What the call folds to, or None. Of a tuple with `count` items, a list."""
    module = fxir.GraphModule()
    graph = module.graph

    def weight(value):
        if not isinstance(value, torch.Tensor):
            return value
        module.register_buffer(name := f"w{len(graph.nodes)}", value)
        return graph.get_attr(name)

    operands = fxir.map_aggregate((tuple(args), dict(kwargs)), weight)
    if getattr(torch.Tensor, function.__name__, None) is function:
        node = graph.call_method(function.__name__, *operands)
    else:
        node = graph.call_function(function, *operands)
    items = [graph.call_method("__getitem__", (node, i)) for i in range(count or 0)]
    x = graph.placeholder("x")
    users = [graph.call_function(torch.eq, (x, y)) for y in (items if count else [node])]
    graph.output(users)
    fxir.fold_constants(module)
    results = [user.args[1] for user in users]
    if any(isinstance(y, fxir.Node) and y.op != "get_attr" for y in results):
        return None
    results = [module.weight_of(y) if isinstance(y, fxir.Node) else y for y in results]
    return results if count else results[0]


def expect_same(got, want, scale=0.0):
    if not isinstance(want, torch.Tensor):
        assert (type(got), repr(got)) == (type(want), repr(want))
        return
    strides = [[n for n, size in zip(x.stride(), x.shape) if size > 1] for x in (got, want)]  # noqa: B905
    assert strides[0] == strides[1] or want.numel() == 0, "strides"
    epsilon = EPSILONS.get(want.dtype, 0) if scale else 0
    torch.testing.assert_close(got, want, rtol=epsilon, atol=epsilon * scale, equal_nan=True)


def check_call(function, args, kwargs, score):
    """Makes the call, and compares its result with what it folds to."""
    want = function(*args, **kwargs)
    items = want if isinstance(want, tuple | list) else [want]
    if not items or not all(isinstance(y, torch.Tensor | int | float) for y in items):
        return want
    name = function.__name__.partition(".")[0]
    try:
        got = folded(function, args, kwargs, len(items) if items is want else None)
        score["left" if got is None else "folded"][name] += 1
        finite = [x[x.isfinite()].abs() for x in tensors_in([args, want]) if x.is_floating_point()]
        scale = 4 * max([1.0, *(x.max().item() for x in finite if x.numel())])
        for a, b in zip([] if got is None else got if items is want else [got], items):  # noqa: B905
            expect_same(a, b, scale)
    except Exception as error:
        score["wrong"][f"{function}{args!r:.400}{kwargs}: {error}"] += 1
    return want


def check_operator(op, score):
    """As torch's function or method, and as the ATen calls that this makes."""
    for base, hook in ((TorchFunctionMode, "function"), (TorchDispatchMode, "dispatch")):

        def see(self, function, types, args=(), kwargs=None):
            if (
                function.__name__ == "__get__"
                or function.__name__.partition(".")[0].endswith("_")
                and not function.__name__.endswith("__")
            ):
                return function(*args, **(kwargs or {}))
            return check_call(function, args, kwargs or {}, score)

        mode = type("Watcher", (base,), {f"__torch_{hook}__": see})()
        for args, kwargs in list(samples(op, PLAN)):
            with contextlib.suppress(Exception), mode:  # torch refuses the sample.
                op.op(*args, **kwargs)


def operators_with_rules():
    known = fxir.list_operators()
    names = {
        name for name, info in known.items() if info.has_evaluation_rule or "view" in info.traits
    }
    op_db = operator_samples.database("common_methods_invocations").op_db
    last_part = lambda op: op.name.rpartition(".")[2]  # noqa: E731
    others = {"interpolate", "vector_norm", "float", "half", "long", "bool", "char", "T", "mT"}
    chosen = [op for op in op_db if last_part(op) in names | others or op.name.startswith("__")]
    return sorted(chosen, key=lambda op: op.full_name)


@pytest.mark.parametrize("count", [20, pytest.param(None, marks=pytest.mark.slow, id="all")])
def test_no_result_is_wrong_and_few_calls_are_left(count):
    operators, score = operators_with_rules(), collections.defaultdict(collections.Counter)
    for op in random.Random(0).sample(operators, count) if count else operators:
        check_operator(op, score)
    print({key: counter.total() for key, counter in score.items()}, score["left"])
    assert not score["wrong"], "\n".join(list(score["wrong"])[:20])
    assert score["folded"].total() > 4 * score["left"].total()


BIG = 2**53 + 1
LEAST = -(2**63)
HALVES = torch.linspace(-7, 9, 64).half()


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (torch.add, (torch.tensor([BIG]), 2)),
        (torch.mul, (torch.tensor([BIG, -BIG]), BIG)),
        (torch.eq, (torch.tensor([BIG, BIG - 1]), BIG)),
        (torch.floor_divide, (torch.tensor([BIG * 3, -BIG]), 3)),
        (torch.remainder, (torch.tensor([BIG, -BIG]), -2)),
        (torch.pow, (torch.tensor([3, -7]), 39)),
        (torch.sum, (torch.tensor([BIG, 2, 2**63 - 1]),)),
        (torch.cumsum, (torch.tensor([BIG, 2]), 0)),
        (torch.argmax, (torch.tensor([BIG - 1, BIG]),)),
        (torch.mm, (torch.tensor([[BIG, 1]]), torch.tensor([[3], [1]]))),
        (torch.arange, (BIG, BIG + 5, 2)),
        (torch.full, ((2,), BIG)),
        (torch.tensor, ([[BIG], [1]],)),
        (torch.Tensor.item, (torch.tensor(BIG),)),
        (torch.Tensor.float, (torch.tensor([2**60 + 2**36 + 1]),)),
        (torch.Tensor.char, (torch.tensor([200, -300]),)),
        (torch.Tensor.long, (torch.tensor([-torch.inf, -1e30]),)),
        (torch.Tensor.half, (torch.tensor([1 + 2**-11 + 2**-30, 7e4, 1e-7], dtype=torch.float64),)),
        (torch.neg, (torch.tensor([LEAST]),)),
        (torch.abs, (torch.tensor([LEAST, -128]).char(),)),
        (torch.add, (torch.tensor([200], dtype=torch.uint8), 100)),
        (torch.bitwise_left_shift, (torch.tensor([-3, 2**62]), 2)),
        *(
            (f, (x, 0.1))
            for f in (torch.add, torch.mul, torch.div, torch.lt)
            for x in (HALVES, HALVES.bfloat16())
        ),
        (torch.mul, (HALVES.float(), 0.1)),
        (torch.pow, (torch.tensor([-torch.inf, 4]).half(), 0.5)),
        (
            torch.floor_divide,
            (torch.tensor([1.0, -1.0, 0.3, 5.0]), torch.tensor([0.1, 0.1, 0.1, 0])),
        ),
    ],
)
def test_arithmetic_is_exactly_that_of_the_dtype(function, args):
    expect_same(folded(function, args, {}), function(*args))


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (torch.floor_divide, (torch.tensor([1]), 0)),
        (torch.remainder, (torch.tensor([1]), torch.tensor([0]))),
        (torch.pow, (torch.tensor([2]), -1)),
        (torch.Tensor.long, (torch.tensor([float("nan")]),)),
        (torch.Tensor.char, (torch.tensor([300.0]),)),
        (torch.bitwise_left_shift, (torch.tensor([1]), 64)),
        (torch.lt, (torch.tensor([1], dtype=torch.uint8), -1)),
        (torch.index_select, (torch.ones(2), 0, torch.tensor([2]))),
        (torch.gather, (torch.ones(2), 0, torch.tensor([-1]))),
        (aten.index.Tensor, (torch.ones(2), [torch.tensor([LEAST])])),
        (aten.as_strided.default, (torch.ones(2), [3], [1])),
        (torch.conj, (torch.ones(2, dtype=torch.complex64),)),
        (aten._neg_view.default, (torch.ones(2),)),
        (torch.add, (torch.ones(2), torch.ones(3))),
    ],
)
def test_a_call_that_raises_or_depends_on_the_device_is_left(function, args):
    assert folded(function, args, {}) is None
