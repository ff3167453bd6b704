"""Real exported graphs with their metadata, beside pickle and torch.export's own files."""

import copy
import importlib.util
import pickle
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama
from tables import figure, markdown
from timing import check, timed

LLAMA = "Llama, 32 layers"
IMPORT_TORCH = "`python -c 'import torch'`"
# For the Llama: ours, theirs, and how many times as fast ours must be.
TARGETS = [
    ("`from_fx` and `save`", "`torch.export.save`", 10),
    ("`load`", "`torch.export.load`", 10),
    ("`load` and `to_fx`", "`torch.export.load`", 1),
    ("the `fxir cost` command", IMPORT_TORCH, 20),
]


def export_llama() -> Any:
    """The sizes of Llama 2 7B, on the meta device."""
    import torch

    with torch.device("meta"):
        model = llama.model(32)
        tokens = torch.zeros(1, 128, dtype=torch.long)
    return torch.export.export(model, (tokens,))


def export_resnet() -> Any:
    import torch
    import torchvision

    return torch.export.export(torchvision.models.resnet50().eval(), (torch.randn(1, 3, 224, 224),))


MODELS = {LLAMA: ("transformers", export_llama), "ResNet-50": ("torchvision", export_resnet)}


def command_seconds(*command: object) -> float:
    def children_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = children_seconds()
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
    return children_seconds() - before


def kilobytes(files: Any) -> float:
    return float(sum(file.stat().st_size for file in files) / 1000)


class Steps:
    """The least CPU milliseconds of each step so far; None for a step that fails."""

    def __init__(self) -> None:
        self.ms: dict[str, float | None] = {}

    def record(self, name: str, seconds: float) -> None:
        self.ms[name] = min(seconds * 1000, self.ms.get(name) or float("inf"))

    def run(self, name: str, work: Callable[[], Any]) -> Any:
        seconds, result = timed(work)
        self.record(name, seconds)
        return result


def run_fxir(module: Any, folder: Path, cli: Path, steps: Steps) -> dict[str, float]:
    import fxir

    path = folder / "model.fxir"
    native = steps.run("`from_fx`", lambda: fxir.from_fx(module))
    steps.run("`from_fx` and `save`", lambda: fxir.save(fxir.from_fx(module), path))
    loaded = steps.run("`load`", lambda: fxir.load(path))
    check(str(loaded.graph) == str(native.graph), "the file holds the same graph")
    rebuilt = steps.run("`load` and `to_fx`", lambda: fxir.load(path).to_fx())
    for other in rebuilt, steps.run("`to_fx`", native.to_fx):
        names = [[node.name for node in gm.graph.nodes] for gm in (module, other)]
        check(names[0] == names[1], "the same nodes come back")
    macs = steps.run("`cost`", lambda: fxir.cost(loaded).macs)
    steps.record("the `fxir cost` command", command_seconds(cli, "cost", path))
    edited = copy.deepcopy(loaded)
    steps.run("`cse,dce`", lambda: edited.run_passes("cse,dce"))
    check(0 < fxir.cost(edited).macs <= macs, "the passes keep the model's matrix products")
    return {"graph": kilobytes([path]), "weights": kilobytes(folder.glob("*.safetensors"))}


def picklable(program: Any) -> Any:
    """The graph and weights alone: pickle refuses an export's hooks and guards."""
    import torch

    module = program.module(check_guards=False)
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    return torch.fx.GraphModule(module, graph)


def run_torch(program: Any, folder: Path, steps: Steps) -> dict[str, float | None]:
    import torch

    path = folder / "model.pt2"
    steps.run("`torch.export.save`", lambda: torch.export.save(program, path))
    loaded = steps.run("`torch.export.load`", lambda: torch.export.load(path))
    check(len(loaded.graph.nodes) > 0, "torch's file holds a graph")
    sizes: dict[str, float | None] = {"`.pt2`": kilobytes([path]), "pickle": None}
    plain = picklable(program)
    try:
        data = steps.run("`pickle.dumps`", lambda: pickle.dumps(plain))
        sizes["pickle"] = len(data) / 1000
        steps.run("`pickle.loads`", lambda: pickle.loads(data))
    except Exception as error:  # Tracing the code again can raise anything.
        print(f"pickle fails: {error!r:.200}", file=sys.stderr)
        steps.ms.setdefault("`pickle.dumps`", None)
        steps.ms["`pickle.loads`"] = None
    return sizes


def measure_model(program: Any, cli: Path, rounds: int) -> dict[str, Any]:
    module = program.module()
    steps = Steps()
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            ours = run_fxir(module, Path(folder), cli, steps)
            theirs = run_torch(program, Path(folder), steps)
        steps.record(IMPORT_TORCH, command_seconds(sys.executable, "-c", "import torch"))
    sizes = {f"fxir {name}": size for name, size in ours.items()} | theirs
    return {"nodes": len(module.graph.nodes), "ms": steps.ms, "kilobytes": sizes}


def measure(cli: Path, rounds: int) -> dict[str, Any]:
    models = {}
    for name, (package, export) in MODELS.items():
        if importlib.util.find_spec(package):
            models[name] = measure_model(export(), cli, rounds)
        else:
            print(f"{name} is left out; it needs {package}.", file=sys.stderr)
    return {"models": models}


def speedups(results: dict[str, Any]) -> list[tuple[str, str, float, int]]:
    if LLAMA not in results["models"]:
        return []
    ms = results["models"][LLAMA]["ms"]
    return [(ours, theirs, ms[theirs] / ms[ours], target) for ours, theirs, target in TARGETS]


def table(results: dict[str, Any]) -> str:
    models = list(results["models"].values())
    if not models:
        return "No model was measured."
    rows = [["nodes", *(f"{model['nodes']:,}" for model in models)]]
    for group, unit in ("ms", "ms"), ("kilobytes", "kB"):
        for name in models[0][group]:
            values = [model[group][name] for model in models]
            rows.append([f"{name}, {unit}", *("fails" if v is None else figure(v) for v in values)])
    ratios = [
        [ours, theirs, f"{figure(ratio)}x", f"{target}x"]
        for ours, theirs, ratio, target in speedups(results)
    ]
    tables = [markdown(["CPU time and file size", *results["models"]], rows)]
    if ratios:
        tables.append(markdown(["For the Llama", "Against", "Times as fast", "Target"], ratios))
    return "\n\n".join(tables)


def misses(results: dict[str, Any]) -> list[str]:
    return [
        f"{ours} is {figure(ratio)} times {theirs}; the target is {target}"
        for ours, theirs, ratio, target in speedups(results)
        if ratio < target
    ]
