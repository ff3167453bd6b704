"""Has a C++ program edit a ResNet, then has the `fxir` command lower one, and checks the numbers.

usage: demo.py PROGRAM, where PROGRAM is edit_resnet.cc once it is built. `./dev demo` does both.
"""

import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import torch
import torchvision

import fxir

LOWERING = "specialize,functionalize,decompose,strip_checks,fold_constants,cse,dce,prune"


def show(title: str, module: fxir.GraphModule, count: int = 10) -> None:
    lines = str(module.graph).splitlines()
    print(f"\n{title}", *lines[:count], f"    ... and {len(lines) - count} more nodes", sep="\n")


def edit_in_python(model: torch.nn.Module) -> None:
    """The edit that the C++ program makes, made to the eager model instead."""
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].flip(1))
    for block in list(model.modules()):
        if hasattr(block, "relu"):
            block.relu = torch.nn.ReLU6()


def resnet() -> torch.nn.Module:
    return torchvision.models.resnet18().eval().requires_grad_(False)


def edit_in_cpp(program: str, images: torch.Tensor) -> None:
    model = resnet()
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


def run_fxir(*arguments: str, folder: str) -> None:
    command = shutil.which("fxir", path=sysconfig.get_path("scripts")) or "fxir"
    print("$ fxir", shlex.join(arguments))
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    print(subprocess.run([command, *arguments], cwd=folder, check=True, **output).stdout)


def lower(images: torch.Tensor) -> None:
    model = resnet()
    with tempfile.TemporaryDirectory() as folder:
        torch.export.save(torch.export.export(model, (images,)), Path(folder, "resnet.pt2"))
        print("\nResNet-18, exported, then lowered with neither torch nor Python:")
        run_fxir("opt", "resnet.pt2", "-p", LOWERING, "-o", "ready.pt2", folder=folder)
        run_fxir("plan", "ready.pt2", folder=folder)
        ready = torch.export.load(Path(folder, "ready.pt2"))

    operators = {str(node.target) for node in ready.graph.nodes if "aten." in str(node.target)}
    print("torch loads the result, which calls only:", *sorted(operators), sep="\n  ")
    torch.testing.assert_close(ready.module()(images), model(images), rtol=1e-4, atol=1e-4)


def main(program: str) -> None:
    torch.manual_seed(0)
    images = 4 * torch.randn(2, 3, 64, 64)
    edit_in_cpp(program, images)
    lower(images)
    print("The numbers match.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
