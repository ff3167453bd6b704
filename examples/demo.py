"""Traces a ResNet, has a C++ program edit it, loads the result and checks the numbers.

usage: demo.py PROGRAM, where PROGRAM is edit_resnet.cc once it is built. `./dev demo` does both.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torchvision

import fxir


def show(title: str, module: fxir.GraphModule, count: int = 10) -> None:
    lines = str(module.graph).splitlines()
    print(f"\n{title}", *lines[:count], f"    ... and {len(lines) - count} more nodes", sep="\n")


def edit_in_python(model: torch.nn.Module) -> None:
    """The edit that the C++ program makes, made to the eager model instead."""
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].flip(1))
    for block in list(model.modules()):
        if hasattr(block, "relu"):
            block.relu = torch.nn.ReLU6()


def main(program: str) -> None:
    torch.manual_seed(0)
    model = torchvision.models.resnet18().eval().requires_grad_(False)
    images = 4 * torch.randn(2, 3, 64, 64)

    traced = fxir.from_fx(torch.fx.symbolic_trace(model))
    show("ResNet-18, traced in Python:", traced)
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "resnet.fxir"), Path(folder, "edited.fxir")
        fxir.save(traced, before)
        subprocess.run([program, before, after], check=True)
        edited = fxir.load(after)
        show(f"After {Path(program).name}, which links neither torch nor Python:", edited)
        result = edited.to_fx()(images)

    original = model(images)
    edit_in_python(model)
    expected = model(images)
    print("\nLargest difference in the logits")
    print(f"  from the original model:             {(result - original).abs().max():.3g}")
    print(f"  from the same edit made in Python:   {(result - expected).abs().max():.3g}")
    torch.testing.assert_close(result, expected, rtol=1e-4, atol=1e-4)
    print("The numbers match.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
