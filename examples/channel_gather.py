"""Inserts a channel gather, `y[:, [0, 2, 3]]`, after each Conv2d layer."""

import operator

import torch
from torch import nn

import fxir

CHANNELS = [0, 2, 3]

model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU())
gm = torch.fx.symbolic_trace(model)

with fxir.edit(gm) as m:
    for node in m.graph.nodes:
        if node.module_type == "torch.nn.Conv2d":
            with m.graph.inserting_after(node):
                gather = m.graph.call_function(operator.getitem, (node, (slice(None), CHANNELS)))
            node.replace_all_uses_with(gather)  # The gather itself keeps its input.

x = torch.randn(1, 3, 8, 8)
torch.testing.assert_close(gm(x), model(x)[:, CHANNELS])
print(gm.graph)
print(tuple(model(x).shape), "->", tuple(gm(x).shape))
