"""Lending torch's own methods to fxir's classes, which have all that those methods use."""

import importlib
import types
from typing import Any


class Borrowed:
    """The method of the same name of one of torch's classes. torch is imported when it is read."""

    def __init__(self, module: str, owner: str):
        self._module, self._owner = module, owner

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name
        self.__doc__ = f"{self._module}.{self._owner}.{name}"

    def __get__(self, instance: Any, _: type | None = None) -> Any:
        if instance is None:
            return self
        owner = getattr(importlib.import_module(self._module), self._owner)
        return types.MethodType(getattr(owner, self._name), instance)


def extends(target: type) -> Any:
    """Adds what the body of the decorated class defines to `target`, such as a native class."""

    def add(source: type) -> None:
        for name, member in vars(source).items():
            if hasattr(member, "__get__") and name not in ("__dict__", "__weakref__"):
                setattr(target, name, member)

    return add
