"""Compares the built-in H100 profile's predictions with the measured times in models.csv.

The models are in eval mode, on 224x224 images in torch's default memory format or on sequences of
512 tokens. A language model's name is its family, its layers and its width. fit.py has the method.
"""

import csv
import statistics
from pathlib import Path

import torch
import torchvision
import transformers

import fxir


class LastHiddenState(torch.nn.Module):
    def __init__(self, model: torch.nn.Module):
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=ids, use_cache=False)[0]


def language_model(family: str, layers: int, width: int) -> torch.nn.Module:
    sizes = {"num_hidden_layers": layers, "hidden_size": width, "num_attention_heads": width // 64}
    if family == "llama":
        sizes["intermediate_size"] = 3 * width
    config = transformers.AutoConfig.for_model(family, **sizes)
    return LastHiddenState(transformers.AutoModel.from_config(config))


def graph_of(name: str, batch: int) -> fxir.GraphModule:
    with torch.device("meta"):
        if "-" in name:
            family, layers, width = name.split("-")
            model = language_model(family, int(layers), int(width))
            example = torch.zeros(batch, 512, dtype=torch.int64)
        else:
            model = torchvision.models.get_model(name)
            example = torch.empty(batch, 3, 224, 224, dtype=torch.bfloat16)
    return fxir.from_fx(torch.export.export(model.eval().bfloat16(), (example,)))


def measured() -> list[tuple[str, int, float]]:
    rows = csv.DictReader(Path(__file__).with_name("models.csv").read_text().splitlines())
    return [(row["model"], int(row["batch"]), float(row["microseconds"]) / 1e6) for row in rows]


if __name__ == "__main__":
    errors = []
    for name, batch, seconds in measured():
        errors.append(fxir.cost(graph_of(name, batch), "h100").seconds / seconds - 1)
        print(f"{errors[-1]:+5.0%}  {seconds * 1e3:7.3f} ms  {name}, batch {batch}", flush=True)
    print(
        f"median error {statistics.median(map(abs, errors)):.0%}, worst {max(map(abs, errors)):.0%}"
    )
