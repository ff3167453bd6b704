"""The live objects behind a graph's constants, so that they print as they do in FX."""

from typing import Any

from fxir._objects.resolve import MISSING, Resolver, torch_private


def find_loaded(name: str) -> Any:
    """The function or class, if it has been imported; or None."""
    found = Resolver().find(name)
    return None if found is MISSING else found


def find_loaded_member(name: str, member: str) -> Any:
    kind = find_loaded(name)
    return getattr(kind, "__members__", {}).get(member) if isinstance(kind, type) else None


def describe(value: Any, as_repr: bool) -> str:
    if as_repr:
        return repr(value)
    private = torch_private()
    return private.printed_argument(value) if private else str(value)
