"""Translates TorchScript's IR to a torch.fx graph, which `from_fx` then reads like any other.

A TorchScript value becomes an FX argument: a node, or a constant, tuple or list that needs none.
Methods are inlined here and not by torch, so that each node knows the module call that made it.
"""

from __future__ import annotations

import collections
import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx, nn

from fxir import _torch_private, runtime
from fxir._error import ArgumentError, Error
from fxir._front_ends import training_flag
from fxir._front_ends.torchscript.calls import Call, Unsupported, call_for, named_tuple_call
from fxir._front_ends.torchscript.sizes import follow_sizes
from fxir._front_ends.torchscript.state import VARIABLES, Instance, State, updates_in_place

_PLAIN = (type(None), bool, int, float, complex, str, torch.device)

# By `Value.unique()`, for one call of one method.
_Values = dict[int, Any]


class _Region:
    """An FX graph in the making. What it uses from an outer one becomes a placeholder."""

    def __init__(self, root: nn.Module, outer: _Region | None = None) -> None:
        self.graph = fx.Graph()
        self.root = root
        self.outer = outer
        self.captured: dict[fx.Node, fx.Node] = {}
        self._last_placeholder: fx.Node | None = None

    def placeholder(self, name: str, *default: Any) -> fx.Node:
        last = self._last_placeholder
        with self.graph.inserting_after(last) if last else self.graph.inserting_before(None):
            node = self.graph.create_node("placeholder", name, default)
        node.target = name if self.outer is None else node.name
        self._last_placeholder = node
        return node

    def use(self, arg: Any) -> Any:
        return fx.map_arg(arg, self._own)

    def take_operands(self, operands: Sequence[fx.Node]) -> None:
        """Makes these outer nodes the last parameters, in this order."""
        for placeholder in [self._own(operand) for operand in operands]:
            if self._last_placeholder not in (None, placeholder):
                self._last_placeholder.append(placeholder)  # type: ignore[union-attr]
            self._last_placeholder = placeholder

    def _own(self, node: fx.Node) -> fx.Node:
        if node.graph is self.graph:
            return node
        if node not in self.captured:
            self.captured[node] = self.placeholder(node.name)
        return self.captured[node]


class _Translator:
    def __init__(self, inlined: torch.Graph) -> None:
        self._state = State(inlined)
        self._top = self._region = _Region(self._state.root)
        self._attributes: dict[str, fx.Node] = {}
        self._scope: dict[str, tuple[str, str]] = {}
        self._calls: collections.Counter[str] = collections.Counter()
        self._blocks = 0
        self._wrapped_integers: set[fx.Node] = set()
        self._saved_grad_modes: list[fx.Node] = []
        self._training_readers: dict[str, None] = {}

    def translate(self, function: Any, owner: Instance | None, name: str) -> fx.GraphModule:
        args: list[Any] = [owner] if owner else []
        for parameter in function.schema.arguments[len(args) :]:
            default = [parameter.default_value] if parameter.has_default_value() else []
            args.append(self._top.placeholder(parameter.name, *default))
        results = self._inline(function.graph, args)
        self._top.graph.output(results[0] if len(results) == 1 else tuple(results))
        follow_sizes(self._top.graph, self._wrapped_integers, self._state.constants)
        training_flag.warn(self._training_readers)
        return fx.GraphModule(self._state.root, self._top.graph, name)

    def _inline(self, block: Any, args: Sequence[Any], values: _Values | None = None) -> list[Any]:
        """Adds the nodes of a graph or block to the current region, and returns its results."""
        values = {} if values is None else values
        values.update(zip((value.unique() for value in block.inputs()), args, strict=True))
        for node in block.nodes():
            try:
                results = self._node(node, [values[x.unique()] for x in node.inputs()], values)
            except Unsupported as cause:
                raise _refusal(node, str(cause)) from None
            values.update(zip((value.unique() for value in node.outputs()), results, strict=False))
        return [values[value.unique()] for value in block.outputs()]

    def _node(self, node: torch.Node, args: list[Any], values: _Values) -> Sequence[Any]:
        match node.kind():
            case "prim::Constant":
                return [self._constant(node.output())]
            case "prim::GetAttr":
                return [self._get_attribute(node, args[0])]
            case "prim::SetAttr":
                self._set_attribute(node, *args)
                return []
            case "prim::CallMethod" if isinstance(args[0], Instance):
                return self._call_module(args[0], node.s("name"), args)
            case "prim::CallMethod" | "prim::CallFunction":
                return self._inline(_inlined_call(node), args)
            case "prim::If":
                return self._branch(node, args[0], values)
            case "prim::Loop":
                return self._loop(node, args, values)
            case "prim::Enter" | "prim::Exit":
                self._switch_grad_mode(node)
                return [None]
            case "prim::Uninitialized":
                return [None]
            case (
                "prim::unchecked_cast"
                | "prim::unchecked_unwrap_optional"
                | "aten::_unwrap_optional"
            ):
                return args
            case "prim::TupleUnpack" | "prim::ListUnpack":
                return self._unpack(node, args[0])
            case "prim::TupleConstruct":
                call = named_tuple_call(node.output().type(), args)
                return [self._emit(call) if call else tuple(args)]
            case "prim::ListConstruct":
                return [self._container(node.output(), args)]
            case "prim::DictConstruct":
                return [self._dict(node.output(), list(zip(args[::2], args[1::2], strict=True)))]
            case "prim::EnumName" | "prim::EnumValue":
                field = node.kind().removeprefix("prim::Enum").lower()
                return [self._emit(Call(getattr, (args[0], field), is_foldable=True))]
        result = self._emit(call_for(node, args))
        if node.kind() == "prim::NumToTensor" and node.inputsAt(0).type().kind() == "IntType":
            self._wrapped_integers.add(result)
        return [result] if node.outputsSize() == 1 else self._unpack(node, result)

    # ---- Values.

    def _emit(self, call: Call) -> Any:
        args = [self._emit(arg) if isinstance(arg, Call) else arg for arg in call.args]
        if call.is_foldable and callable(call.target) and _is_foldable(call.target, args):
            try:
                return call.target(*args)
            except (ArithmeticError, LookupError, TypeError):
                pass  # It is for the program to fail, and only if it gets here.
        if any(isinstance(arg, Instance) for arg in args):
            raise Unsupported("it takes a module as a value")
        region = self._region
        op = "call_method" if isinstance(call.target, str) else "call_function"
        node = region.graph.create_node(
            op, call.target, region.use(tuple(args)), region.use(call.kwargs)
        )
        if self._scope:
            node.meta["nn_module_stack"] = dict(self._scope)
        return args[0] if call.returns_self else node

    def _unpack(self, node: torch.Node, sequence: Any) -> list[Any]:
        return [
            self._emit(Call(operator.getitem, (sequence, index), is_foldable=True))
            if output.uses()
            else None
            for index, output in enumerate(node.outputs())
        ]

    def _container(self, value: torch.Value, items: Any) -> Any:
        return (
            self._emit(Call(type(items), (items,))) if self._state.may_be_edited(value) else items
        )

    def _dict(self, value: torch.Value, entries: list[tuple[Any, Any]]) -> Any:
        if any(isinstance(key, fx.Node) for key, _ in entries):
            return self._emit(Call(dict, (entries,)))
        return self._container(value, dict(entries))

    def _constant(self, value: torch.Value) -> Any:
        if value.type().kind() == "FunctionType":
            return None  # Its calls are inlined.
        constant, name = value.toIValue(), value.debugName()
        if constant is not None and self._state.may_hold_edited(value):  # A frozen attribute.
            return self._fetch(self._state.add_constant(name, constant))
        return self._container(value, self._literal(constant, name))

    def _literal(self, constant: Any, name: str) -> Any:
        if isinstance(constant, (*_PLAIN, enum.Enum)):
            return constant
        if isinstance(constant, dict):
            return {key: self._literal(item, name) for key, item in constant.items()}
        if isinstance(constant, (list, tuple)):
            items = [self._literal(item, name) for item in constant]
            return items if isinstance(constant, list) else tuple(items)
        return self._fetch(self._state.add_constant(name, constant))

    def _fetch(self, path: str) -> fx.Node:
        """Only the outermost graph holds state; it hands it on to the others."""
        if path not in self._attributes:
            self._attributes[path] = self._top.graph.create_node("get_attr", path)
        return self._attributes[path]

    # ---- Modules and objects.

    def _get_attribute(self, node: torch.Node, owner: Any) -> Any:
        name = node.s("name")
        if not isinstance(owner, Instance):
            return self._emit(Call(getattr, (owner, name)))
        if (
            self._state.is_assigned(owner, name)
            or self._state.may_be_edited(node.output())
            or self._state.may_hold_edited(node.output())
        ):
            variable = self._state.variable(owner, name)
            return self._emit(Call(getattr, (self._fetch(VARIABLES), variable)))
        if name == "training":
            self._training_readers[owner.class_name.rpartition(".")[2]] = None
        value = owner.handle.getattr(name)
        if _torch_private.is_script_handle(value):
            return Instance(value, owner.path_of(name))
        if isinstance(value, (*_PLAIN, enum.Enum, list, tuple, dict)):
            return self._literal(value, owner.path_of(name))
        return self._fetch(self._state.add_attribute(owner, name, value))

    def _set_attribute(self, node: torch.Node, owner: Any, value: Any) -> None:
        name = node.s("name")
        if isinstance(owner, Instance):
            if updates_in_place(node) and not self._state.is_assigned(owner, name):
                return
            name = self._state.variable(owner, name)
            owner = self._fetch(VARIABLES)
        elif _is_no_grad(node.inputsAt(0)):
            return
        self._emit(Call(setattr, (owner, name, value)))

    def _call_module(self, module: Instance, method: str, args: list[Any]) -> list[Any]:
        graph = _torch_private.script_method(module.handle, method).graph
        running = next(reversed(self._scope.values()), ("",))[0]
        if module.path == running:
            return self._inline(graph, args)
        count = self._calls[module.path]
        self._calls[module.path] += 1
        key = f"{module.path}@{count}" if count else module.path
        self._scope[key] = (module.path, module.class_name)
        results = self._inline(graph, args)
        del self._scope[key]
        return results

    def _switch_grad_mode(self, node: torch.Node) -> None:
        if not _is_no_grad(node.inputsAt(0)):
            raise Unsupported("of the context managers, only torch.no_grad is translated")
        if node.kind() == "prim::Enter":
            self._saved_grad_modes.append(self._emit(Call(torch.is_grad_enabled, ())))
            self._emit(Call(_torch_private.set_grad_enabled_function(), (False,)))
        else:
            mode = self._saved_grad_modes.pop()
            self._emit(Call(_torch_private.set_grad_enabled_function(), (mode,)))

    # ---- Control flow.

    def _branch(self, node: torch.Node, condition: Any, values: _Values) -> Sequence[Any]:
        blocks = list(node.blocks())
        if isinstance(condition, bool):
            return self._inline(blocks[0 if condition else 1], [], values)
        regions = [self._nested(block, values) for block in blocks]
        operands = tuple(regions[0].captured | regions[1].captured)
        then, otherwise = self._attach(regions, ["then", "else"], operands)
        result = self._emit(Call(runtime.branch, (condition, then, otherwise, operands)))
        return self._unpack(node, result)

    def _loop(self, node: torch.Node, args: list[Any], values: _Values) -> Sequence[Any]:
        max_trips, condition, *carried = args
        region = self._nested(next(iter(node.blocks())), values)
        operands = tuple(region.captured)
        (body,) = self._attach([region], ["body"], operands)
        call = Call(runtime.loop, (body, max_trips, condition, tuple(carried), operands))
        return self._unpack(node, self._emit(call))

    def _nested(self, block: Any, values: _Values) -> _Region:
        outer = self._region
        region = self._region = _Region(nn.Module(), outer)
        args = [region.placeholder(_parameter_name(value)) for value in block.inputs()]
        results = self._inline(block, args, values)
        if any(isinstance(result, Instance) for result in results):
            raise Unsupported("it chooses a module at run time")
        region.graph.output(region.use(tuple(results)))
        follow_sizes(region.graph, self._wrapped_integers, {})
        self._region = outer
        return region

    def _attach(
        self, regions: list[_Region], roles: list[str], operands: tuple[fx.Node, ...]
    ) -> list[fx.Node]:
        """Makes each region a submodule of the current one, and fetches it."""
        root = self._region.root
        while any(hasattr(root, f"{role}_graph_{self._blocks}") for role in roles):
            self._blocks += 1
        nodes = []
        for region, role in zip(regions, roles, strict=True):
            region.take_operands(operands)
            name = f"{role}_graph_{self._blocks}"
            root.add_module(name, fx.GraphModule(region.root, region.graph))
            nodes.append(self._region.graph.create_node("get_attr", name))
        self._blocks += 1
        return nodes


def _is_foldable(function: Callable[..., Any], args: Sequence[Any]) -> bool:
    """The nodes inside a tuple or list do not matter to what looks only at the container."""
    return not any(isinstance(arg, fx.Node) for arg in args) and (
        function is not runtime.format_text or all(isinstance(arg, _PLAIN) for arg in args)
    )


def _is_no_grad(value: torch.Value) -> bool:
    return str(value.type().annotation_str).endswith("autograd.grad_mode.no_grad")


def _parameter_name(value: torch.Value) -> str:
    name = value.debugName().partition(".")[0]
    return name if name.isidentifier() else "value"


def _inlined_call(node: torch.Node) -> torch.Graph:
    """A graph that takes the inputs of a call of a function or method, and holds its body."""
    graph = _torch_private.inline_script_call(node)
    if any(inner.kind() == node.kind() for inner in graph.nodes()):
        raise Unsupported("what it calls is not written in TorchScript")
    return graph


def _refusal(node: torch.Node, cause: str) -> Exception:
    kind = node.kind()
    name = f"{kind} '{node.pyname()}'" if kind == "prim::PythonOp" else kind  # type: ignore[attr-defined]
    place = str(node.sourceRange()).strip().partition("\n")[0]
    return Error(
        f"cannot translate the TorchScript node {name}{f' ({place})' if place else ''}: {cause}; "
        "capture the original model with fxir.capture instead",
        "unsupported",
    )


def to_graph_module(module: Any) -> fx.GraphModule:
    if isinstance(module, torch.jit.ScriptFunction):
        function: Any = module  # torch's stubs give its properties as methods.
        return _Translator(function.inlined_graph).translate(function, None, function.name)
    if not isinstance(module, torch.jit.ScriptModule):
        raise ArgumentError(
            f"expected a scripted, traced or frozen module, not {type(module).__name__}; "
            "fxir.capture takes a plain one"
        )
    owner = Instance(_torch_private.script_handle(module), "")
    if not hasattr(module, "graph") or _torch_private.has_forward_hooks(module):
        raise Error(
            f"cannot translate the TorchScript module {owner.class_name}: it needs a compiled "
            "`forward`, and no hooks of its own",
            "unsupported",
        )
    forward = _torch_private.script_method(owner.handle, "forward")
    name = owner.class_name.rpartition(".")[2]
    gm = _Translator(forward.inlined_graph).translate(forward, owner, name)
    return gm.train(getattr(module, "training", False))
