"""`python -m fxir capture`: from a model or an exported program to a .fxir file."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import operator
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fxir
from fxir import _native
from fxir._cli.progress import step


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "capture",
        help="save the graph of a model, a .pt2 file or a TorchScript file",
        description="Saves a graph as a .fxir file. SOURCE is imported or loaded, so trust it.",
        epilog="example: python -m fxir capture torchvision.models:resnet18 --input 1x3x224x224",
    )
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a .pt2 file, a TorchScript file, or module:factory or file.py:factory, where the "
        "factory takes no arguments and returns a model, alone or with a tuple or dict of inputs",
    )
    parser.add_argument("-o", "--output", help="the file to write (default: named after SOURCE)")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=_well_formed_input,
        metavar="SIZES[:DTYPE]",
        help="the model's next input, such as 1x3x224x224 or 1x128:int64 (default: float32)",
    )
    parser.add_argument(
        "--front-end",
        choices=["trace", "export", "compile"],
        help="how to capture a model (default: trace, else export)",
    )
    parser.add_argument("--train", action="store_true", help="do not put the model in eval mode")
    parser.add_argument(
        "--meta",
        action="store_true",
        help="build the model on the meta device, where it takes no memory and has no weights",
    )
    parser.add_argument("--no-weights", action="store_true", help="save the graph alone")
    parser.set_defaults(run=_run)


def _well_formed_input(text: str) -> str:
    """Whether torch has the dtype that it names is no matter of form, and is checked later."""
    sizes, colon, dtype = text.partition(":")
    with contextlib.suppress(fxir.Error):
        is_named, numbers, _ = _native.read_input_flag(os.fsencode(f"{sizes}:float32"))
        if (
            text
            and not is_named
            and min(numbers, default=0) >= 0
            and (not colon or dtype.isidentifier())
        ):
            return text
    raise argparse.ArgumentTypeError(f"'{text}' is not like 1x3x224x224 or 1x128:int64")


def _run(options: argparse.Namespace) -> None:
    options.input = [_native.read_input_flag(os.fsencode(text))[1:] for text in options.input]
    is_file = Path(options.source).is_file()
    if not is_file and ":" not in options.source:
        raise fxir.Error(f"'{options.source}' is neither a file nor of the form module:factory")
    with step("Importing torch"):
        importlib.import_module("torch")
    module = _from_file(options) if is_file else _from_factory(options)
    name = Path(options.source).stem if is_file else options.source.rpartition(":")[2]
    output = options.output or f"{name}.fxir"
    with step(f"Saving {len(module.graph.nodes)} nodes to {output}"):
        fxir.save(module, output, weights=not options.no_weights)


def _from_file(options: argparse.Namespace) -> fxir.GraphModule:
    import torch

    is_exported = options.source.endswith(".pt2")
    if options.front_end or options.train or options.meta or (is_exported and options.input):
        raise fxir.Error(
            f"'{options.source}' is captured already, so --front-end, --train and --meta do not "
            "apply, nor --input to a .pt2 file"
        )
    with step(f"Loading {options.source}"):
        try:
            with open(options.source, "rb") as file:  # torch takes only UTF-8 paths.
                loaded = (torch.export.load if is_exported else torch.jit.load)(file)
        except Exception as error:  # torch raises many kinds for a file that is not its own.
            kind = "an exported program" if is_exported else "a TorchScript module"
            raise fxir.Error(f"cannot read '{options.source}' as {kind}: {error}") from error
    with step("Reading the graph"):
        if is_exported:
            return fxir.from_fx(loaded)
        return fxir.from_torchscript(loaded, _make_inputs(options.input) or None)


def _from_factory(options: argparse.Namespace) -> fxir.GraphModule:
    import torch

    with step(f"Building {options.source}"):
        factory = _find_factory(options.source)
        with torch.device("meta") if options.meta else contextlib.nullcontext():
            built = factory if isinstance(factory, torch.nn.Module) else factory()
            model, own_inputs = built if isinstance(built, tuple) else (built, ())
            inputs = _make_inputs(options.input) or own_inputs
    if not isinstance(model, torch.nn.Module):
        raise fxir.Error(f"'{options.source}' gave a {type(model).__name__}, not a torch.nn.Module")
    if len(inputs) == 0:
        raise fxir.Error("the model needs example inputs: give each as --input 1x3x224x224")
    if not options.train:
        model.eval()
    with step("Capturing the graph"):
        args, kwargs = ((), inputs) if isinstance(inputs, Mapping) else (inputs, None)
        return fxir.capture(model, args, kwargs, front_end=options.front_end)


def _find_factory(source: str) -> Any:
    place, _, name = source.rpartition(":")
    try:
        module = _import_file(place) if place.endswith(".py") else importlib.import_module(place)
        return operator.attrgetter(name)(module)
    except (ImportError, AttributeError, ValueError) as error:
        raise fxir.Error(f"cannot find '{source}': {error}") from error


def _import_file(path: str) -> Any:
    """By its name, which is how the saved graph will refer to its classes and functions."""
    file = Path(path).resolve()
    if not file.is_file():
        raise ImportError(f"there is no file '{path}'")
    sys.path.insert(0, str(file.parent))
    module = importlib.import_module(file.stem)
    if getattr(module, "__file__", None) != str(file):
        raise ImportError(f"the name '{file.stem}' stands for {module}; rename the file")
    return module


def _make_inputs(described: list[tuple[list[int], str]]) -> tuple[Any, ...]:
    """Zeros, which are also valid indices."""
    import torch

    return tuple(torch.zeros(sizes, dtype=getattr(torch, dtype)) for sizes, dtype in described)
