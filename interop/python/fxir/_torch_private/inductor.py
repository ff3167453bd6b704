"""Inductor decomposes a graph before its late passes run, and then fails on any call that it would
have decomposed. So the calls that such a pass adds are decomposed here, by Inductor's own table."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def decomposing_for_inductor(gm: Any) -> Iterator[None]:
    """Decomposes the calls that the block adds to `gm`, if Inductor is compiling."""
    from torch._subclasses import FakeTensorMode

    virtualized = sys.modules.get("torch._inductor.virtualized")
    mode = virtualized and virtualized.V.fake_mode
    if not isinstance(mode, FakeTensorMode):
        yield
        return
    old = {node: node.target for node in gm.graph.nodes}
    yield
    added = [node for node in gm.graph.nodes if old.get(node) is not node.target]
    with mode:
        changes = [_decompose(node) for node in added if _lacks_lowering(node)]
    if any(changes):
        gm.recompile()


def _lacks_lowering(node: Any) -> bool:
    import torch
    from torch._inductor.decomposition import select_decomp_table
    from torch._inductor.lowering import lowerings

    target = node.target
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return False
    return (
        target not in lowerings
        and (target in select_decomp_table() or target._can_decompose())
        and all("val" in each.meta for each in node.all_input_nodes)
    )


def _decompose(node: Any) -> bool:
    from torch import fx
    from torch._inductor.pattern_matcher import fwd_only

    inputs = node.all_input_nodes

    def call(*values: Any) -> Any:
        value_of = dict(zip(inputs, values, strict=True))
        args, kwargs = fx.map_arg((node.args, node.kwargs), value_of.__getitem__)
        return node.target(*args, **kwargs)

    parts = fwd_only(call, [each.meta["val"] for each in inputs]).graph
    if parts.find_nodes(op="get_attr"):
        return False
    graph = node.graph
    with graph.inserting_before(node):
        copies = dict(zip(parts.find_nodes(op="placeholder"), inputs, strict=True))
        result = graph.graph_copy(parts, copies)
    for user in list(node.users):
        if user.target is operator.getitem and isinstance(result, (list, tuple)):
            user.replace_all_uses_with(result[user.args[1]])
            graph.erase_node(user)
        else:
            user.args, user.kwargs = fx.map_arg(
                (user.args, user.kwargs), lambda each: result if each is node else each
            )
    graph.erase_node(node)
    return True
