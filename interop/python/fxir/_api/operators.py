"""The operator table: asking it about a node, and adding rows to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from fxir import _native
from fxir._api.cost import Work
from fxir._api.shapes import CallShapes
from fxir._error import ArgumentError, expect
from fxir._objects import names
from fxir._objects.resolve import torch_private


class Call(NamedTuple):
    """What a node calls, whichever way it is spelled.

    `name` is the operator's ("add" for `add_`, `+` and `aten.add.Tensor`), or None if it is
    unknown. `args` go by ATen's names, with defaults and a layer's weights filled in.
    """

    name: str | None
    args: dict[str, Any]
    is_in_place: bool
    is_out: bool
    effects: _native.Effects


Call.__module__ = "fxir"


def resolve_call(node: _native.Node) -> Call:
    """Looks a node up in the operator table."""
    expect(_native.Node, "a fxir.Node", node=node)
    name, *rest = _native.resolve_call(node)
    return Call(name or None, *rest)


def register_operator(
    target: Any,
    signature: str | None = None,
    *,
    name: str | None = None,
    parameters: str = "",
    in_place_flag: str = "",
    writes: str = "",
    writes_if: str = "",
    aliases: str = "",
    random: bool | str = False,
    checks: bool = False,
    changes_modes: bool = False,
    shape: Callable[[CallShapes], Any] | None = None,
    cost: Callable[[CallShapes], Work] | None = None,
) -> None:
    """Tells the operator table about a function, a layer's class or an operator of torch.ops.

    `target` may also be a function's name as FX prints it. A `signature` such as
    "(Tensor(a!) state, float k=1.0) -> Tensor" promises that a call does nothing but what it and
    the other arguments say. `name` instead makes `target` a spelling of the operator of that name,
    with its own `parameters` if they differ. With neither, what is known of `target` stays.

    `writes`, `aliases`, `writes_if` and a str for `random` list parameters: "mean, var". The last
    two are conditions, which hold unless one of their parameters is False, None or 0.

    `shape` and `cost` are rules, which take the place of built-in ones.
    """
    expect(str | None, "a str", signature=signature, name=name, parameters=parameters)
    expect(
        str | None,
        "a str",
        in_place_flag=in_place_flag,
        writes=writes,
        writes_if=writes_if,
        aliases=aliases,
    )
    expect((Callable, type(None)), "a function", shape=shape, cost=cost)
    row = row_for(target, name, parameters)
    if signature is not None:
        row.signature(signature)
    if in_place_flag:
        row.in_place_flag(in_place_flag)
    if writes:
        row.writes(writes, writes_if)
    if aliases:
        row.aliases(aliases)
    if random:
        row.random(random if isinstance(random, str) else "")
    if checks:
        row.checks()
    if changes_modes:
        row.changes_modes()
    _native.set_rules(row, shape, cost)
    _native.register_operator(row)


def row_for(target: Any, name: str | None = None, parameters: str = "") -> _native.Operator:
    """A row for the operator `name` that has `target` among its spellings.

    By default that is the operator that `target` already spells, or a new one of its own name.
    """
    spelling, schema = _spelling_of(target)
    is_layer = isinstance(target, type) and hasattr(target, "forward")
    known = _native.operator_name(is_layer, spelling, schema)
    if not known and spelling.startswith("torch.ops.") and spelling.count(".") > 2:
        known = "::".join(spelling.split(".")[2:4])
    row = _native.Operator(name or known or spelling)
    if parameters or not known or name not in (None, known):
        (row.module if is_layer else row.function)(spelling, parameters)
    return row


def _spelling_of(target: Any) -> tuple[str, str]:
    """The name under which a graph calls `target`, and its schema if it has one."""
    if isinstance(target, str):
        return target, ""
    if private := torch_private():
        target = private.unwrap_custom_op(target)
    printed, _, schema, stand_in = names.describe_target(target)
    if stand_in is None and not isinstance(target, type):
        return printed, schema
    if importable := names.importable_name(target):
        return names.dotted(importable), ""
    raise ArgumentError(
        f"cannot register {target!r}, which has no importable name; "
        "define it at the top level of a module"
    )
