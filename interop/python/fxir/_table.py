"""The half of `fxir.GraphModule` that stands in for nn.Module: layers, weights and attributes."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import types
from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

from fxir import _hooks, _native
from fxir._error import ArgumentError, Error, expect, expect_flags
from fxir._live.copies import note_weight_handed_out, stop_sharing
from fxir._live.links import AssignedAttributes, set_part, take_edits_along
from fxir._objects.borrowing import Borrowed
from fxir._objects.notes import ATTRIBUTE, Notes
from fxir._objects.resolve import torch_private

if TYPE_CHECKING:
    import torch

    from fxir._crossing.read_module import ModuleReader

_of_module = functools.partial(Borrowed, "torch.nn", "Module")

# Attributes that each of FX's modules has, and that `from_fx` leaves out while they are None.
_DEFAULTS = dict.fromkeys(("shape_env", "_tracer_cls", "_tracer_extras"))


class ModuleTable:
    """What it hands out is live: assigning to a layer, or writing a weight, changes the table."""

    _graph: _native.Graph
    _native: _native.GraphModule
    _class: type  # Made when `__class__` is first read.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on, so that torch takes this for an nn.Module.

        Deriving from nn.Module would import torch. As in FX, the class has the module's name.
        """
        module = getattr(getattr(sys.modules.get("torch"), "nn", None), "Module", None)
        if module is None or "_native" not in vars(self):
            return type(self)
        if "_class" not in vars(self):
            own = type(self)
            members = {"__module__": "fxir", "__new__": lambda _, *a, **kw: own(*a, **kw)}
            vars(self)["_class"] = type(self._native.name, (own, module), members)
        return vars(self)["_class"]

    # ---- By path.

    def add_submodule(self, target: str, m: torch.nn.Module | ModuleTable) -> bool:
        """Puts a layer or a nested graph at a dotted path, in place of what is there."""
        expect(str, "a path", target=target)
        if not _is_module(m):
            raise ArgumentError(
                f"a submodule must be an nn.Module or a GraphModule, not {type(m).__name__}"
            )
        with self._changing(target):
            native = m._native if isinstance(m, ModuleTable) else self._reader().read(m)
            self._native.add_submodule(target, native)
        return True

    def add_module(self, name: str, module: torch.nn.Module | ModuleTable | None) -> None:
        expect(str, "a name", name=name)
        if module is None:
            with self._changing(name):
                self._native.add_setting(name, _native.Arg())
        else:
            self.add_submodule(name, module)

    register_module = add_module

    def get_submodule(self, target: str) -> Any:
        """The live layer or the nested GraphModule at a dotted path."""
        expect(str, "a path", target=target)
        stop_sharing(self)
        take_edits_along(self._native, target)
        native = self._native.find_submodule(target)
        if native is None:
            raise AttributeError(f"there is no submodule '{target}'")
        if isinstance(native, _native.GraphModule):
            return _hooks.GraphModule._wrap(native)
        from fxir._live.layers import layer_of

        return layer_of(self._native, native)

    def delete_submodule(self, target: str) -> bool:
        expect(str, "a path", target=target)
        with self._changing(target):
            return self._native.find_submodule(target) is not None and self._native.delete(target)

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        """As nn.Module's, but `name` may be a dotted path."""
        expect(str, "a path", name=name)
        with self._changing(name):
            self._native.add_parameter(name, self._reader().weight("param", param))

    def register_buffer(
        self, name: str, tensor: torch.Tensor | None, persistent: bool = True
    ) -> None:
        """As nn.Module's, but `name` may be a dotted path."""
        expect(str, "a path", name=name)
        expect_flags(persistent=persistent)
        with self._changing(name):
            self._native.add_buffer(name, self._reader().weight("tensor", tensor), persistent)

    def get_attribute(self, target: str) -> Any:
        """The parameter, buffer or setting at a dotted path, such as "conv.kernel_size"."""
        expect(str, "a path", target=target)
        take_edits_along(self._native, target)
        arg = self._native.find_attribute(target)
        if arg is None:
            raise AttributeError(f"there is no parameter, buffer or setting '{target}'")
        if unshared := [t for t in _tensors_in(arg) if t.origin is None and t.has_data]:
            from fxir._live.layers import share_weights

            share_weights(self._native, unshared)
            return self.get_attribute(target)
        return self._graph._decode(arg)

    get_parameter = get_buffer = get_attribute

    @contextlib.contextmanager
    def _changing(self, path: str) -> Iterator[None]:
        """For a change of the table, which the live layers on the way there then show."""
        take_edits_along(self._native, path)
        yield
        self._native.erase_meta(ATTRIBUTE + path)
        if layers := sys.modules.get("fxir._live.layers"):  # Otherwise there are none.
            layers.follow_table_along(self._native, path)

    def _show_changes(self) -> None:
        """For after native work, whose changes the layers that were handed out then show."""
        if layers := sys.modules.get("fxir._live.layers"):
            layers.follow_table(self._native)

    def _reader(self) -> ModuleReader:
        return _hooks.LinkingReader(self._native)

    # ---- As attributes.

    @property
    def training(self) -> bool:
        return self._native.training

    @training.setter
    def training(self, mode: bool) -> None:
        expect_flags(training=mode)
        self._native.training = mode

    @property
    def meta(self) -> MutableMapping[str, Any]:
        """What passes note of the module as a whole. It is saved where it is plain data."""
        return Notes(self._native)

    @meta.setter
    def meta(self, entries: Mapping[str, Any]) -> None:
        expect(Mapping, "a dict", meta=entries)
        Notes(self._native).replace(entries)

    def __getattr__(self, name: str) -> Any:
        if "_native" in vars(self) and not name.startswith("__") and "." not in name:
            take_edits_along(self._native, "")
            kind, attributes = self._native.kind_of(name), Notes(self._native, ATTRIBUTE)
            if kind == "child":
                return self.get_submodule(name)
            if kind in ("", "setting") and name in attributes:
                return attributes[name]
            if kind:
                stop_sharing(self)
                value = self.get_attribute(name)
                if _is_torchs(value, "Tensor"):
                    note_weight_handed_out(self)
                return value
            if name in _DEFAULTS:
                return _DEFAULTS[name]
            if name.startswith("_") and (private := torch_private()):
                if name in private.MODULE_INTERNALS:
                    return getattr(self._holder(), name)
                if (member := private.module_member(name)) is not None:
                    return types.MethodType(member, self) if callable(member) else member
        raise AttributeError(f"'GraphModule' object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        own = getattr(type(self), name, None)
        if isinstance(own, Borrowed) or name in ("forward", "train", "eval"):
            raise Error(f"'{name}' cannot be replaced here; replace it on the result of to_fx")
        if own is not None or name in ("_native", "_graph") or "_native" not in vars(self):
            if _is_module(value) and own is not None:
                raise Error(f"'{name}' is a method of every GraphModule; use add_submodule")
            return super().__setattr__(name, value)
        if (
            name.startswith("_")
            and (private := torch_private())
            and name in private.MODULE_INTERNALS
        ):
            return setattr(self._holder(), name, value)
        take_edits_along(self._native, "")
        self._assign(name, value, self._native.kind_of(name))

    def _assign(self, name: str, value: Any, kind: str) -> None:
        """By nn.Module's rules. `kind` is that of the entry that has the name now."""
        if _is_torchs(value, "nn.Parameter") or (kind == "parameter" and value is None):
            self.register_parameter(name, value)
        elif kind == "parameter":
            raise ArgumentError(f"'{name}' is a parameter, so it takes an nn.Parameter or None")
        elif _is_module(value) or kind == "child":
            self.add_module(name, value)
        elif _is_torchs(value, "nn.Buffer"):
            self.register_buffer(name, value, value.persistent)
        elif kind == "buffer":
            self.register_buffer(name, value, self._native.is_persistent(name))
        elif kind == "setting" or _is_torchs(value, "Tensor"):
            encoder = _native.Encoder()
            encoder.remember_tensors(self._native)
            with self._changing(name):
                self._native.add_setting(name, encoder.constant(value))
        else:
            Notes(self._native, ATTRIBUTE)[name] = value
            set_part(self._native, AssignedAttributes, AssignedAttributes())

    def _take_stray_attributes(self) -> None:
        """Assigns those that were put straight into `__dict__`, where nothing would find them."""
        for name in [name for name in vars(self) if name not in ("_native", "_graph", "_class")]:
            if not hasattr(type(self), name):
                setattr(self, name, vars(self).pop(name))

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            return super().__delattr__(name)
        with self._changing(name):
            if not self._native.delete(name) and name not in Notes(self._native, ATTRIBUTE):
                raise AttributeError(f"'GraphModule' object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        native = self._native
        tables = (native.children, native.parameters, native.buffers, native.settings)
        names = {name for table in tables for name, _ in table} | {*Notes(native, ATTRIBUTE)}
        return [*dir(type(self)), *filter(str.isidentifier, names)]

    # ---- As a whole. nn.Module's methods find its private tables in the holder.

    def _holder(self) -> torch.nn.Module:
        from fxir._live.layers import layer_of

        stop_sharing(self)
        return layer_of(self._native, self._native)

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        """This module and each below it, as `get_submodule` gives it."""
        expect(set | None, "a set", memo=memo)
        expect(str, "a str", prefix=prefix)
        expect_flags(remove_duplicate=remove_duplicate)
        import torch

        _hooks.admit_to_fx()  # Every fx.Interpreter starts by calling this.
        this: Any = self
        return torch.nn.Module.named_modules(this, memo, prefix, remove_duplicate)

    def train(self, mode: bool = True) -> Any:
        """As nn.Module's. The mode that a graph was captured in stays in its calls' arguments."""
        expect_flags(mode=mode)
        if self._native.kind_of("train"):
            raise NotImplementedError("an exported module keeps the mode in which it was exported")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Any:
        return self.train(False)

    modules = _of_module()
    children = _of_module()
    named_children = _of_module()
    set_submodule = _of_module()
    apply = _of_module()

    parameters = _of_module()
    named_parameters = _of_module()
    buffers = _of_module()
    named_buffers = _of_module()
    state_dict = _of_module()
    load_state_dict = _of_module()
    requires_grad_ = _of_module()
    zero_grad = _of_module()

    float = _of_module()
    double = _of_module()
    half = _of_module()
    bfloat16 = _of_module()

    register_forward_hook = _of_module()
    register_forward_pre_hook = _of_module()
    register_state_dict_pre_hook = _of_module()
    register_state_dict_post_hook = _of_module()
    register_load_state_dict_pre_hook = _of_module()
    register_load_state_dict_post_hook = _of_module()


def _is_torchs(value: Any, name: str) -> bool:
    """Whether it is an instance of this class of torch's, which is not imported to find out."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, operator.attrgetter(name)(torch))


def _is_module(value: Any) -> bool:
    return isinstance(value, ModuleTable) or _is_torchs(value, "nn.Module")


def _tensors_in(arg: _native.Arg) -> Iterator[_native.Tensor]:
    if arg.kind == "tensor":
        yield arg.as_tensor()
    for item in arg.items:
        yield from _tensors_in(item)
