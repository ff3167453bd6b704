"""From an object to a name that leads back to it.

Likely names are tried in turn, and one is used only if looking it up gives that very object.
"""

import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

from fxir._error import ArgumentError
from fxir._native import Arg
from fxir._objects.resolve import Resolver, torch_private

Name = tuple[str, str]  # A module, and an attribute path within it.

_loaded = Resolver()


def dotted(name: Name) -> str:
    return ".".join(filter(None, name))


def resolves_to(name: str, target: Any) -> bool:
    found = _loaded.find(name)
    is_method = isinstance(target, types.MethodType | types.BuiltinMethodType)
    return found is target or (is_method and found == target)


def importable_name(target: Any) -> Name | None:
    """None for a lambda, a local class, and whatever else no module offers."""
    if isinstance(target, type):  # Most are where they say, and a save asks about thousands.
        module, name = target.__module__, target.__qualname__
        if module != "_operator" and _globals_of(module).get(name) is target:
            return module, name
    return next(
        (name for name in _candidate_names(target) if resolves_to(dotted(name), target)), None
    )


def _globals_of(module: str) -> dict[str, Any]:
    return getattr(sys.modules.get(module), "__dict__", {})


def _candidate_names(target: Any) -> Iterator[Name]:
    """Module plus `__qualname__` fails for most of torch's functions, so there are many."""
    module, name = getattr(target, "__module__", None), getattr(target, "__name__", None)
    if isinstance(target, types.ModuleType):
        yield "", target.__name__
    if not isinstance(name, str):
        return
    private = torch_private()
    if isinstance(module, str):
        if private and (namespace := private.ops_namespace(module)):
            yield "torch", f"ops.{namespace}.{name}"
        module = "operator" if module == "_operator" else module
        yield module, getattr(target, "__qualname__", name)
        parts = module.split(".")
        yield from ((".".join(parts[:length]), name) for length in range(len(parts), 0, -1))
    owner = getattr(target, "__self__", None) or getattr(target, "__objclass__", None)
    if isinstance(owner, type) and (owner_name := importable_name(owner)):
        yield owner_name[0], f"{owner_name[1]}.{name}"
    yield from [("torch", name), ("torch.nn.functional", name), ("torch", f"Tensor.{name}")]
    yield from ((home, name) for home in (private.HIDDEN_FUNCTION_HOMES if private else ()))
    yield "numpy", name
    for home in (module, type(target).__module__):
        for key, value in list(_globals_of(home or "").items()):
            if value is target:
                yield str(home), key


def describe_target(function: Any) -> tuple[str, str, str, Arg | None]:
    """What FX prints for a function, what to import, its schema, and TargetDetails::callable."""
    if not callable(function):
        raise ArgumentError(
            f"the target of call_function must be callable, and {function!r} is not"
        )
    private = torch_private()
    home, schema = private.operator_home_and_schema(function) if private else ("", "")
    if private and private.is_aten_overload(function) and (known := _aten_name(function)):
        return known, home, schema, None
    printed = _printed_name(function)
    if resolves_to(printed, function):
        if not printed.startswith("torch.ops."):
            name = importable_name(function)
            home = name[0] if name and dotted(name) == printed else ""
        return printed, home, schema, None
    name = importable_name(function)
    if name is None:
        return printed, "", "", Arg.opaque(function)
    return printed, "", schema, Arg.cls(name) if isinstance(function, type) else Arg.function(name)


@functools.cache
def _aten_name(overload: Any) -> str | None:
    """Every crossing asks for these, and they last as long as torch does."""
    printed = _printed_name(overload)
    return printed if printed.startswith("torch.ops.") and resolves_to(printed, overload) else None


def _printed_name(function: Any) -> str:
    if (private := torch_private()) and (printed := private.printed_target(function)):
        return str(printed)
    named = function if hasattr(function, "__name__") else type(function)
    module = getattr(named, "__module__", None) or "builtins"
    return f"{'operator' if module == '_operator' else module}.{named.__name__}"


def type_text(annotation: Any) -> str:
    """A type as FX prints it."""
    if isinstance(annotation, type) and not isinstance(annotation, types.GenericAlias):
        return f"{annotation.__module__}.{annotation.__qualname__}".removeprefix("builtins.")
    if isinstance(annotation, types.FunctionType):
        return annotation.__name__
    return "..." if annotation is ... else repr(annotation)


def bare_name(constant: Any) -> str:
    """A dtype, layout or memory format without the `torch.` before it."""
    return str(constant).removeprefix("torch.")
