"""Files, bytes and text."""

import os
import warnings

from fxir import _native
from fxir._module import GraphModule, report_dropped

Path = str | os.PathLike[str]


def save(module: GraphModule, /, path: Path, *, weights: bool = True) -> list[str]:
    """Writes a `.fxir` file, and its weights in a safetensors file beside it.

    Raises, and leaves no file, where behaviour would be lost. Returns the metadata keys that were
    left out because they have no saved form.
    """
    if not isinstance(module, GraphModule):
        raise TypeError(f"expected a fxir.GraphModule, not {type(module).__name__}; use from_fx")
    dropped, missing = _native.save(module._native, path, weights)
    report_dropped(dropped)
    _report_missing(missing)
    return dropped


def load(path: Path) -> GraphModule:
    """Reads a `.fxir` file. It imports and runs nothing, and reads weights only on demand."""
    native, missing = _native.load(path)
    _report_missing(missing)
    return GraphModule._wrap(native)


def from_bytes(data: bytes | bytearray | memoryview) -> GraphModule:
    """The inverse of GraphModule.to_bytes."""
    return GraphModule._wrap(_native.from_bytes(bytes(memoryview(data))))


def parse(text: str, index: int | None = None) -> GraphModule:
    """Reads what `print(gm.graph)` or `to_text()` gave. `index` picks one of several graphs."""
    return GraphModule._wrap(_native.parse(text, index))


def _report_missing(sentences: list[str]) -> None:
    for sentence in sentences:
        warnings.warn(sentence, stacklevel=3)
