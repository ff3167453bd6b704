"""The samples of torch's operator database as exported graphs, each with what eager torch gives."""

import contextlib
import functools
import math
import random
from operator import getitem

import operator_samples
import torch
from lowering_check import Case, Trial, copies, is_core
from operator_samples import as_given, is_size, permuted, tensors_in
from torch._dispatch.python import enable_python_dispatcher
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import fxir

aten = torch.ops.aten

PLAN = [
    (torch.float32, as_given, 2),
    (torch.float32, permuted, 1),
    (torch.float16, as_given, 1),
    (torch.int32, as_given, 1),
    (torch.bool, as_given, 1),
    (torch.complex64, as_given, 1),
]
CALLED = [
    (torch.float32, as_given, 10),
    (torch.float32, permuted, 1),
    (torch.float64, as_given, 1),
    (torch.bfloat16, as_given, 1),
    (torch.int64, as_given, 1),
    (torch.uint8, as_given, 1),
    (torch.bool, as_given, 1),
]
EXTREMES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 1e-6, 100.0, -100.0, 1e4, -1e4]
# Whether these give infinity or NaN at such values depends on the order of their kernels' steps.
OVERFLOW_BY_ORDER = (
    "var_mean",
    "std_mean",
    "index_reduce.prod",
    "fft.ihfft",
    "gradient",
    "trapezoid",
    "linalg.multi_dot",
    "nn.functional.scaled_dot_product",
    "torch.ops.aten._scaled_dot_product",
)
HALVES = (torch.float16, torch.bfloat16)


class Sample(torch.nn.Module):
    """Calls `function` as a sample does, with other tensors."""

    def __init__(self, function, args, kwargs):
        super().__init__()
        leaves, structure = pytree.tree_flatten((args, kwargs), is_size)

        def call(tensors):
            given = iter(tensors)
            filled = [next(given) if isinstance(x, torch.Tensor) else x for x in leaves]
            args, kwargs = pytree.tree_unflatten(filled, structure)
            result = function(*args, **kwargs)
            self.num_fields = getattr(result, "n_fields", 0)
            return pytree.tree_leaves(result)

        self.call, self.inputs = call, tensors_in(leaves)

    def forward(self, *tensors):
        return self.call(tensors)


# ---- What torch lowers.


@functools.cache
def decompositions():
    return torch.export.default_decompositions().materialize()


def out_of_place(operator):
    packet, _, overload = operator.__name__.partition(".")
    if packet.endswith("_") and not packet.endswith("__"):
        return getattr(getattr(aten, packet[:-1], None), overload, operator)
    return operator


class Decomposer(TorchDispatchMode):
    """Runs torch's decompositions on real tensors, and notes the operators in which they end."""

    def __init__(self):
        super().__init__()
        self.operators, self.draws = set(), False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs, functional = kwargs or {}, out_of_place(operator)
        self.draws |= torch.Tag.nondeterministic_seeded in operator.tags
        rule = decompositions().get(functional, None if is_core(operator) else functional.decompose)
        with self:
            result = rule(*args, **kwargs) if rule else NotImplemented
        if result is not NotImplemented:
            return result if functional is operator else args[0].copy_(result)
        self.operators.add(functional)
        return operator(*args, **kwargs)


def estimate_lowering(program, inputs):
    """What `run_decompositions()` would leave, found in a hundredth of its time."""
    try:
        with Decomposer() as mode, enable_python_dispatcher():
            program.graph_module(*program.constants.values(), *copies(inputs))
    except Exception:
        return {"an error"}, True
    made_by_tracing = {aten.lift_fresh.default, aten.lift_fresh_copy.default, aten.detach.default}
    return {str(x) for x in mode.operators - made_by_tracing if not is_core(x)}, mode.draws


# ---- Cases.


def with_extremes(x, choose):
    """Some of its elements are replaced by NaN, infinities, zeros and large numbers."""
    if not x.is_floating_point() or x.numel() == 0:
        return x
    changed = x.clone()
    for _ in range(choose.choice([1, 1 + x.numel() // 4, x.numel()]) % 50):
        changed[tuple(map(choose.randrange, x.shape))] = choose.choice(EXTREMES)
    return changed


def extreme_inputs(name, inputs):
    # LAPACK's eigenvalue solver crashes on NaN.
    if "linalg.eig" in name or name.startswith(OVERFLOW_BY_ORDER):
        return []
    if not any(x.is_floating_point() and x.numel() for x in inputs):
        return []
    choose = random.Random(name + str([x.shape for x in inputs]))
    return [("extreme", [with_extremes(x, choose) for x in inputs]) for _ in range(2)]


def resized_inputs(name, inputs, program):
    """At other sizes that pass the program's guards."""
    placeholders = program.graph.find_nodes(op="placeholder")[-len(inputs) :]
    values = [node.meta["val"] for node in placeholders]
    return [
        ("resized", copies(map(operator_samples.resized, inputs, values, [dims] * len(inputs))))
        for dims in operator_samples.bindings(values, 2, random.Random(name))[1:]
    ]


def trial(kind, model, inputs):
    results, finer = model(*copies(inputs)), None
    if any(x.dtype in HALVES for x in inputs):
        with contextlib.suppress(Exception):
            wide = model(*(x.float() if x.dtype in HALVES else x.clone() for x in inputs))
            finer = [x.to(y.dtype) for x, y in zip(wide, results, strict=True)]
    return Trial(kind, inputs, results, finer)


def run_eagerly(name, model, others):
    """The trials, and whether their values can be had again."""
    state, trials = torch.get_rng_state(), [trial("sample", model, model.inputs)]
    for kind, tensors in others:
        with contextlib.suppress(Exception):  # The kernel refuses the data.
            trials.append(trial(kind, model, tensors))
    # The kernel of flash attention reads a last dimension as if it had a stride of 1.
    is_misread = "flash_attention" in name and not all(x.is_contiguous() for x in model.inputs)
    return trials, torch.equal(state, torch.get_rng_state()) and not ("empty" in name or is_misread)


def export(model, is_dynamic=False):
    sizes = tuple(dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO) for x in model.inputs)
    inputs = tuple(copies(model.inputs))
    return torch.export.export(model, inputs, dynamic_shapes=(sizes,) if is_dynamic else None)


def exported_cases(op, plan=PLAN, is_dynamic=False):
    """A case for each chosen sample that torch can run and export."""
    name = op.full_name
    for args, kwargs in operator_samples.samples(op, plan):
        model = Sample(op.op, args, kwargs)
        try:
            program = export(model, is_dynamic)
            others = (
                resized_inputs(name, model.inputs, program)
                if is_dynamic
                else extreme_inputs(name, model.inputs)
            )
            trials, is_reproducible = run_eagerly(name, model, others)
        except Exception:
            continue
        left, draws = estimate_lowering(program, model.inputs)
        yield Case(name, fxir.from_fx(program), trials, left, is_reproducible and not draws)


def dynamic_cases(op):
    return exported_cases(op, [(torch.float32, as_given, 1)], is_dynamic=True)


def called_case(name, function, args, kwargs):
    """A graph of that call alone, in that spelling, for inputs of the given sizes and dtypes."""
    model, module = Sample(function, args, kwargs), fxir.GraphModule()

    def placeholder(value):
        if not isinstance(value, torch.Tensor):
            return value
        node = module.graph.placeholder("x")
        node.meta["val"] = value
        return node

    # A gradient's inputs must agree with each other, as what the forward call saved does.
    others = [] if "backward" in function.__name__ else extreme_inputs(name, model.inputs)
    trials, is_reproducible = run_eagerly(f"{name}: {function.__name__}", model, others)
    operands = pytree.tree_map(placeholder, (tuple(args), dict(kwargs)), is_leaf=is_size)
    if getattr(torch.Tensor, function.__name__, None) is function:
        result = module.graph.call_method(function.__name__, *operands)
    else:
        result = module.graph.call_function(function, *operands)
    # A call whose named tuple is returned would stay whole.
    fields = [module.graph.call_function(getitem, (result, i)) for i in range(model.num_fields)]
    module.graph.output(fields or result)
    fxir.specialize(module)
    return Case(f"{name}: {function.__name__}", module, trials, None, is_reproducible)


def watched_calls(base, wanted, run):
    """The calls that a mode of torch sees in `run`, each with copies of its arguments."""
    calls = []

    def see(self, function, types, args=(), kwargs=None):
        if wanted(function) and tensors_in([args, kwargs]):
            copy = pytree.tree_map_only(
                torch.Tensor, lambda x: x.detach().clone(), (args, kwargs or {}), is_size
            )
            calls.append((function, *copy))
        return function(*args, **(kwargs or {}))

    hook = "__torch_function__" if base is TorchFunctionMode else "__torch_dispatch__"
    with contextlib.suppress(Exception), type("Watcher", (base,), {hook: see})():
        run()
    return calls


def cases_of_calls(op, calls):
    for call in calls:
        with contextlib.suppress(Exception):  # It fails by itself, or takes what no graph holds.
            yield called_case(op.full_name, *call)


def direct_cases(op, plan=CALLED):
    """The samples that are one call of a function or method, as `symbolic_trace` records it."""
    for args, kwargs in operator_samples.samples(op, plan):
        run = functools.partial(op.op, *args, **kwargs)
        calls = watched_calls(TorchFunctionMode, lambda f: f.__name__ != "__get__", run)
        yield from cases_of_calls(op, calls if len(calls) == 1 else [])


def backward_cases(op):
    """The calls of ATen's operators for gradients that the samples' backward passes make."""

    def differentiate(args, kwargs):
        args[0].requires_grad_()
        results = [x for x in tensors_in(op.op(*args, **kwargs)) if x.requires_grad]
        torch.autograd.backward(results, [torch.randn_like(x) for x in results])

    plan = [(torch.float32, as_given, 4), (torch.float16, as_given, 1)]
    for sample in operator_samples.samples(op, plan if op.supports_autograd else []):
        run = functools.partial(differentiate, *sample)
        calls = watched_calls(TorchDispatchMode, lambda f: "backward" in f.__name__, run)
        yield from cases_of_calls(op, calls)
