"""Seeded random programs whose calls are idle for some inputs and not for others.

A program comes with two calls, which differ wherever its front end's contract allows. It is built
while it runs on both, so that most steps suit both.
"""

import dataclasses
import functools
import operator
import random

import torch
from torch import fx, nn

aten, higher_order = torch.ops.aten, torch.ops.higher_order
DTYPES = (torch.float32, torch.float64)


def unknown(x):
    return x.unsqueeze_(0) if x.dim() == 2 and x.size(0) == 3 else x


def reshaped(x):
    """Reshapes in place what its caller still holds."""
    return x.unsqueeze_(0) * 2


def swapped(x):
    return (x.t().contiguous().view(-1).view(x.size(1), -1).t() * 1).sin()


def cut(x):
    return aten.slice.Tensor(x.sin(), 0, 0, 3).float().clone().cos() * x.size(0)


def branch(x):
    return (aten.slice.Tensor(x.cos(), -1, 0, 4).contiguous().clone() * x.size(0),)


@functools.cache
def root_of(dtype):
    torch.manual_seed(0)
    root = nn.Module()
    root.linear, root.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
    root.norm.running_mean.copy_(torch.arange(4.0))
    root.block = fx.symbolic_trace(nn.Sequential(nn.Linear(4, 4), root.norm))
    root.gain = nn.Parameter(torch.randn(4))
    root.register_buffer("state", torch.arange(4.0))
    graphs = {
        "cut": cut,
        "swapped": swapped,
        "reshaped": reshaped,
        "branch": branch,
        "other_branch": lambda x: (x[..., :4].sin().contiguous(),),
        "goes_on": lambda i, a, b: i < 2,
        "body": lambda i, a, b: (i + 1, a.contiguous() + 1, (b[:3].sum() * 1 - b).contiguous()),
    }
    for name, function in graphs.items():
        root.add_module(name, fx.symbolic_trace(function))
    return root.eval().to(dtype)


# Each step takes a context, for the module's members, and two earlier values.
MAYBE_IDLE = [
    lambda m, a, b: a[:3],
    lambda m, a, b: a[: b.size(0)],
    lambda m, a, b: a[..., :4],
    lambda m, a, b: aten.slice.Tensor(a, 0, 0, 5),
    lambda m, a, b: a.narrow(0, 0, b.shape[0]),
    lambda m, a, b: a.view(a.shape),
    lambda m, a, b: aten.view.default(a, [-1, 4]),
    lambda m, a, b: a.reshape(b.size(0), -1),
    lambda m, a, b: a.flatten(1),
    lambda m, a, b: aten.expand.default(a, [b.size(0), 4]),
    lambda m, a, b: a.expand_as(b),
    lambda m, a, b: aten.squeeze.dim(a, 0),
    lambda m, a, b: a.float(),
    lambda m, a, b: aten.to.dtype(a, torch.float32),
    lambda m, a, b: a.to(b.dtype),
    lambda m, a, b: a.type_as(b),
    lambda m, a, b: a.contiguous(),
    lambda m, a, b: a.contiguous().view(-1, 2).view(a.shape),
    lambda m, a, b: a.clone(),
    lambda m, a, b: aten.clone.default(a).view(-1),
    lambda m, a, b: a.clone(memory_format=torch.contiguous_format),
    lambda m, a, b: a * 1,
    lambda m, a, b: aten.div.Tensor(a, 1),
    lambda m, a, b: a + 0,
    lambda m, a, b: a.t().t(),
]
OTHERS = [
    lambda m, a, b: a.sin(),
    lambda m, a, b: a.tanh(),
    lambda m, a, b: a * b,
    lambda m, a, b: a + b,
    lambda m, a, b: a.t(),
    lambda m, a, b: a[1:],
    lambda m, a, b: a[:, ::2],
    lambda m, a, b: a.detach(),
    lambda m, a, b: a.sum(0, keepdim=True),
    lambda m, a, b: a.expand(4, *[-1] * 2).transpose(0, 1),
    lambda m, a, b: torch.cat([a, b]),
    lambda m, a, b: torch.zeros_like(a),
    lambda m, a, b: torch.rand_like(a),
    lambda m, a, b: (a > 0) * 1,
    lambda m, a, b: a[a.sum(-1) > 0],
    lambda m, a, b: a.clone().as_strided((2, 2), (1, 1), 0),
    lambda m, a, b: a * (b.size(0) - 4) ** (a.dim() % 3) / (b.numel() // 2 + 1),
    lambda m, a, b: a * m.get("gain"),
    lambda m, a, b: m.get("gain").float() * a,
    lambda m, a, b: m.get("state").clone() * a,
    lambda m, a, b: m.call("norm", m.call("linear", a)),
]
COMPLEX = [
    lambda m, a, b: torch.fft.ifft(a),
    lambda m, a, b: torch.complex(a, b).conj(),
    lambda m, a, b: torch.view_as_real(torch.fft.ifft(a).clone()).sum(-1),
    lambda m, a, b: torch.view_as_real(a * 1).sum(-1),
    lambda m, a, b: a.imag,
]
WRITES = [
    lambda m, a, b: a.add_(1),
    lambda m, a, b: a.copy_(b),
    lambda m, a, b: a.t_(),
    lambda m, a, b: a.unsqueeze_(0),
    lambda m, a, b: a.squeeze_(0),
    lambda m, a, b: torch.neg(a.detach(), out=b.detach()),
    lambda m, a, b: torch.cat([a.detach(), a.detach()], out=torch.zeros_like(b)),
    lambda m, a, b: m.get("state").mul_(0.5),
    lambda m, a, b: m.call("reshaped", a),
    lambda m, a, b: m.apply(unknown, a),
]
NESTED = [
    lambda m, a, b: m.call("cut", a),
    lambda m, a, b: m.call("cut", a) + m.call("cut", b).sum(),
    lambda m, a, b: m.call("swapped", a),
    lambda m, a, b: m.call("block", a),
    lambda m, a, b: m.call("block", a.expand(4, -1, 4).transpose(0, 1)),
]
# Without gradients, for which torch would trace the graphs in every call.
CONTROL_FLOW = [
    lambda m, a, b: m.apply(
        higher_order.cond, b.sum() > 0, m.get("branch"), m.get("other_branch"), (a.detach(),)
    )[0],
    lambda m, a, b: m.apply(
        higher_order.while_loop,
        m.get("goes_on"),
        m.get("body"),
        (a.new_zeros((), dtype=torch.int64), *[a.detach().contiguous() * 2 for _ in "ab"]),
        (),
    )[2],
]


@dataclasses.dataclass(frozen=True)
class Call:
    """The inputs x and y have `rows` by 4 elements. The third is x again, or like it."""

    rows: tuple[int, int]
    layouts: tuple[str, str]
    dtype: torch.dtype = torch.float32
    weight_dtype: torch.dtype = torch.float32
    offset: int = 0
    repeats_x: bool = False

    def make(self):
        """The leaves of autograd, and the inputs that are made of them."""
        generator = torch.Generator().manual_seed(self.offset)
        leaves, inputs = [], []
        for i in (0, 1, 0):
            rows = self.rows[i]
            strides = {"rows": (4, 1), "columns": (1, rows), "gaps": (9, 2)}[self.layouts[i]]
            leaves.append(torch.randn(64, dtype=self.dtype, generator=generator).requires_grad_())
            inputs.append(leaves[-1].clone().as_strided((rows, 4), strides, self.offset))
        return leaves, (*inputs[:2], inputs[0 if self.repeats_x else 2])


def choose_calls(rng, promised):
    """`promised` holds some of "sizes", "strides" and "dtype"."""

    def choose():
        rows = rng.choice([1, 3, 4, 4, 6])
        layouts = tuple(rng.choices(["rows", "columns", "gaps"], [3, 1, 1], k=2))
        return (rows, rng.choice([rows, rows, 1, 3])), layouts

    first, (rows, layouts), dtype = Call(*choose()), choose(), rng.choice(DTYPES)
    return first, Call(
        first.rows if "sizes" in promised else rows,
        first.layouts if "strides" in promised else layouts,
        first.dtype if "dtype" in promised else dtype,
        dtype if "dtype" not in promised or rng.random() < 0.3 else first.dtype,
        offset=1,
        repeats_x=rng.random() < 0.3,
    )


class Eager:
    def __init__(self, call):
        self.root = root_of(call.weight_dtype)
        self.state = self.root.state.clone()

    def get(self, name):
        return self.state if name == "state" else getattr(self.root, name)

    def call(self, name, *args):
        return self.get(name)(*args)

    def apply(self, function, *args):
        return function(*args)


class Tracing:
    def __init__(self):
        self.graph = fx.Graph()
        self.tracer = fx.proxy.GraphAppendingTracer(self.graph)

    def add(self, op, target, *args):
        return self.tracer.create_proxy(op, target, args, {})

    get = functools.partialmethod(add, "get_attr")
    call = functools.partialmethod(add, "call_module")
    apply = functools.partialmethod(add, "call_function")


def sized_program(rng: random.Random, calls, length=14):
    """A graph of three inputs that runs on the members of `root_of`."""
    tracing, contexts = Tracing(), [Eager(call) for call in calls]
    proxies = [tracing.add("placeholder", name) for name in "xyz"]
    values = [list(call.make()[1]) for call in calls]
    families = [MAYBE_IDLE, OTHERS, COMPLEX, WRITES, NESTED, CONTROL_FLOW]
    weights = [6, 6, rng.choice([0, 1]), rng.choice([0, 0.5, 2]), 1.5, rng.choice([0, 0, 1])]
    steps = []

    def pick():
        return rng.randrange(max(0, len(proxies) - 5), len(proxies))

    for _ in range(length):
        if steps and rng.random() < 0.15:
            step, i, j = rng.choice(steps[-4:])
        else:
            step, i, j = rng.choice(rng.choices(families, weights)[0]), pick(), pick()
        try:
            results = [step(m, own[i], own[j]) for m, own in zip(contexts, values, strict=True)]
        except (RuntimeError, IndexError, ValueError, TypeError, AssertionError):
            continue
        for own, result in zip(values, results, strict=True):
            own.append(result)
        proxies.append(step(tracing, proxies[i], proxies[j]))
        steps.append((step, i, j))
    # Two values leave as they are. Some others leave as copies, which a pass need not keep apart.
    results = [proxies[-1], proxies[pick()], *(p * 2 for p in proxies[3:] if rng.random() < 0.4)]
    tracing.graph.output(tuple(map(operator.attrgetter("node"), results)))
    return tracing.graph
