"""Symbolic sizes on their way through the bridge: which are the same, and what they are called."""

import pytest
import torch
from torch import nn
from torch.export import Dim, export

import fxir


class Sine(nn.Module):
    def forward(self, x):
        return x.sin()


class Pair(nn.Module):
    def forward(self, x, y):
        return x.sin(), y.cos()


def sine(size, most):
    shapes = ({0: Dim("n", max=most)},)
    return export(Sine(), (torch.ones(size),), dynamic_shapes=shapes)


def saved(m):
    return fxir.from_bytes(m.to_bytes())


def side_by_side(first, second):
    m, results = fxir.GraphModule(), []
    inputs = [m.graph.placeholder(name) for name in "xy"]
    for name, child, x in zip(("first", "second"), (first, second), inputs, strict=True):
        m.add_submodule(name, child)
        results.append(m.graph.call_module(name, (x,)))
    m.graph.output(tuple(results))
    return m


def sizes_of_sines(gm):
    sines = gm.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
    return [node.meta["val"].shape[0].node for node in sines]


def upper_bound(size):
    return size.shape_env.bound_sympy(size.expr).upper


@pytest.mark.parametrize("read", [lambda program: program, lambda program: program.graph_module])
@pytest.mark.parametrize("first_is_live", [False, True])
def test_two_exports_keep_their_own_ranges(read, first_is_live):
    first, second = fxir.from_fx(read(sine(4, 8))), fxir.from_fx(read(sine(100, 200)))
    gm = side_by_side(first if first_is_live else saved(first), saved(second)).to_fx()
    sizes = sizes_of_sines(gm.first) + sizes_of_sines(gm.second)
    assert list(map(upper_bound, sizes)) == [8, 200]
    gm(torch.ones(5), torch.ones(150))


def test_two_exports_with_the_same_ranges_are_not_taken_for_equal():
    gm = saved(side_by_side(fxir.from_fx(sine(4, 8)), fxir.from_fx(sine(4, 8)))).to_fx()
    assert sizes_of_sines(gm.first)[0].shape_env is not sizes_of_sines(gm.second)[0].shape_env


def test_exports_that_were_inlined_keep_their_own_ranges():
    m = side_by_side(*(fxir.from_fx(sine(*sizes).graph_module) for sizes in [(4, 8), (100, 200)]))
    m.run_passes("inline")
    assert list(map(upper_bound, sizes_of_sines(saved(m).to_fx()))) == [8, 200]


def test_partitions_share_their_symbols():
    m = fxir.from_fx(sine(4, 8))
    fxir.split(m, lambda node: 0 if "sin" in node.target_name else None)
    gm = saved(m).to_fx()
    (x,) = gm.graph.find_nodes(op="placeholder")
    assert sizes_of_sines(gm.submod_0)[0].shape_env is x.meta["val"].shape[0].node.shape_env


@pytest.mark.parametrize("strict", [False, True])
def test_the_names_of_dims_are_saved(strict):
    batch, half = Dim("batch"), Dim("half", max=50)
    shapes = ({0: batch, 1: 2 * half}, {0: batch, 1: Dim.AUTO})
    program = export(
        Pair(), (torch.ones(3, 8), torch.ones(3, 5)), dynamic_shapes=shapes, strict=strict
    )
    gm = saved(fxir.from_fx(saved(fxir.from_fx(program)).to_fx())).to_fx()
    names = gm.meta["fxir_dim_names"]
    x = gm.graph.find_nodes(op="placeholder")[0].meta["val"]
    assert set(names) == {"batch", "half"}
    assert list(map(str, x.shape)) == [names["batch"], f"2*{names['half']}"]
