"""Lists the nodes of a TorchScript model, each with its inputs."""

import torch
from torch import nn

import fxir


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, x):
        y = self.conv(x)
        return y.relu() if y.mean() > 0 else -y


scripted = torch.jit.script(Gate())  # Or torch.jit.load("model.pt").
m = fxir.from_torchscript(scripted)

for node in m.graph.nodes:
    inputs = ", ".join(source.name for source in node.all_input_nodes)
    print(f"{node.op:14} {node.name} <- {inputs or 'nothing'}")

x = torch.randn(1, 3, 8, 8)
torch.testing.assert_close(m.to_fx()(x), scripted(x))
