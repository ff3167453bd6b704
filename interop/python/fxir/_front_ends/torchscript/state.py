"""The weights and attributes of a TorchScript module, moved to a plain one as they are read."""

from __future__ import annotations

import copy
import dataclasses
import re
from collections.abc import Container, Iterator
from typing import Any

import torch
from torch import nn

from fxir import _torch_private
from fxir._front_ends.torchscript.calls import is_container, types_within, written_container

# The submodule that holds the attributes which the program assigns or edits.
VARIABLES = "script_variables"


@dataclasses.dataclass(frozen=True)
class Instance:
    """A TorchScript module as a value. Which one it is, is always known during translation."""

    handle: Any
    path: str

    def path_of(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    @property
    def class_name(self) -> str:
        name = _torch_private.script_class_name(self.handle)
        return re.sub(r"^__torch__\.|___torch_mangle_\d+\.", "", name)


class State:
    def __init__(self, inlined: torch.Graph) -> None:
        """`inlined` is the whole program, which shows what is ever changed."""
        self.root = nn.Module()
        self.constants: dict[str, torch.Tensor] = {}  # By path.
        self._parameters: dict[int, tuple[torch.Tensor, nn.Parameter]] = {}
        self._variables: dict[str, str] = {}
        nodes = list(_all_nodes(inlined))
        self._assigned = {
            f"{_path_of(node.inputsAt(0))}.{node.s('name')}".lstrip(".")
            for node in nodes
            if node.kind() == "prim::SetAttr" and not updates_in_place(node)
        }
        self._attribute_names = {node.s("name") for node in nodes if node.kind() == "prim::GetAttr"}
        self._edited_types = {
            value.type().annotation_str for value in map(written_container, nodes) if value
        }

    def may_be_edited(self, value: torch.Value) -> bool:
        """Whether a list or dict has to be one object at run time, and not a plain argument."""
        if not is_container(value) or value.type().annotation_str not in self._edited_types:
            return False
        return not all(_only_reads(use.user) for use in value.uses())

    def may_hold_edited(self, value: torch.Value) -> bool:
        """Like `may_be_edited`, for a list or dict within a container, a tuple or an Optional."""
        _, *inner = types_within(value.type())
        return any(each.annotation_str in self._edited_types for each in inner)

    def is_assigned(self, owner: Instance, name: str) -> bool:
        return owner.path_of(name) in self._assigned

    def variable(self, owner: Instance, name: str) -> str:
        """The name in the VARIABLES submodule of an attribute that changes."""
        path = owner.path_of(name)
        if path not in self._variables:
            holder = self._parent_of(f"{VARIABLES}.x")
            self._variables[path] = _free_name(holder, path)
            value = owner.handle.getattr(name)
            setattr(
                holder, self._variables[path], value if torch.is_tensor(value) else copy.copy(value)
            )
        return self._variables[path]

    def add_attribute(self, owner: Instance, name: str, value: Any) -> str:
        """Files a tensor or an object under its own path, and returns that."""
        path = owner.path_of(name)
        parent = self._parent_of(path)
        if _torch_private.is_script_parameter(owner.handle, name):
            parent.register_parameter(name, self._as_parameter(value))
        elif torch.is_tensor(value):
            parent.register_buffer(name, value)
        else:
            setattr(parent, name, value)
        return path

    def add_constant(self, hint: str, value: Any) -> str:
        """Files a tensor or an object that is part of the program. Freezing makes weights so."""
        hint = hint.removeprefix("self.")
        hint = hint if hint[0].isalpha() else "constant"
        name = _free_name(self.root, hint, reserved=self._attribute_names)
        if torch.is_tensor(value):
            self.root.register_buffer(name, value)
            self.constants[name] = value
        else:
            setattr(self.root, name, value)
        return name

    def _parent_of(self, path: str) -> nn.Module:
        module = self.root
        for name in path.split(".")[:-1]:
            if not hasattr(module, name):
                module.add_module(name, nn.Module())
            module = getattr(module, name)
        return module

    def _as_parameter(self, tensor: torch.Tensor) -> nn.Parameter:
        """A loaded module's parameters are plain tensors. Tied ones stay tied."""
        if isinstance(tensor, nn.Parameter):
            return tensor
        if id(tensor) not in self._parameters:
            self._parameters[id(tensor)] = tensor, nn.Parameter(tensor, tensor.requires_grad)
        return self._parameters[id(tensor)][1]


def updates_in_place(assignment: torch.Node) -> bool:
    """Whether a prim::SetAttr only ends `self.buffer += x`, and so stores what is there."""
    update = assignment.inputsAt(1).node()
    if not re.fullmatch(r"aten::[a-z]+_", update.kind()):
        return False
    read = update.inputsAt(0).node()
    return (
        read.kind() == "prim::GetAttr"
        and read.s("name") == assignment.s("name")
        and read.inputsAt(0).unique() == assignment.inputsAt(0).unique()
        and read.output().type().kind() == "TensorType"
    )


def _all_nodes(block: Any) -> Iterator[torch.Node]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _all_nodes(inner)


def _path_of(value: torch.Value) -> str:
    """The attributes that lead from the module to `value`; "?" stands for any other object."""
    node = value.node()
    if node.kind() == "prim::GetAttr":
        return f"{_path_of(node.inputsAt(0))}.{node.s('name')}"
    return "" if node.kind() == "prim::Param" else "?"


def _only_reads(node: torch.Node) -> bool:
    """Whether `node` is an operator that makes tensors of a list and keeps no hold on it."""
    return (
        node.kind().startswith("aten::")
        and node.outputsSize() > 0
        and all(output.type().kind() == "TensorType" for output in node.outputs())
        and not written_container(node)
    )


def _free_name(module: nn.Module, hint: str, reserved: Container[str] = ()) -> str:
    name = base = re.sub(r"\W", "_", hint)
    count = 0
    while hasattr(module, name) or name in reserved:
        count += 1
        name = f"{base}_{count}"
    return name
