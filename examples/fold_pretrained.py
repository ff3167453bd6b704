"""Folds the batch norms of a timm model, and prints how much its logits change.

    python examples/fold_pretrained.py resnet18.a1_in1k

Without a name it takes a small ResNet with random weights, and downloads nothing.
"""

import sys

import timm
import torch

import fxir

torch.manual_seed(0)
name = sys.argv[1] if len(sys.argv) > 1 else None
model = timm.create_model(name or "test_resnet", pretrained=name is not None).eval()
images = torch.randn(8, 3, 224, 224)

module = fxir.from_fx(torch.fx.symbolic_trace(model))
(report,) = module.run_passes("fold_batch_norm")
with torch.no_grad():
    before, after = model(images), module.to_fx()(images)

print(f"folded {report.changes} batch norms")
print(f"largest logit {before.abs().max():.1f}, largest change {(after - before).abs().max():.1e}")
print("same top class:", torch.equal(before.argmax(1), after.argmax(1)))
