"""Saving and loading a module: as a file, as bytes and as text."""

import warnings
from typing import SupportsIndex

from fxir import _native
from fxir._error import ArgumentError, expect, expect_flags
from fxir._module import GraphModule, native_to_save, report_dropped
from fxir._objects.paths import Path, encoded_path
from fxir._objects.resolve import torch_private


def save(
    module: GraphModule, /, path: Path, *, weights: bool = True, source_paths: bool = True
) -> list[str]:
    """Writes a `.fxir` file, and its weights in a safetensors file beside it.

    A path that ends in `.pt2` gets an archive for `torch.export.load` instead. Without
    `source_paths`, stack traces name each source file without its folder.

    Raises, and leaves no file, where behaviour would be lost. Returns the metadata keys that were
    left out because they have no saved form.
    """
    expect_flags(weights=weights, source_paths=source_paths)
    native, target = native_to_save(module), encoded_path(path)
    if target.lower().endswith(b".pt2") and torch_private():
        from fxir._crossing import convention

        native = convention.as_registered(native)
    dropped, missing = _native.save(native, target, weights, source_paths)
    report_dropped(dropped)
    _report_missing(missing)
    return dropped


def load(path: Path) -> GraphModule:
    """Reads a `.fxir` or `.pt2` file. It imports and runs nothing, and reads weights on demand."""
    native, missing = _native.load(encoded_path(path))
    _report_missing(missing)
    return GraphModule._wrap(native)


def from_bytes(data: bytes | bytearray | memoryview) -> GraphModule:
    """The inverse of GraphModule.to_bytes. It also takes the contents of a `.pt2` file."""
    try:
        view = memoryview(data)
    except TypeError:
        raise ArgumentError(f"`data` must be bytes, not {type(data).__name__}") from None
    return GraphModule._wrap(_native.from_bytes(bytes(view)))


def parse(text: str, index: int | str | None = None) -> GraphModule:
    """Reads a graph that torch printed or logged, or what `to_text()` gave. It runs nothing.

    `index` picks one of several graphs: by its number from 0, or by words of its banner, such as
    "Forward graph 1". What the text has lost, as a fragment has its inputs, gives a warning.
    """
    expect(str, "a str", text=text)
    expect(SupportsIndex | str | None, "an int or a str", index=index)
    number, banner = (None, index) if isinstance(index, str) else (index, "")
    if number is not None and number < 0:
        raise ArgumentError(f"`index` counts the graphs from 0, so it cannot be {number}")
    native, lost = _native.parse(text, number, banner)
    _report_missing(lost)
    return GraphModule._wrap(native)


def _report_missing(sentences: list[str]) -> None:
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=3)
