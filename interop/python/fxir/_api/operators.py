"""The operator table: asking it about a node, and adding definitions to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fxir import _native
from fxir._api.cost import Work
from fxir._api.shapes import CallShapes
from fxir._error import ArgumentError, expect
from fxir._module import GraphModule, native_of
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


class OperatorInfo(NamedTuple):
    """What fxir knows of one operator. `traits` and `effects` are those of any of its overloads."""

    name: str
    overloads: list[str]
    spellings: list[str]
    traits: list[str]
    effects: list[str]
    has_shape_rule: bool
    has_work_rule: bool
    has_evaluation_rule: bool
    has_decomposition: bool


OperatorInfo.__module__ = "fxir"


def list_operators() -> dict[str, OperatorInfo]:
    """ATen's operators, the built-in definitions and those that were registered, by name."""
    return {fields[0]: OperatorInfo(*fields) for fields in _native.list_operators()}


def verify(m: GraphModule, /) -> None:
    """Lints `m`, and checks that each known call fits a signature and its inputs' shapes."""
    _native.verify(native_of(m))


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
    symbolic_shape: Callable[[CallShapes], Any] | None = None,
    traits: str | Sequence[str] = (),
    methods: str | Sequence[str] = (),
    graphs: Sequence[int] = (),
    autocast: str | tuple[str, str] | None = None,
    unknown_effects: bool = False,
    decomposition: Callable[..., Any] | None = None,
) -> None:
    """Tells the operator table about a function, a layer's class or an operator of torch.ops.

    `target` may also be a function's name as FX prints it. A `signature` such as
    "(Tensor(a!) state, float k=1.0) -> Tensor" promises that a call does nothing but what it and
    the other arguments say. `name` instead makes `target` a spelling of the operator of that name,
    with its own `parameters` if they differ. With neither, what is known of `target` stays.

    `writes`, `aliases`, `writes_if` and a str for `random` list parameters: "mean, var". The last
    two are conditions, which hold unless one of their parameters is False, None or 0.

    `shape` and `cost` are rules, which take the place of built-in ones and are given plain
    integers. A `symbolic_shape` is also given symbolic sizes, as `fxir.Expr`.

    `decomposition` computes the same with simpler calls of torch, for `decompose`. It is given the
    call's arguments, with stand-ins for tensors, and may return NotImplemented.

    `traits` are promises to the passes, such as "pointwise" or "view". `methods` are tensors'
    methods that spell it too. `graphs` are the positions of the arguments that are nested graphs.
    `autocast` is "lower", "float32", "widest", "none" or "unknown", or one for a CPU and one for a
    GPU.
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
    expect(
        (Callable, type(None)), "a function", shape=shape, cost=cost, symbolic_shape=symbolic_shape
    )
    expect((Callable, type(None)), "a function", decomposition=decomposition)
    expect(Sequence, "a sequence", traits=traits, methods=methods, graphs=graphs)
    if shape is not None and symbolic_shape is not None:
        raise ArgumentError("give either `shape` or `symbolic_shape`, which takes integers too")
    definition = definition_for(target, name, parameters)
    if signature is not None:
        definition.signature(signature)
    if in_place_flag:
        definition.in_place_flag(in_place_flag)
    if writes:
        definition.writes(writes, writes_if)
    if aliases:
        definition.aliases(aliases)
    if random:
        definition.random(random if isinstance(random, str) else "")
    if checks:
        definition.checks()
    if changes_modes:
        definition.changes_modes()
    if unknown_effects:
        definition.unknown_effects()
    for trait in _words(traits):
        definition.has_trait(trait)
    for method in _words(methods):
        definition.method(method, parameters)
    definition.runs_graphs(list(graphs))
    if autocast is not None:
        definition.autocasts(*_autocast_policies(autocast))
    if shape is not None:
        definition.shape(shape)
    if symbolic_shape is not None:
        definition.symbolic_shape(symbolic_shape)
    if cost is not None:
        definition.cost(cost)
    if decomposition is not None:
        from fxir._api.traced_rule import traced_rule

        _native.set_decomposition(definition, traced_rule(decomposition))
    _native.register_operator(definition)


def _words(given: str | Sequence[str]) -> Sequence[str]:
    return given.replace(",", " ").split() if isinstance(given, str) else given


def _autocast_policies(autocast: Any) -> tuple[_native.Autocast, _native.Autocast]:
    try:
        on_cpu, on_gpu = (autocast, autocast) if isinstance(autocast, str) else autocast
        return _native.Autocast[on_cpu], _native.Autocast[on_gpu]
    except (KeyError, TypeError, ValueError):
        known = ", ".join(_native.Autocast.__members__)
        raise ArgumentError(f"`autocast` must be one of {known}, or a pair of these") from None


def definition_for(target: Any, name: str | None = None, parameters: str = "") -> _native.Operator:
    """A definition for the operator `name` that has `target` among its spellings.

    By default that is the operator that `target` already spells, or a new one of its own name.
    """
    spelling, schema = spelling_of(target)
    is_layer = isinstance(target, type) and hasattr(target, "forward")
    known = _native.operator_name(is_layer, spelling, schema)
    if not known and spelling.startswith("torch.ops.") and spelling.count(".") > 2:
        known = "::".join(spelling.split(".")[2:4])
    definition = _native.Operator(name or known or spelling)
    if parameters or not known or name not in (None, known):
        (definition.module if is_layer else definition.function)(spelling, parameters)
    return definition


def spelling_of(target: Any) -> tuple[str, str]:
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
