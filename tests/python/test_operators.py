"""The operator table may be more cautious than torch, never less; and users can add to it."""

import contextlib
import functools
import itertools
import runpy
import types

import pytest
import torch
import torch.nn.functional as F
from operator_samples import database
from table_check import AtenRecorder, Checker, fresh
from torch import fx, nn

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")

# Each of these does something that its schema does not say.
MISLEADING = (
    "atleast_2d",
    "broadcast_tensors",
    "conj_physical",
    "einsum",
    "meshgrid",
    "native_batch_norm",
    "nn.functional.batch_norm",
    "nn.functional.dropout",
    "nn.functional.embedding",
    "nn.functional.instance_norm",
    "sum_to_size",
    "unsafe_split",
)


def spread(samples, most):
    """At most `most` samples, from all over the list."""
    samples = list(itertools.islice(samples, 200))
    return samples[:: -(-len(samples) // most) or 1]


def spellings(info):
    """The database wraps some operators to fix the seed, so each is looked up by its name."""
    for name in (info.name, *(alias.name for alias in info.aliases)):
        for suffix in ("", "_"):
            with contextlib.suppress(AttributeError):
                function = functools.reduce(getattr, (name + suffix).split("."), torch)
                if callable(function) and not isinstance(function, types.ModuleType):
                    yield function
            if "." not in name and callable(getattr(torch.Tensor, name + suffix, None)):
                yield name + suffix
        with contextlib.suppress(AttributeError):
            yield getattr(torch.ops.aten, name.removeprefix("nn.functional.").replace(".", "_"))
    yield from filter(None, (info.operator_variant, info.inplace_operator_variant))


def check_operator(checker, info, most):
    supported = info.supported_dtypes("cpu")
    dtypes = [dtype for dtype in (torch.float32, torch.int64, torch.cfloat) if dtype in supported]
    recorder = AtenRecorder()
    for dtype, count in zip(dtypes, (most, 2), strict=False):
        # `info.sample_inputs` gives the same, but walks the stack each time, which is slow.
        for sample in spread(info.sample_inputs_func(info, "cpu", dtype, False), count):
            args = (sample.input, *sample.args)
            for target in spellings(info):
                checker.check(target, args, sample.kwargs)
            copied = fresh((args, sample.kwargs))
            with contextlib.suppress(Exception), recorder:
                result = info.op(*copied[0], **copied[1])
                if info.supports_out and isinstance(result, torch.Tensor):
                    info.op(*copied[0], **copied[1], out=torch.empty_like(result))
    for overload, (args, kwargs) in recorder.calls.items():
        checker.check(overload, args, kwargs)


def check_layer(checker, info, most):
    for training in (True, False):
        samples = info.module_inputs_func(
            info, device="cpu", dtype=torch.float32, requires_grad=False, training=training
        )
        for sample in spread(samples, most):
            made, given = sample.constructor_input, sample.forward_input
            layer = info.module_cls(*made.args, **made.kwargs).train(training)
            if not isinstance(layer, nn.modules.lazy.LazyModuleMixin):
                with torch.no_grad():
                    checker.check(layer, given.args, given.kwargs)


def sweep(check, infos, most, unknown_share=0.05):
    torch.manual_seed(0)
    checker = Checker()
    for info in infos:
        check(checker, info, most)
    print(dict(checker.counts), "unknown:", *sorted(checker.unknown))
    assert sorted(checker.mistakes) == []
    # An unknown call is never a mistake, so most must be known for the check to mean anything.
    assert checker.counts["unknown"] < unknown_share * checker.counts["calls"]


def test_table_agrees_with_a_sample_of_torchs_operator_database():
    infos = database("common_methods_invocations").op_db
    sweep(check_operator, [*infos[::5], *(info for info in infos if info.name in MISLEADING)], 4)


@pytest.mark.slow
def test_table_agrees_with_all_of_torchs_operator_database():
    sweep(check_operator, database("common_methods_invocations").op_db, 12)


@pytest.mark.slow
def test_table_agrees_with_torchs_layer_database():
    sweep(check_layer, database("common_modules").module_db, 4)


def calls_with_nothing_to_do(x):
    """Arguments with which an operator may well hand its input back. The database has few."""
    extras = [(), (0,), (1,), (1.0,), (0, 0), (1, 0), (1, 1), ([],), ([1],), ([0, 0],), (x,)]
    yield from (((x, *extra), {}) for extra in [*extras, (list(x.shape),), (x.dtype,)])
    yield from [(([x],), {}), ((x,), {"dim": []}), ((x,), {"n": 0})]


@pytest.mark.slow
def test_table_agrees_with_calls_that_have_nothing_to_do():
    def check(checker, info, _):
        for target in dict.fromkeys(spellings(info)):
            for x in (torch.rand(1, 2, 2), torch.rand(2, 2), torch.tensor([1]), torch.rand(())):
                for args, kwargs in calls_with_nothing_to_do(x):
                    checker.check(target, args, kwargs)

    infos = database("common_methods_invocations").op_db
    sweep(check, {info.name: info for info in infos}.values(), None, unknown_share=0.1)


@pytest.mark.parametrize("training", [True, False])
def test_table_agrees_with_layers_that_have_effects(training):
    checker, x = Checker(), torch.randn(2, 4, 4)
    for layer in (
        nn.Identity(),
        nn.Flatten(),
        nn.ReLU(inplace=True),
        nn.RReLU(),
        nn.Dropout1d(inplace=True),
        nn.BatchNorm1d(4),
        nn.InstanceNorm1d(4, track_running_stats=True),
        nn.GRU(4, 4, num_layers=2, dropout=0.5),
        nn.TransformerEncoderLayer(4, 2, 8),
        nn.Sequential(nn.Identity(), nn.SiLU(inplace=True), nn.Dropout()),
    ):
        checker.check(layer.train(training), (x,), {})
    checker.check(nn.Embedding(3, 4, max_norm=0.1).train(training), (torch.tensor([1]),), {})
    assert (checker.mistakes, checker.unknown, checker.counts["calls"]) == (set(), set(), 11)


def misdescribed(x):
    return x.add_(torch.rand(()))


def test_the_check_finds_a_row_that_says_too_little():
    fxir.register_operator(misdescribed, "(Tensor x) -> Tensor")
    checker = Checker()
    checker.check(misdescribed, (torch.ones(2),), {})
    found = {mistake.split(" ", 1)[1] for mistake in checker.mistakes}
    assert found == {"is random", "writes to input0", "aliases input0"}


def test_generated_rows_are_current(source_dir):
    generator = runpy.run_path(str(source_dir / "tools" / "generate_operators.py"))
    for path, text in generator["render"]().items():
        wanted, found = text.splitlines(), path.read_text().splitlines()
        if wanted[0] != found[0]:
            pytest.skip("the rows were generated from another release of torch")
        # Importing Inductor registers more prims.
        assert {row for row in set(wanted) ^ set(found) if "prims::" not in row} == set()


def test_saved_tensors_are_read_past_comments_and_line_ends(source_dir):
    generator = runpy.run_path(str(source_dir / "tools" / "generate_operators.py"))
    rows = dict(generator["saved_for_backward"]())
    assert (rows["acosh"], rows["_trilinear"], rows["_linalg_svd"]) == ("s", "s", "r")


def last_call(target, *args, **kwargs):
    """The node of `target(x, *args, **kwargs)`."""
    module = fxir.GraphModule()
    x = module.graph.placeholder("x")
    if isinstance(target, nn.Module):
        module.add_submodule("layer", target)
        return module.graph.call_module("layer", (x, *args), kwargs)
    return module.graph.call_function(target, (x, *args), kwargs)


def test_resolve_call_gives_a_layers_weights_and_settings():
    layer = nn.Conv2d(1, 2, 3, stride=2, bias=False)
    call = fxir.resolve_call(last_call(layer))
    assert (call.name, call.args["stride"], call.args["bias"]) == ("conv2d", [2, 2], None)
    assert call.args["weight"] is layer.weight
    assert call.effects.is_pure
    assert fxir.resolve_call(last_call(print)).name is None


def accumulate(x, total, update=True):
    return total.add_(x) if update else x.clone()


def capped(x, limit=6.0):
    return x.clamp(max=limit)


class Noise(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        return x + self.scale * torch.randn_like(x) if self.scale else x.clone()


def test_a_users_row_has_effects_that_depend_on_the_call():
    assert fxir.resolve_call(last_call(accumulate, torch.ones(1))).effects.unknown
    signature = "(Tensor x, Tensor(a) total, bool update=True) -> Tensor(a)"
    fxir.register_operator(accumulate, signature, writes="total", writes_if="update")
    assert last_call(accumulate, torch.ones(1)).is_impure()
    assert not last_call(accumulate, torch.ones(1), update=False).is_impure()

    fxir.register_operator(Noise, "(Tensor x, float scale) -> Tensor", random="scale")
    assert [last_call(Noise(scale)).is_impure() for scale in (1.0, 0.0)] == [True, False]


def test_a_users_function_can_spell_an_operator():
    fxir.register_operator(capped, name="clamp", parameters="x->self, limit->max=6.0")
    call = fxir.resolve_call(last_call(capped))
    assert (call.name, call.args["max"]) == ("clamp", 6.0)


def test_a_bad_row_is_refused():
    with pytest.raises(fxir.Error, match="no importable name"):
        fxir.register_operator(lambda x: x, "(Tensor x) -> Tensor")
    with pytest.raises(fxir.Error, match="no parameter 'y'"):
        fxir.register_operator("mylib.f", "(Tensor x) -> Tensor", writes="y")


def test_custom_operators_bring_their_schema_and_tags():
    library = torch.library.Library("fxir_rows", "DEF")
    library.define("pure(Tensor x) -> Tensor")
    library.define("write(Tensor(a!) x) -> ()")
    library.define("draw(Tensor x) -> Tensor", tags=[torch.Tag.nondeterministic_seeded])
    library.define("marked(Tensor x) -> Tensor")
    library.define("told(Tensor x) -> Tensor")
    ops = torch.ops.fxir_rows
    fx.node.has_side_effect(ops.marked.default)
    fxir.register_operator(ops.told, random=True)

    def effects(operator):
        module = fxir.from_bytes(last_call(operator).graph.owning_module.to_bytes())
        return fxir.resolve_call(list(module.graph.nodes)[-1]).effects

    assert effects(ops.pure.default).is_pure
    assert effects(ops.pure).is_pure
    assert effects(ops.write.default).writes
    assert not effects(ops.write.default).unknown
    assert effects(ops.draw.default).random
    assert effects(ops.marked.default).checks
    assert effects(ops.told.default).random


def test_is_impure_can_leave_random_draws_out():
    node = last_call(F.dropout)
    assert node.is_impure()
    assert not node.is_impure(impure_random=False)
    assert node.args[0].is_impure()


class AttendsTwice(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = torch.nn.MultiheadAttention(8, 2)

    def forward(self, x):
        return self.attention(x, x, x)[0] - self.attention(x, x, x)[0]


@pytest.mark.parametrize("is_parametrized", [False, True])
def test_attention_has_the_effects_of_its_projection(is_parametrized):
    model = AttendsTwice()
    if is_parametrized:
        projection = model.attention.out_proj
        torch.nn.utils.parametrize.register_parametrization(
            projection, "weight", torch.nn.Dropout()
        )
    module = fxir.from_fx(torch.fx.symbolic_trace(model))
    module.run_passes("cse")
    assert len(module.graph.find_nodes(op="call_module")) == (2 if is_parametrized else 1)


@pytest.mark.parametrize("target", [torch.ops.aten.linalg_cholesky.default, torch.sin])
def test_dce_keeps_what_fx_was_told_has_side_effects(target):
    graph = torch.fx.Graph()
    x = graph.placeholder("x")
    graph.call_function(target, (x,))
    graph.output(x)
    gm = torch.fx.GraphModule(torch.nn.Module(), graph)
    torch.fx.node.has_side_effect(target)
    try:
        assert not fxir.from_fx(gm).graph.eliminate_dead_code()
    finally:
        torch.fx.node._side_effectful_functions.discard(target)
    assert fxir.from_fx(gm).graph.eliminate_dead_code()
