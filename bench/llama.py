"""The exported Llamas that the benchmarks share."""

import functools
from typing import Any


def model(layers: int, **sizes: int) -> Any:
    """From tokens to logits. Sizes that are not given are those of Llama 2 7B."""
    import transformers

    class Logits(transformers.LlamaForCausalLM):
        def forward(self, tokens: Any) -> Any:
            return super().forward(input_ids=tokens, use_cache=False).logits

    return Logits(transformers.LlamaConfig(num_hidden_layers=layers, **sizes)).eval()


@functools.cache
def narrow(layers: int, dynamic: bool) -> tuple[Any, Any]:
    """A program that is small enough to run, and an input. `dynamic` frees batch and length."""
    import torch

    sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 256}
    llama = model(layers, num_attention_heads=4, num_key_value_heads=2, **sizes)
    tokens = torch.randint(256, (2 if dynamic else 1, 16))
    free = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)] if dynamic else None
    return torch.export.export(llama, (tokens,), dynamic_shapes=free), tokens
