"""Compares a CPU profile's predictions with a few models' times here, on one thread.

python -m fxir calibrate --threads 1 -o cpu.json && python tools/check_cpu_profile.py cpu.json
"""

import functools
import sys

import torch
import torchvision

import fxir
from fxir._cli.calibrate import cpu_seconds

MODELS = ["resnet18", "resnet50", "mobilenet_v2", "squeezenet1_1", "vit_b_32"]

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    image = torch.rand(1, 3, 224, 224)
    for name in MODELS:
        model = torchvision.models.get_model(name).eval()
        predicted = fxir.cost(fxir.capture(model, (image,)), sys.argv[1]).seconds
        measured = cpu_seconds(functools.partial(model, image))
        print(f"{name}: {measured * 1e3:.1f} ms, predicted {predicted / measured - 1:+.0%}")
