"""The guards of an exported module, as expression trees and as a function again.

torch keeps no source of `_guards_fn`, but each of its assertions quotes its condition in its
message, in terms of the model's argument names. Those are parsed; and the reading is proved right
by compiling it and comparing the result with the function's own code.
"""

import ast
import dis
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from fxir import _torch_private
from fxir._error import Error

Tree = Any
Guard = tuple[Tree, str]  # A condition, and the message if it fails.

PREFIX = "Guard failed: "
UNARY = {ast.USub: "Neg", ast.UAdd: "Identity", ast.Not: "Not"}
BINARY = {
    **{ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "IntTrueDiv", ast.Pow: "Pow"},
    **{ast.FloorDiv: "FloorDiv", ast.Mod: "PythonMod", ast.LShift: "LShift", ast.RShift: "RShift"},
    **{ast.BitAnd: "BitwiseAnd", ast.BitOr: "BitwiseOr", ast.BitXor: "BitwiseXor"},
}
COMPARISONS = {
    **{ast.Eq: "Eq", ast.NotEq: "Ne", ast.Lt: "Lt", ast.LtE: "Le", ast.Gt: "Gt", ast.GtE: "Ge"},
    **{ast.Is: "Is", ast.IsNot: "IsNot"},
}
LOGICAL = {ast.And: "And", ast.Or: "Or"}
PROPERTIES = {"size": "Size", "stride": "Stride"}
FUNCTIONS = {
    **{"max": "Max", "min": "Min", "abs": "Abs", "round": "RoundToInt", "len": "Len"},
    **{"int": "ToInt", "float": "ParseFloat", "bool": "ToBool"},
    **{f"math.{name}": f"math_{name}" for name in dir(math) if not name.startswith("_")},
    **{"math.floor": "FloorToInt", "math.ceil": "CeilToInt", "math.trunc": "TruncToInt"},
    **{f"torch.sym_{name}": f"sym_{name}" for name in ("max", "min", "int", "not", "ite")},
    **{"torch.sym_float": "ToFloat", _torch_private.GUARD_SQRT: "OpaqueUnaryFn_sqrt"},
    **{name: name for name, value in _torch_private.guard_globals().items() if callable(value)},
}
CONSTANTS = {"inf": math.inf, "math.inf": math.inf, "math.nan": math.nan}


def read(function: Any, input_names: Sequence[str]) -> list[Guard] | None:
    """The guards of a `_guards_fn`, whose inputs the messages call so. None if in any doubt."""
    if hasattr(function, "fxir_guards"):
        return list(function.fxir_guards)
    try:
        code = _torch_private.unwrap_traceable(function).__code__
        constants = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_CONST"]
        messages = [c for c in constants if isinstance(c, str) and c.startswith(PREFIX)]
        numbering = _Numbering(input_names)
        tests = [numbering.visit(ast.parse(m[len(PREFIX) :], mode="eval").body) for m in messages]
        if _instructions(_define(tests, messages).__code__) != _instructions(code):
            return None
        return [(_to_tree(test), message) for test, message in zip(tests, messages, strict=True)]
    except (AttributeError, KeyError, RecursionError, SyntaxError, ValueError):
        return None


def build(guards: Sequence[Guard]) -> Callable[..., None]:
    try:
        tests = [_to_ast(tree) for tree, _ in guards]
    except (KeyError, TypeError, ValueError) as error:
        raise Error(
            f"a guard's expression is not one that fxir knows: {error}", "malformed"
        ) from None
    function = _torch_private.traceable(_define(tests, [message for _, message in guards]))
    function.fxir_guards = tuple(guards)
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


def _to_tree(node: ast.expr) -> Tree:
    match node:
        case ast.Constant(None):
            return ("NoneValue",)
        case ast.Constant(str(text)):
            return "Text", *map(ord, text)
        case ast.Constant(int() | float() as number) if not 2**63 <= abs(number) < math.inf:
            return number
        case ast.Name() | ast.Attribute():
            return CONSTANTS[ast.unparse(node)]
        case ast.Subscript(ast.Name("args"), ast.Constant(int(index))):
            return "Input", index
        case ast.Subscript(ast.Call(ast.Attribute(tensor, name), []), dimension):
            return PROPERTIES[name], _to_tree(tensor), _to_tree(dimension)
        case ast.Call(ast.Attribute(tensor, "storage_offset"), []):
            return "StorageOffset", _to_tree(tensor)
        case ast.Call(function, operands, []):
            return FUNCTIONS[ast.unparse(function)], *map(_to_tree, operands)
        case ast.UnaryOp(sign, operand):
            return UNARY[type(sign)], _to_tree(operand)
        case ast.BinOp(left, sign, right):
            name, first = BINARY[type(sign)], _to_tree(left)
            continues = isinstance(left, ast.BinOp) and type(left.op) is type(sign)
            return *(first if continues else (name, first)), _to_tree(right)
        case ast.BoolOp(sign, operands):
            return LOGICAL[type(sign)], *map(_to_tree, operands)
        case ast.Compare(left, [sign], [right]):
            return COMPARISONS[type(sign)], _to_tree(left), _to_tree(right)
        case ast.Compare(left, [sign, *signs], [middle, *rest]):
            parts = ast.Compare(left, [sign], [middle]), ast.Compare(middle, signs, rest)
            return "And", *map(_to_tree, parts)
        case ast.IfExp(test, body, otherwise):
            return "Where", _to_tree(test), _to_tree(body), _to_tree(otherwise)
    raise ValueError(ast.unparse(node))


def _key_of(table: dict[Any, str], name: str) -> Any:
    return next((key for key, value in table.items() if value == name), None)


def _method_call(owner: ast.expr, method: str) -> ast.expr:
    return ast.Call(ast.Attribute(owner, method, ast.Load()), [], [])


def _to_ast(tree: Tree) -> ast.expr:
    match tree:
        case int() | float():
            return ast.Constant(tree)
        case ("NoneValue",):
            return ast.Constant(None)
        case ("Text", *characters):
            return ast.Constant("".join(map(chr, characters)))
        case ("Input", int(index)):
            return _input(index)
        case ("Symbol", name, *_):
            raise ValueError(name)
    name, operands = tree[0], [_to_ast(operand) for operand in tree[1:]]
    if name == "StorageOffset":
        (tensor,) = operands
        return _method_call(tensor, "storage_offset")
    if name == "Where":
        return ast.IfExp(*operands)
    if method := _key_of(PROPERTIES, name):
        tensor, dimension = operands
        return ast.Subscript(_method_call(tensor, method), dimension, ast.Load())
    if function := _key_of(FUNCTIONS, name):
        return ast.Call(ast.parse(function, mode="eval").body, operands, [])
    if sign := _key_of(UNARY, name):
        return ast.UnaryOp(sign(), *operands)
    if sign := _key_of(LOGICAL, name):
        return ast.BoolOp(sign(), operands)
    result, *rest = operands
    if sign := _key_of(COMPARISONS, name):
        return ast.Compare(result, [sign()] * len(rest), rest)
    if not (sign := _key_of(BINARY, name)):
        raise ValueError(name)
    for operand in rest:
        result = ast.BinOp(result, sign(), operand)
    return result
