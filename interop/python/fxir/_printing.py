"""The live objects behind a graph's constants, so that they print as they do in FX."""

from typing import Any

from fxir._resolve import MISSING, Resolver


def find(name: str) -> Any:
    """The function or class, if it has been imported; or None."""
    found = Resolver().find(name)
    return None if found is MISSING else found


def find_member(name: str, member: str) -> Any:
    kind = find(name)
    return getattr(kind, "__members__", {}).get(member) if isinstance(kind, type) else None


def describe(value: Any, as_repr: bool) -> str:
    if as_repr:
        return repr(value)
    if hasattr(type(value), "_custom_fx_repr_fn"):
        return str(value._custom_fx_repr_fn())
    return str(value)
