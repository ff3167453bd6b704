"""The workloads of workloads.h on torch.fx. Each takes a size, checks its result, and returns the
CPU seconds of its measured part."""

import copy
import gc
import os
import pickle
import random
from collections.abc import Callable, Iterable
from pathlib import Path

import torch
from timing import check, timed
from torch import fx

aten = torch.ops.aten
RELU = aten.relu.default
UNARY = [
    (RELU, ()),
    (aten.mul.Tensor, (0.5,)),
    (aten.view.default, ([8, 16, -1],)),
    (aten.neg.default, ()),
]


def start() -> tuple[fx.Graph, list[fx.Node]]:
    graph = fx.Graph()
    return graph, [graph.placeholder("x"), graph.placeholder("y")]


def unary(index: int, value: fx.Node) -> fx.Node:
    target, constants = UNARY[index % len(UNARY)]
    return value.graph.call_function(target, (value, *constants))


def chain(calls: int, closed: bool = True) -> tuple[fx.Graph, list[fx.Node]]:
    graph, v = start()
    for i in range(calls):
        turn = i % 6
        if turn == 0:
            v.append(graph.call_function(aten.add.Tensor, (v[-1], v[max(i - 2, 0)])))
        elif turn == 4:
            v.append(graph.call_function(aten.mul.Tensor, (v[-1], v[-2])))
        else:
            v.append(unary(min(turn - 1, 3), v[-1]))
    if closed:
        graph.output(v[-1])
    return graph, v


def expect_calls(graph: fx.Graph, calls: int) -> None:
    found = sum(node.op == "call_function" for node in graph.nodes)
    check(found == calls, f"the graph has {calls} calls, not {found}")


def relu_after(node: fx.Node) -> fx.Node:
    with node.graph.inserting_after(node):
        return node.graph.call_function(RELU, (node,))


def interpose_relu(node: fx.Node) -> None:
    relu = relu_after(node)
    node.replace_all_uses_with(relu, delete_user_cb=lambda user: user is not relu)


def each(action: Callable[[fx.Node], object], nodes: Iterable[fx.Node]) -> float:
    def work() -> None:
        for node in nodes:
            action(node)

    return timed(work)[0]


def interpose_everywhere(nodes: list[fx.Node]) -> float:
    seconds = each(interpose_relu, nodes)
    check(all(list(node.users) == [node.next] for node in nodes), "only its relu uses a call")
    return seconds


def shuffled(nodes: list[fx.Node]) -> list[fx.Node]:
    return random.Random(1).sample(nodes, len(nodes))


def walk(graph: fx.Graph, probe: fx.Node) -> float:
    def count_users() -> int:
        users = 0
        for node in graph.nodes:
            for value in node.all_input_nodes:
                users += value is probe
        return users

    seconds, users = timed(count_users)
    check(users == len(probe.users), "the walk meets each user")
    return seconds


def build(n: int) -> float:
    seconds, (graph, _) = timed(lambda: chain(n))
    expect_calls(graph, n)
    return seconds


def iterate(n: int) -> float:
    graph, v = chain(n)
    return walk(graph, v[n // 2])


def iterate_aged(n: int) -> float:
    graph, v = chain(n // 2)
    interpose_everywhere(shuffled(v[2:]))
    return walk(graph, v[-1])


def insert(n: int) -> float:
    return interpose_everywhere(chain(n)[1][2:])


def insert_shuffled(n: int) -> float:
    return interpose_everywhere(shuffled(chain(n)[1][2:]))


def wide_cat(n: int) -> float:
    graph, (x, _) = start()
    parts = [graph.call_function(aten.neg.default, (x,)) for _ in range(n)]
    graph.output(graph.call_function(aten.cat.default, (parts,)))
    return interpose_everywhere(parts)


def fan_replace(n: int) -> float:
    graph, (x, y) = start()
    for _ in range(n):
        graph.call_function(RELU, (x,))
    seconds, _ = timed(lambda: x.replace_all_uses_with(y))
    check(not x.users and len(y.users) == n, "all users have moved")
    return seconds


def set_argument(n: int) -> float:
    _, v = chain(n)
    earlier = iter(v)
    seconds = each(lambda node: node.update_arg(0, next(earlier)), v[2:])
    check([node.args[0] for node in v[2:]] == v[:-2], "each argument 0 is two steps back")
    return seconds


def erase(n: int) -> float:
    graph, v = chain(n, closed=False)
    seconds = each(graph.erase_node, reversed(v[2:]))
    expect_calls(graph, 0)
    return seconds


def dce(n: int) -> float:
    graph, (value, _) = start()
    for i in range(n // 8 * 8):
        value = unary(i, value)
        if i % 8 == 3:
            live = value
        elif i % 8 == 7:
            value = live
    graph.output(value)
    seconds, _ = timed(graph.eliminate_dead_code)
    expect_calls(graph, n // 8 * 4)
    return seconds


def cse(n: int) -> float:
    graph, (value, _) = start()
    for i in range(n // 3):
        value = graph.call_function(aten.add.Tensor, (unary(i, value), unary(i, value)))
    graph.output(value)
    seen: dict[object, fx.Node] = {}

    def merge(node: fx.Node) -> None:  # Many times as fast as torch's CSEPass.
        first = seen.setdefault((node.target, node.args), node)
        if first is not node:
            node.replace_all_uses_with(first)
            graph.erase_node(node)

    seconds = each(merge, graph.nodes)
    expect_calls(graph, n // 3 * 2)
    return seconds


def clone(n: int) -> float:
    graph, _ = chain(n)
    seconds, other = timed(lambda: copy.deepcopy(graph))
    expect_calls(other, n)
    return seconds


def lint(n: int) -> float:
    return timed(chain(n)[0].lint)[0]


def at_one_spot(n: int, action: Callable[[fx.Node], object]) -> float:
    graph, v = chain(n)
    seconds = each(action, [v[n // 2]] * n)
    expect_calls(graph, 2 * n)
    return seconds


def one_spot(n: int) -> float:
    return at_one_spot(n, relu_after)


def one_spot_queried(n: int) -> float:
    return at_one_spot(n, lambda node: check(node < relu_after(node), "the anchor comes first"))


def pickle_both_ways(n: int) -> tuple[float, float]:
    """Pickles a GraphModule, since a bare graph of this size overflows the stack."""
    module = fx.GraphModule(torch.nn.Module(), chain(n)[0])
    writing, data = timed(lambda: pickle.dumps(module))
    reading, loaded = timed(lambda: pickle.loads(data))
    expect_calls(loaded.graph, n)
    return writing, reading


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def build_cold(n: int) -> tuple[float, float]:
    """Seconds, and resident bytes a node. It has a cold heap only if it runs first."""
    before = resident_bytes()
    seconds, (graph, _) = timed(lambda: chain(n))
    grown = resident_bytes() - before
    expect_calls(graph, n)
    return seconds, grown / n


def run(sizes: dict[str, int]) -> tuple[dict[str, float], float]:
    """Nanoseconds a node for each workload at its size, and bytes a node."""
    seconds = {}
    seconds["build_cold"], bytes_per_node = build_cold(sizes["build_cold"])
    seconds["to_bytes"], seconds["from_bytes"] = pickle_both_ways(sizes["to_bytes"])
    for name, size in sizes.items():
        if name not in seconds:
            gc.collect()
            seconds[name] = globals()[name](size)
    return {name: seconds[name] * 1e9 / size for name, size in sizes.items()}, bytes_per_node
