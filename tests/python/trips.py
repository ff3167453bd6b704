"""Round trips, and the check that what comes back is the same."""

import io
import tempfile
from pathlib import Path

import torch
from corpus import compare
from torch import nn

import fxir


class Net(nn.Module):
    """A module whose forward is `body(self, *args)`; keyword arguments become attributes."""

    def __init__(self, body, **members):
        super().__init__()
        self.body = body
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, x):
        return self.body(self, x)


def reloaded(module, folder):
    fxir.save(module, Path(folder, "model.fxir"))
    return fxir.load(Path(folder, "model.fxir"))


def through_file(gm, **options):
    with tempfile.TemporaryDirectory() as folder:
        return reloaded(fxir.from_fx(gm), folder).to_fx(**options)


def through_torch(program):
    """An ExportedProgram, saved and loaded by torch."""
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


def assert_survives(gm, *inputs):
    """In memory and through a file. Returns the module that came from the file."""
    snapshot, result = compare.snapshot(gm), compare.run(gm, inputs)
    for back in (fxir.from_fx(gm).to_fx(), through_file(gm)):
        compare.expect_snapshot(back, snapshot)
        compare.expect_run(back, inputs, result)
    return back
