"""Makes what TorchScript knows of a tensor plain again, so that shape inference can follow it.

A trace holds each size in a tensor: `x.size(1) // 2` is `Int(floor_divide(NumToTensor(size), 2))`.
Where such a tensor is turned back into a number, that number is worked out in Python's arithmetic
instead. Likewise `x.dtype`, which is an int in TorchScript, is passed on as a dtype.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import torch
from torch import fx

from fxir import _torch_private

_aten, _prim = torch.ops.aten, torch.ops.prim

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
}
_KEEP_SIGN = (operator.add, operator.mul, operator.floordiv, operator.mod)
_TO_NUMBER = (_aten.Int.Tensor, _aten.IntImplicit.default, _aten.ScalarImplicit.default)


@dataclasses.dataclass(eq=False)
class _Integer:
    """The int in an int64 tensor. It gets nodes only once it is asked for."""

    value: Any = None  # A node or an int.
    function: Callable[..., Any] | None = None
    operands: tuple[_Integer, ...] = ()
    is_nonnegative: bool = False

    def emit(self, graph: fx.Graph) -> Any:
        pending = [self]
        while pending:
            last = pending[-1]
            if missing := [operand for operand in last.operands if operand.value is None]:
                pending += missing
                continue
            if last.value is None and last.function is not None:
                args = tuple(operand.value for operand in last.operands)
                last.value = graph.call_function(last.function, args)
            pending.pop()
        return self.value


@dataclasses.dataclass
class _Cell:
    """One tensor. An in-place call changes it for all the nodes that return it."""

    integer: _Integer | None


def follow_sizes(
    graph: fx.Graph, wrapped_integers: Container[fx.Node], constants: Mapping[str, Any]
) -> None:
    """`wrapped_integers` put an int in a tensor. `constants` are the program's own, by path."""
    cells: dict[fx.Node, _Cell] = {}
    bypassed: list[fx.Node] = []  # They go, unless something else uses them.
    for node in list(graph.nodes):
        held = cells.get(node.args[0]) if node.args and isinstance(node.args[0], fx.Node) else None
        if node.op == "get_attr":
            cells[node] = _Cell(_constant(node, constants.get(str(node.target))))
        elif node in wrapped_integers:
            cells[node] = _Cell(_number(node.args[0]))
        elif node.target in _TO_NUMBER and held is not None and held.integer is not None:
            _replace(node, held.integer)
            continue
        elif (integer := _calculate(node, cells)) is not None:
            cells[node] = held if held is not None and _is_in_place(node) else _Cell(None)
            cells[node].integer = integer
        else:
            for operand in _exposed(node):
                cells.get(operand, _Cell(None)).integer = None
            bypassed += _pass_dtypes(node)
            continue
        if cells[node].integer is not None:
            bypassed.append(node)
    _erase_unused(bypassed, cells)


def _number(value: Any) -> _Integer:
    is_size = isinstance(value, fx.Node) and value.target in ("size", _aten.numel.default)
    return _Integer(value, is_nonnegative=is_size or (type(value) is int and value >= 0))


def _constant(node: fx.Node, tensor: Any) -> _Integer | None:
    is_integer = torch.is_tensor(tensor) and tensor.dtype == torch.int64 and tensor.dim() == 0
    if not is_integer or tensor.is_meta or any(node in _exposed(user) for user in node.users):
        return None
    return _number(int(tensor))


def _is_in_place(node: fx.Node) -> bool:
    return _name(node).endswith("_")


def _name(node: fx.Node) -> str:
    namespace, _, name = str(getattr(node.target, "overloadpacket", "")).partition(".")
    return name if namespace == "aten" else ""


def _calculate(node: fx.Node, cells: dict[fx.Node, _Cell]) -> _Integer | None:
    name, args, options = _name(node).removesuffix("_"), list(node.args), dict(node.kwargs)
    if (
        name in ("add", "sub", "rsub")
        and (args.pop() if len(args) == 3 else options.pop("alpha", 1)) != 1
    ):
        return None
    operands = [
        cells.get(arg, _Cell(None)).integer
        if isinstance(arg, fx.Node)
        else _number(arg)
        if type(arg) is int
        else None
        for arg in args
    ]
    known = tuple(operand for operand in operands if operand is not None)
    if len(known) < len(args) or not any(isinstance(arg, fx.Node) for arg in args):
        return None
    is_nonnegative = all(operand.is_nonnegative for operand in known)
    rounding = options.pop("rounding_mode", None)
    if name == "div" and (rounding == "floor" or (rounding == "trunc" and is_nonnegative)):
        name = "floor_divide"
    elif name == "rsub":
        name, known = "sub", known[::-1]
    if options or name not in _ARITHMETIC:
        return None
    function = _ARITHMETIC[name]
    return _Integer(None, function, known, is_nonnegative and function in _KEEP_SIGN)


def _parameters(node: fx.Node) -> Iterator[tuple[Any, int | str, Any]]:
    """Each parameter of an operator, where its argument is, and that argument."""
    for index, parameter in enumerate(_torch_private.parameters_of(node.target)):
        if index < len(node.args):
            yield parameter, index, node.args[index]
        elif parameter.name in node.kwargs:
            yield parameter, parameter.name, node.kwargs[parameter.name]


def _exposed(node: fx.Node) -> list[fx.Node]:
    """The operands that a node may write to, or hand on to something that does."""
    if not _torch_private.parameters_of(node.target):
        return node.all_input_nodes
    found: list[fx.Node] = []
    for parameter, _, arg in _parameters(node):
        if parameter.alias_info is not None:
            fx.map_arg(arg, lambda operand: found.append(operand))
    return found


def _replace(node: fx.Node, integer: _Integer) -> None:
    graph, before = node.graph, node.prev
    with graph.inserting_before(node):
        number = integer.emit(graph)
    while (before := before.next) is not node:
        before.meta.update(node.meta)
    for user in list(node.users):
        user.args, user.kwargs = fx.map_arg(  # type: ignore[assignment]
            (user.args, user.kwargs), lambda operand: number if operand is node else operand
        )
    graph.erase_node(node)


def _pass_dtypes(node: fx.Node) -> list[fx.Node]:
    """Returns the nodes that gave `node` a dtype as an int."""
    codes = []
    for parameter, place, arg in list(_parameters(node)):
        is_code = isinstance(arg, fx.Node) and arg.target is _prim.dtype.default
        if is_code and "ScalarType" in str(parameter.real_type):
            with node.graph.inserting_after(arg):
                dtype = node.graph.call_function(getattr, (arg.args[0], "dtype"))
            dtype.meta.update(arg.meta)
            node.update_arg(place, dtype) if isinstance(place, int) else node.update_kwarg(
                place, dtype
            )
            codes.append(arg)
    return codes


def _erase_unused(nodes: list[fx.Node], cells: dict[fx.Node, _Cell]) -> None:
    """An in-place call stays, used or not, as long as anything else reads its tensor."""
    unused = set(nodes)
    holders: dict[int, list[fx.Node]] = {}
    for node in nodes:
        holders.setdefault(id(cells.get(node, node)), []).append(node)
    needed = [node for node in nodes if any(user not in unused for user in node.users)]
    while needed:
        node = needed.pop()
        if node in unused:
            unused.remove(node)
            needed += [*node.all_input_nodes, *holders.pop(id(cells.get(node, node)), ())]
    for node in reversed(dict.fromkeys(nodes)):
        if node in unused:
            node.graph.erase_node(node)
