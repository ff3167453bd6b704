"""The guards of an exported module, as expression trees and as a function again.

torch keeps no source of `_guards_fn`, but each of its assertions quotes its condition in its
message, in terms of the model's argument names. The quote is proved right by compiling it and
comparing the result with the function's own code. C++ turns text into trees, and back.
"""

import ast
import dis
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from fxir import _native, _torch_private
from fxir._error import Error
from fxir._native import Arg

Guard = tuple[Arg, str]  # A condition, and the message if it fails.

PREFIX = "Guard failed: "


def read(function: Any, input_names: Sequence[str]) -> list[Guard] | None:
    """The guards of a `_guards_fn`, whose inputs the messages call so. None if in any doubt."""
    if hasattr(function, "fxir_guards"):
        texts, messages = function.fxir_guards
        return list(zip(_native.parse_guards(texts), messages, strict=True))
    try:
        code = _torch_private.unwrap_traceable(function).__code__
        constants = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_CONST"]
        messages = [c for c in constants if isinstance(c, str) and c.startswith(PREFIX)]
        numbering = _Numbering(input_names)
        tests = [numbering.visit(ast.parse(m[len(PREFIX) :], mode="eval").body) for m in messages]
        if _instructions(_define(tests, messages).__code__) != _instructions(code):
            return None
        conditions = _native.parse_guards(list(map(ast.unparse, tests)))
        return list(zip(conditions, messages, strict=True))
    except (AttributeError, Error, RecursionError, SyntaxError, ValueError):
        return None


def build(guards: Sequence[Guard]) -> Callable[..., None]:
    texts = _native.print_guards([condition for condition, _ in guards])
    messages = [message for _, message in guards]
    tests = [ast.parse(text, mode="eval").body for text in texts]
    function = _torch_private.traceable(_define(tests, messages))
    function.fxir_guards = texts, messages
    return function


def _instructions(code: Any) -> list[tuple[str, str]]:
    return [(i.opname, repr(i.argval)) for i in dis.get_instructions(code)]


def _define(tests: Sequence[ast.expr], messages: Sequence[str]) -> Any:
    assertion = f"  {_torch_private.GUARD_ASSERT}(0, 0)\n"
    module = ast.parse("def _(*args):\n" + assertion * len(tests) + "  return")
    statements: Any = module.body[0].body  # type: ignore[attr-defined]
    for statement, test, message in zip(statements, tests, messages, strict=False):
        statement.value.args = [test, ast.Constant(message)]
        for node in ast.walk(statement.value):
            ast.copy_location(node, statement)
    scope = {**_torch_private.guard_globals(), "inf": math.inf, "math": math, "torch": torch}
    exec(compile(module, "<guards>", "exec"), scope)  # Only defines the function.
    return scope["_"]


def input_names(module: torch.nn.Module) -> list[str]:
    """What the messages call each flattened input: `x`, `batch['a'][0]`."""
    args, kwargs = _torch_private.example_inputs_of(module)
    bound = inspect.signature(module.forward).bind(*args, **kwargs)
    return [
        name + path
        for name, value in bound.arguments.items()
        for path in _torch_private.leaf_paths(value)
    ]


class _Numbering(ast.NodeTransformer):
    """Replaces each input's name by `args[i]`."""

    def __init__(self, names: Sequence[str]):
        self._indices = {name: index for index, name in enumerate(names)}

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Name | ast.Subscript | ast.Attribute):
            index = self._indices.get(ast.unparse(node))
            if index is not None:
                return _input(index)
        return self.generic_visit(node)


def _input(index: int) -> ast.expr:
    return ast.Subscript(ast.Name("args", ast.Load()), ast.Constant(index), ast.Load())
