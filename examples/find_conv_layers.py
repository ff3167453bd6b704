"""Finds the Conv2d layers in the graph that a torch.compile backend is given.

That graph has no call_module nodes: each node only remembers the layer that it came from.
"""

import torch
from torch import nn

import fxir


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 4, 1))

    def forward(self, x):
        return self.features(x).mean()


def backend(gm, example_inputs):
    for layer in fxir.layers(fxir.from_fx(gm)).values():
        if layer.type == "torch.nn.Conv2d":
            nodes = ", ".join(f"{node.target.__name__} as %{node.name}" for node in layer.nodes)
            print(f"{layer.id}: {nodes}, {layer.input_shapes[0]} -> {layer.output_shapes[0]}")
    return gm


torch.compile(Net(), backend=backend)(torch.randn(1, 3, 8, 8))
