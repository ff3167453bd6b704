"""Plugins, and the Python end of the casters in fxir/interop/extension/python.h.

Extension modules of any release call `to_capsule`, `from_capsule` and `raise_error` by name, each
with its build tag first, so those never change.
"""

from __future__ import annotations

import os
from typing import Any

from fxir import _native
from fxir._module import GraphModule, native_to_save
from fxir._objects.paths import encoded_path


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads a shared library that adds passes or operators, for the rest of the process.

    This runs the library's code. Loading it again does nothing. Raises `fxir.Error`, saying what to
    rebuild, if it was built for another fxir.
    """
    _native.load_plugin(encoded_path(path))


def cmake_dir() -> str:
    """What find_package(fxir) wants in fxir_DIR."""
    # In an editable install, only the native module lies beside the rest of what CMake made.
    return os.path.join(os.path.dirname(_native.__file__), "lib", "cmake", "fxir")


def to_capsule(tag: str, module: object) -> object:
    """None unless `module` is a GraphModule."""
    if not isinstance(module, GraphModule):
        return None
    _native.check_build(tag)
    return _native.to_capsule(native_to_save(module, strict=False))


def from_capsule(tag: str, capsule: Any) -> GraphModule:
    _native.check_build(tag)
    return GraphModule._wrap(_native.from_capsule(capsule))


def raise_error(tag: str, capsule: Any) -> None:
    _native.check_build(tag)
    _native.raise_error(capsule)
