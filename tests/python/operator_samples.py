"""Graphs made of the samples in torch's operator database, each with what eager torch gives."""

import collections
import contextlib
import importlib
import itertools
import random

import torch
from shape_check import Case, Run, Tensor
from torch import fx
from torch.fx.experimental import _config as symbolic_config
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._sympy.printers import PythonPrinter

import fxir
from fxir import _native

# ---- Samples.


def database(module):
    """Importing one locks torch's global flags, which other tests may want to set."""
    with torch.backends.__allow_nonbracketed_mutation():
        return importlib.import_module(f"torch.testing._internal.{module}")


def as_given(x):
    return x


def permuted(x):
    """Channels last where there is such a thing, and else with the dimensions reversed."""
    order = [0, *range(2, x.dim()), 1] if x.dim() in (4, 5) else [*range(x.dim())][::-1]
    return torch.empty_permuted(x.shape, order, dtype=x.dtype).copy_(x)


def gapped(x):
    return torch.stack([x, x], -1)[..., 0]


def shuffled(x):
    """With its dimensions in any order, so that the operands of a call differ in theirs."""
    order = torch.randperm(x.dim()).tolist()
    return torch.empty_permuted(x.shape, order, dtype=x.dtype).copy_(x)


def tensors_in(tree):
    return [x for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor)]


def samples(op, plan):
    """Yields (args, kwargs): for each row of `plan`, so many samples of a dtype in a layout."""
    choose, found = random.Random(op.full_name), {}
    torch.manual_seed(0)
    for dtype, layout, count in plan:
        if dtype not in op.supported_dtypes("cpu"):
            continue
        if dtype not in found:
            # `op.sample_inputs` gives the same, but walks the stack each time, which is slow.
            made = op.sample_inputs_func(op, "cpu", dtype, False)
            found[dtype] = [
                ((sample.input, *sample.args), sample.kwargs)
                for sample in itertools.islice(made, 100)
                if all(x.layout == torch.strided for x in tensors_in([sample.input, sample.args]))
            ]
        usable = found[dtype]
        if layout is not as_given:
            usable = [s for s in usable if any(x.numel() > 1 for x in tensors_in(s))]
        draw = choose.choices if layout is shuffled and usable else choose.sample
        for sample in draw(usable, k=min(count, len(usable) * (3 if layout is shuffled else 1))):
            yield pytree.tree_map_only(
                torch.Tensor, lambda x, layout=layout: layout(x.detach()), sample, is_size
            )


def is_size(value):
    return isinstance(value, torch.Size)


def seen(value, inputs):
    """What is compared of a result. `inputs` has the call's operands by their nodes' names."""
    if isinstance(value, (tuple, list)):
        return tuple(seen(item, inputs) for item in value)
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, (int, float)) else None
    if value.layout != torch.strided:
        raise NotImplementedError("a sparse tensor")
    shares = [
        name
        for name, operand in inputs.items()
        if any(torch._C._is_alias_of(value, x) for x in tensors_in(operand))
    ]
    return Tensor(
        tuple(value.shape), str(value.dtype).removeprefix("torch."), value.stride(), shares
    )


# ---- Symbolic captures.

CAPTURED = [
    (torch.float32, as_given, 2),
    (torch.float32, permuted, 1),
    (torch.int32, gapped, 1),
    (torch.complex64, as_given, 1),
]


def evaluate(source, dims):
    return eval(source, dict(SYMPY_INTERP), dims)


def bindings(values, count, choose):
    """Values of the inputs' symbols that pass the guards: the hints, and `count` others."""
    sizes = [n.node for x in values for n in x.shape if isinstance(n, torch.SymInt)]
    if not sizes:
        return [{}]
    shape_env, show = sizes[0].shape_env, PythonPrinter().doprint
    hints = {str(symbol): int(hint) for symbol, hint in shape_env.backed_var_to_val.items()}
    free = sorted({symbol for n in sizes for symbol in n.expr.free_symbols}, key=str)
    guards = [show(shape_env.replace(guard.expr)) for guard in shape_env.guards]
    for symbol in free:
        bounds = shape_env.var_to_range[symbol]
        guards.append(f"{bounds.lower} <= {symbol} <= {min(bounds.upper, 2**20)}")
    guards += [f"{x.numel()} <= 50_000" for x in values if x.numel().__class__ is torch.SymInt]
    guard = compile(" and ".join(f"({each})" for each in ["True", *guards]), "guards", "eval")
    found = [hints]
    for _ in range(count):
        dims = hints
        for name in map(str, choose.sample(free, len(free)) * 3):
            moved = {**dims, name: choose.randint(2, choose.choice([4, 6 * hints[name] + 9]))}
            with contextlib.suppress(ZeroDivisionError):
                dims = moved if evaluate(guard, moved) else dims
        found += [] if dims in found else [dims]
    return found


def resized(x, value, dims):
    """A tensor of `x`'s elements, with the sizes and strides that `value` has at `dims`."""
    show = PythonPrinter().doprint
    *numbers, offset = (
        evaluate(show(n.node.expr), dims) if isinstance(n, torch.SymInt) else n
        for n in (*value.shape, *value.stride(), value.storage_offset())
    )
    sizes, strides = numbers[: x.dim()], numbers[x.dim() :]
    if (tuple(sizes), tuple(strides)) == (x.shape, x.stride()):
        return x
    extent = (
        offset + 1 + sum(max(n - 1, 0) * stride for n, stride in zip(sizes, strides, strict=True))
    )
    elements = x.flatten() if x.numel() else x.new_zeros(1)
    if not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool):
        elements = elements.clamp(0, 1)  # It may hold indices.
    memory = elements.repeat(extent // len(elements) + 1)
    return memory.as_strided(sizes, strides, offset)


class Observer(fx.Interpreter):
    def __init__(self, module):
        super().__init__(module)
        self.extra_traceback, self.results = False, {}

    def run_node(self, node):
        result = super().run_node(node)
        if node.op == "call_function":
            self.results[node.name] = seen(
                result, {n.name: self.env[n] for n in node.all_input_nodes}
            )
        return result


def capture(op, args, kwargs):
    leaves, structure = pytree.tree_flatten((args, kwargs), is_size)
    inputs = tensors_in(leaves)

    def function(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(x, torch.Tensor) else x for x in leaves]
        args, kwargs = pytree.tree_unflatten(filled, structure)
        return op.op(*args, **kwargs)

    with symbolic_config.patch(use_duck_shape=False):
        gm = make_fx(function, tracing_mode="symbolic")(*inputs)
    values = [node.meta["val"] for node in gm.graph.find_nodes(op="placeholder")]
    runs = []
    for dims in bindings(values, 3, random.Random(op.full_name)):
        observer = Observer(gm)
        with contextlib.suppress(Exception):  # A kernel refuses the data: compare what came before.
            observer.run(*map(resized, inputs, values, itertools.repeat(dims)))
        runs.append(Run(dims, observer.results))
    for node in gm.graph.nodes:
        if node.op == "call_function":
            node.meta.clear()
    return Case(op.full_name, fxir.from_fx(gm).to_bytes(), runs)


def captured_cases(op):
    """The samples as `make_fx` captures them with symbolic sizes, without the calls' values."""
    for args, kwargs in samples(op, CAPTURED):
        with contextlib.suppress(Exception):  # torch cannot run the sample, or cannot trace it.
            yield capture(op, args, kwargs)


# ---- Single calls.

CALLED = [
    (torch.float32, as_given, 6),
    (torch.float32, permuted, 3),
    (torch.float32, gapped, 2),
    (torch.float32, shuffled, 10),
    (torch.int32, as_given, 2),
    (torch.bool, as_given, 1),
    (torch.complex64, permuted, 2),
]
AUTOCAST = [(torch.float32, as_given, 2), (torch.bfloat16, as_given, 2)]


def call(name, function, args, kwargs, cases):
    """Makes the call, and adds to `cases` a graph of it alone."""
    module, inputs = fxir.GraphModule(), {}
    graph = module.graph

    def placeholder(value):
        if not isinstance(value, torch.Tensor):
            return value
        node = graph.placeholder("x")
        node.meta["val"] = inputs[node.name] = value
        return node

    operands = fxir.map_aggregate((tuple(args), dict(kwargs)), placeholder)
    if torch.is_autocast_enabled("cpu"):
        graph.call_function(torch.amp._enter_autocast, ("cpu", torch.bfloat16, True, None))
    if getattr(torch.Tensor, function.__name__, None) is function:
        node = graph.call_method(function.__name__, *operands)
    else:
        node = graph.call_function(function, *operands)
    graph.output(node)
    # `module.to_bytes()` would first give the call a value, and ask torch for what no rule gives.
    saved, _ = _native.to_bytes(module._native)
    result = function(*args, **kwargs)
    if tensors_in(result):
        cases.append(Case(name, saved, [Run({}, {node.name: seen(result, inputs)})]))
    return result


def watcher(base, name, cases, most):
    """A mode of torch in which each function's first calls are added to `cases`."""
    counts = collections.Counter()

    def see(self, function, types, args=(), kwargs=None):
        counts[function] += 1
        if counts[function] > most or function.__name__ == "__get__":
            return function(*args, **(kwargs or {}))
        return call(name, function, args, kwargs or {}, cases)

    hook = "__torch_function__" if base is TorchFunctionMode else "__torch_dispatch__"
    return type("Watcher", (base,), {hook: see})()


def direct_cases(op, plan=CALLED):
    """The samples as calls of torch's functions and methods, which `symbolic_trace` records."""
    cases = []
    mode = watcher(TorchFunctionMode, op.full_name, cases, most=40)
    for args, kwargs in list(samples(op, plan)):
        autocast = torch.autocast("cpu", enabled=plan is AUTOCAST)
        with contextlib.suppress(Exception), autocast, mode:
            op.op(*args, **kwargs)
    return cases


def autocast_cases(op):
    return direct_cases(op, AUTOCAST)


def backward_cases(op):
    """The calls of ATen that the samples' backward passes make."""
    cases = []
    mode = watcher(TorchDispatchMode, op.full_name, cases, most=3)
    plan = [
        (torch.float32, permuted, 1),
        (torch.float32, shuffled, 1),
        (torch.float32, as_given, 1),
    ]
    for args, kwargs in samples(op, plan if op.supports_autograd else []):
        with contextlib.suppress(Exception):
            for x in tensors_in(args):
                x.requires_grad_(x.is_floating_point() and (x is args[0] or x.dim() > 1))
            results = [x for x in tensors_in(op.op(*args, **kwargs)) if x.requires_grad]
            gradients = [torch.ones_like(x) for x in results]
            with mode:
                torch.autograd.backward(results, gradients)
    return cases
