"""Telling torch's own classes and functions, without importing them."""

import sys
from typing import Any


def class_named(module: str, name: str) -> Any:
    """An empty tuple, of which nothing is an instance, if torch has not needed the class yet."""
    return getattr(sys.modules.get(module), name, ())


def is_unflattened(module: Any) -> bool:
    return isinstance(module, class_named("torch.export.unflatten", "UnflattenedModule"))


def is_interpreted(module: Any) -> bool:
    return isinstance(module, class_named("torch.export.unflatten", "InterpreterModule"))


def comes_from(function: Any, module: str, *names: str) -> bool:
    return (
        getattr(function, "__module__", None) == module
        and getattr(function, "__qualname__", None) in names
    )
