"""On random programs, the passes keep what the model does for every input that it is promised.

`python test_random_passes.py FIRST LAST` runs more seeds than the tests do, and lists the failures.
"""

import collections
import contextlib
import dataclasses
import random
import re
import sys
import traceback
import warnings

import pytest
import torch
from sized_programs import choose_calls, root_of, sized_program
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

import fxir

pytestmark = pytest.mark.filterwarnings("ignore")

PASSES = [name for name in fxir.list_passes() if name != "unlift"]
# Those that narrow what is compared take part in fewer programs.
SHARES = {"specialize": 0.25, "functionalize": 0.5, "decompose": 0.3, "fold_constants": 0.5}
SPELLINGS = {"lift": "lift,unlift", "fold_constants": "fold_constants{keep_gradients}"}
REFUSALS = (RuntimeError, AssertionError, IndexError, ValueError, TypeError)


def promising(gm, calls, describe):
    """Gives a trace the contract of another front end, which is much faster than capturing it."""
    lines = [
        f"%{name} = placeholder[target={name}] {{contract=float32{describe(name, x)}}}"
        for name, x in zip("xyz", calls[0].make()[1], strict=True)
    ]
    symbols = [f"${name} = symbol int {{lower=0}}" for name in "nm"]
    text = "\n".join(["graph():", *lines, "return ()", *symbols])
    gm.meta["fxir_contract"] = fxir.parse(text).to_bytes()
    return gm


def dynamic(gm, calls):
    is_shared = all(call.rows[0] == call.rows[1] for call in calls)
    return promising(
        gm, calls, lambda name, _: f"[{'m' if name == 'y' and not is_shared else 'n'}, 4]"
    )


def static(gm, calls):
    return promising(gm, calls, lambda _, x: f"{list(x.shape)}")


def strided(gm, calls):
    return promising(gm, calls, lambda _, x: f"{list(x.shape)}{list(x.stride())}")


def exported(gm, calls):
    inputs = tuple(x.detach() for x in calls[0].make()[1])
    sizes = [{0: torch.export.Dim.AUTO}] * 3
    return torch.export.export(gm, inputs, dynamic_shapes=sizes).module()


def dispatched(gm, calls):
    """The state gets its name back, by which each call resets it."""
    result = make_fx(gm)(*calls[0].make()[1])
    for node in result.graph.find_nodes(op="get_attr"):
        if getattr(result, node.target) is gm.state:
            result.state, node.target = gm.state, "state"
    result.recompile()
    return result


def compiled(gm, calls):
    """Also returns what makes the arguments of the graph, which takes the weights too."""
    graphs = []
    torch.compiler.reset()
    backend = lambda graph, given: graphs.append((graph, given)) or graph  # noqa: E731
    inputs = calls[0].make()[1]
    torch.compile(lambda *xs: gm(*xs), backend=backend, fullgraph=True, dynamic=False)(*inputs)
    ((graph, given),) = graphs
    places = {id(x): i for i, x in enumerate(inputs)}
    sources = [places.get(id(x), x) for x in given]
    return graph, lambda xs: [xs[s] if isinstance(s, int) else s.detach().clone() for s in sources]


# Each with what it promises, and its share of the programs.
FRONT_ENDS = {
    "trace": (lambda gm, calls: gm, (), 25),
    "dynamic": (dynamic, ("dtype",), 30),
    "static": (static, ("dtype", "sizes"), 17),
    "strided": (strided, ("dtype", "sizes", "strides"), 23),
    "make_fx": (dispatched, ("dtype", "sizes", "strides"), 3.5),
    "export": (exported, ("dtype",), 1),
    "compile": (compiled, ("dtype", "sizes", "strides"), 0.5),
}


def behaviour(gm, call, arrange):
    """Results, inputs and state after a call, gradients, the random stream and shared memory."""
    leaves, inputs = call.make()
    gm.to(call.weight_dtype)
    state = gm.state = torch.arange(4, dtype=call.weight_dtype)
    torch.default_generator.manual_seed(2)
    results = gm.forward(*arrange(inputs))
    results = [x for x in results if isinstance(x, torch.Tensor)]
    tensors = [*results, *inputs, state]
    addresses = [x.untyped_storage()._cdata for x in tensors]
    seen = {
        "tensors": [x.detach().clone() for x in tensors],
        "next draw": torch.rand(()),
        "shared memory": [addresses.index(address) for address in addresses],
        "requires_grad": [x.requires_grad for x in results],
    }
    terms = [x.sin().sum().real for x in results if x.requires_grad]
    leaves.append(
        getattr(gm, "gain", leaves[0].detach()[:4].to(call.weight_dtype).requires_grad_())
    )
    state.add_(1)  # As the next call may, before the backward pass.
    try:
        if terms:
            seen["gradients"] = torch.autograd.grad(sum(terms), leaves, materialize_grads=True)
    except RuntimeError:  # It has overwritten what autograd saved.
        pass
    return seen


def expect_same(got, want):
    for key, value in want.items():
        assert key in got, f"no {key}"
        if key in ("shared memory", "requires_grad"):
            assert got[key] == value, key
        elif not all(map(is_identical, *map(listed, (got[key], value)))):
            torch.testing.assert_close(
                {key: got[key]}, {key: value}, rtol=2e-3, atol=2e-3, equal_nan=True
            )


def listed(value):
    return [value] if isinstance(value, torch.Tensor) else value


def is_identical(a, b):
    return a.dtype == b.dtype and torch.equal(a, b)


def misplace_a_weight(module):
    """Gives `sort` something to do."""
    *nodes, output = module.graph.nodes
    for node in nodes:
        if node.op == "get_attr" and node.target == "gain":
            return output.prepend(node)


def without_values(module):
    """Making their fake tensors would take a third of the test's time."""
    for _, member in module._native.modules():
        for node in member.graph.nodes if hasattr(member, "graph") else ():
            node.meta.pop("val", None)
    return module


def run_passes(module, passes):
    """The names of those that changed something. None if a refusal is put off until the run."""
    changed = []
    for name in passes:
        try:
            reports = module.run_passes(SPELLINGS.get(name, name))
        except fxir.Error as error:
            if "cannot functionalize '" not in str(error):
                raise
        else:
            changed += [name] * any(report.changes for report in reports)
        if name == "functionalize" and "cannot resize its `out`" in module.code:
            return None
    return changed


def is_promised(call, done):
    """Lowering takes the weights as final, and a written input as apart from the others."""
    lowering = {"functionalize", "decompose", "fold_constants"}
    if call.weight_dtype != torch.float32 and lowering & set(done):
        return False
    return not (call.repeats_x and "functionalize" in done)


def lost_by(done, gm):
    """As in torch's own lowering, a view may become a copy, `detach` counts for nothing, and a
    scatter of complex numbers has no derivative."""
    is_lowered = {"decompose", "functionalize"} & set(done)
    has_complex_write = "functionalize" in done and re.search("fft|complex", gm.code)
    # ATen's own kernel for this gradient crashes on an empty batch.
    has_bare_norm = "decompose" in done and re.search("norm|block", gm.code)
    if has_complex_write or has_bare_norm or (is_lowered and "detach" in gm.code):
        return {"shared memory", "gradients", "requires_grad"}
    return {"shared memory"} if is_lowered else set()


def record_example(module, gm, call):
    """False if it fails because an unknown call is taken to leave its argument's sizes alone."""
    try:
        fxir.record_shapes(module, inputs=call.make()[1])
    except fxir.Error:
        if "unknown" in gm.code:
            return False
        raise
    return True


def check_program(seed, changed, front_end=None):
    """Counts in `changed` the passes that changed something."""
    rng = random.Random(seed)
    shares = [share for *_, share in FRONT_ENDS.values()]
    front_end = front_end or rng.choices(list(FRONT_ENDS), shares)[0]
    capture, promised, _ = FRONT_ENDS[front_end]
    calls = choose_calls(rng, promised)
    if front_end == "compile":  # Its weights are inputs, whose dtype is promised.
        calls = [dataclasses.replace(call, weight_dtype=torch.float32) for call in calls]
    root = root_of(torch.float32).float()
    gm = fx.GraphModule(root, sized_program(rng, calls))
    gm.state = torch.arange(4.0)
    try:
        gm = capture(gm, calls)
    except Exception:  # torch cannot capture every program.
        if front_end in ("make_fx", "export", "compile"):
            return
        raise
    gm, arrange = gm if isinstance(gm, tuple) else (gm, tuple)

    wanted = {}
    for call in calls:
        with contextlib.suppress(*REFUSALS):
            wanted[call] = behaviour(gm, call, arrange)
    if calls[0] not in wanted:
        return
    if "strides" not in promised and calls[0].layouts != ("rows", "rows"):
        try:  # Such an example is taken to be contiguous, so the program must run on that too.
            behaviour(gm, dataclasses.replace(calls[0], layouts=("rows", "rows")), arrange)
        except REFUSALS:
            return
    gm.state = torch.arange(4.0)
    module = fxir.from_fx(gm.float())
    needs_example = front_end in ("trace", "dynamic", "static", "strided")
    if needs_example and not record_example(module, gm, calls[0]):
        return
    passes = [name for name in PASSES if rng.random() < SHARES.get(name, 0.8)]
    rng.shuffle(passes)
    if "unknown" in gm.code and "decompose" in passes:  # It may reshape its argument in place.
        passes.remove("decompose")
    if front_end == "compile" and "lift" in passes:  # It has no weights to unlift.
        passes.remove("lift")
    if "sort" in passes:
        misplace_a_weight(module)
        changed["sort"] += module.run_passes("sort")[0].changes > 0
    if is_split := rng.random() < 0.4:
        fxir.split_supported(module, lambda _: rng.random() < 0.7)
    if seed % 4 == 1:  # As a graph whose inputs alone are described.
        for node in module.graph.nodes:
            if node.op.startswith("call"):
                node.meta.pop("val", None)
    try:
        done = run_passes(module, passes)
        if done is None:
            return
        changed.update([front_end, *done])
        result = (module if seed % 10 == 0 else without_values(module)).to_fx()
        for call, want in wanted.items():
            if not is_promised(call, done):
                continue
            # Other inputs must be refused once the graph is specialized, and may be after a fold.
            is_other = (call.rows, call.dtype) != (calls[0].rows, calls[0].dtype)
            if is_other and "specialize" in passes and front_end != "export":
                if "strip_checks" not in done:
                    with pytest.raises(RuntimeError, match="mismatch"):
                        behaviour(result, call, arrange)
                continue
            if is_other and "strip_checks" in done:
                continue  # It may have erased a check that another pass had added.
            lost = lost_by(done, gm)
            try:
                with torch.set_grad_enabled("gradients" not in lost):
                    got = behaviour(result, call, arrange)
            except (AssertionError, RuntimeError) as error:
                is_narrowed = "decompose" in done and front_end == "trace"
                checks = ("after fold", "Guard failed", *["Tensor "] * is_narrowed)
                if not is_other or not str(error).startswith(checks):
                    raise
                continue
            expect_same(got, {key: want[key] for key in want if key not in lost})
            changed["second call"] += call is calls[1]
            changed["gradients"] += call is calls[0] and "gradients" in want
    except BaseException as error:
        error.add_note(f"seed {seed}, {front_end}, split: {is_split}, {passes}\n{calls}")
        error.add_note(f"{gm.code}\n{module.code}")
        raise


def test_passes_hold_for_every_promised_input():
    changed, count = collections.Counter(), 160
    for seed in range(count):
        check_program(seed, changed)
    for name in PASSES:
        assert changed[name] > count / 30, f"{name} had little to do"
    assert min(changed["second call"], changed["gradients"]) > count / 2


@pytest.mark.parametrize("seed", [1429, 1983, 7115, 10792, 11707, 13033, 13766, 16955])
def test_programs_that_are_hard_to_get_right(seed):
    check_program(seed, collections.Counter())


@pytest.mark.parametrize("front_end", ["make_fx", "export", "compile"])
def test_passes_hold_for_torchs_front_ends(front_end):
    changed = collections.Counter()
    for seed in range(4):
        check_program(seed, changed, front_end)
    assert changed[front_end] >= 2


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    totals = collections.Counter()
    for number in range(*map(int, sys.argv[1:3])):
        try:
            check_program(number, totals)
        except (Exception, pytest.fail.Exception) as failure:
            totals["failures"] += 1
            print(f"FAILED {number}:", *traceback.format_exception_only(failure), flush=True)
        if number % 500 == 499:
            print("after", number + 1, dict(totals), flush=True)
    print(dict(totals))
    sys.exit(totals["failures"] > 0)
