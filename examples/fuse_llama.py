"""Fuses RMSNorm and merges the Q, K and V products of an exported Llama, with no second export.

    python examples/fuse_llama.py [onnx] [inductor]

The program then goes to each backend that is named, and is checked at sizes that export never saw.
"""

import sys

import torch
import torch.nn.functional as F
from torch.export import Dim
from transformers import LlamaConfig, LlamaForCausalLM

import fxir

config = LlamaConfig(
    vocab_size=100,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    use_cache=False,
)
torch.manual_seed(0)
model = LlamaForCausalLM(config).eval().requires_grad_(False)
for name, weight in model.named_parameters():
    if "norm" in name:
        weight.uniform_(0.5, 1.5)  # They start as ones, which would hide a mistake.

sizes = {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
program = torch.export.export(model, (torch.randint(100, (2, 7)),), dynamic_shapes=(sizes,))


def norm_in_steps(x, weight):
    variance = x.pow(2).mean(-1, keepdim=True)
    return weight * (x * torch.rsqrt(variance + config.rms_norm_eps))


def fused_norm(x, weight):
    return F.rms_norm(x, [config.hidden_size], weight, config.rms_norm_eps)


def three_products(x, q, k, v):
    return F.linear(x, q), F.linear(x, k), F.linear(x, v)


def one_product(match):
    widths = [module.weight_of(match[name]).shape[0] for name in "qkv"]

    def replacement(x, q, k, v):
        parts = F.linear(x, torch.cat([q, k, v])).split(widths, -1)
        return parts[0], parts[1], parts[2]

    return replacement


module = fxir.from_fx(program)
norms = fxir.replace_pattern(module, norm_in_steps, fused_norm)
products = fxir.replace_pattern(module, three_products, make_replacement=one_product)
module.run_passes("fold_constants,dce,prune")  # The weights are joined now, not in each call.
fused = module.to_exported_program()
print(
    f"{config.num_hidden_layers} layers: {len(norms)} norms fused, "
    f"{3 * len(products)} products merged into {len(products)}"
)


def with_onnx():
    exported = torch.onnx.export(fused, verbose=False)
    return lambda ids: exported(ids)[0]  # Runs in ONNX Runtime.


def with_inductor():
    package = torch._inductor.aoti_compile_and_package(fused, package_path="llama.pt2")
    compiled = torch._inductor.aoti_load_package(package)
    return lambda ids: compiled(ids).logits


def with_eager():
    runnable = fused.module()
    return lambda ids: runnable(ids).logits


BACKENDS = {"eager": with_eager, "onnx": with_onnx, "inductor": with_inductor}
for backend in ["eager", *sys.argv[1:]]:
    run = BACKENDS[backend]()
    for shape in [(3, 19), (5, 4)]:
        ids = torch.randint(100, shape)
        torch.testing.assert_close(run(ids), model(ids).logits, rtol=1e-4, atol=1e-5)
    print(backend, "matches")
