"""Prints a model's graph of layers, then extracts one layer's output."""

import torch
from torch import nn

import fxir


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.conv = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 3, padding=1)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        x = self.relu(self.stem(x))
        return self.relu(self.conv(x) + x)


model, x = Block(), torch.randn(1, 3, 8, 8)
m = fxir.capture(model, (x,))

for layer in fxir.layers(m).values():
    print(f"{layer.id:7} {layer.type:16} {layer.output_shapes[0]} <- {layer.inputs}")

stem = fxir.extract(m, ["stem"]).to_fx()(x)["stem"]
print("as the layer made it, though it is overwritten later:", torch.equal(stem, model.stem(x)))
