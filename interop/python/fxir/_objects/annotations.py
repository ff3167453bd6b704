"""From the text of a type back to the type, without evaluating the text."""

import ast
import contextlib
import typing
from typing import Any

from fxir._error import Error
from fxir._objects.resolve import Resolver

GENERIC_MODULES = ("builtins", "typing", "types", "collections", "collections.abc")


def parse_annotation(text: str, resolver: Resolver) -> Any:
    """The type; or the text itself, as in a forward reference, if it names none that is at hand."""
    with contextlib.suppress(Error, SyntaxError, TypeError, ValueError, RecursionError):
        return _build(ast.parse(text, mode="eval").body, resolver)
    return text


def _build(node: ast.expr, resolver: Resolver) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name("NoneType"):
            return type(None)
        case ast.Name() | ast.Attribute():
            found = resolver.resolve(ast.unparse(node))
            if isinstance(found, type) or type(found).__module__ == "typing":
                return found
        case ast.Tuple(items):
            return tuple(_build(item, resolver) for item in items)
        case ast.List(items):
            return [_build(item, resolver) for item in items]
        case ast.Call(ast.Name("ForwardRef"), [ast.Constant(str(name))]):
            return typing.ForwardRef(name)
        case ast.BinOp(left, ast.BitOr(), right):
            return _build(left, resolver) | _build(right, resolver)
        case ast.Subscript(generic, parameters):
            origin = _build(generic, resolver)
            if getattr(origin, "__module__", None) in GENERIC_MODULES:
                return origin[_build(parameters, resolver)]
    raise ValueError("not a type")
