"""From the module table to torch's modules.

A snapshot is restored without its constructor, as pickle would do it. A layer that was only
described, in C++ or in text, is built by calling its constructor with its settings.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from fxir import _native, _torch_private
from fxir._crossing import contracts, markers, signatures, weight_attributes
from fxir._crossing.decode import Builder
from fxir._crossing.graphs import build_graph, set_graph
from fxir._crossing.read_module import EXAMPLE_INPUTS, UNLISTED
from fxir._error import Error
from fxir._objects.gc_pause import gc_paused
from fxir._objects.names import dotted, importable_name, type_text
from fxir._objects.notes import ATTRIBUTE, GRAPH_ATTRIBUTE, HOOKS


@contextlib.contextmanager
def errors_in(path: str) -> Iterator[None]:
    """Turns any failure into an Error that says which module it was in."""
    where = f"in the module '{path}': " if path else ""
    try:
        yield
    except Error as error:
        raise Error(f"{where}{error}", error.code, error.node) from error.__cause__
    except Exception as error:
        raise Error(f"{where}{type(error).__name__}: {error}", "malformed") from error


class ModuleBuilder:
    def __init__(self, builder: Builder, reuse: Callable[[Any], Any] = lambda native: None):
        """`reuse` gives the module that already stands for an entry of the table, if any."""
        self.builder = builder
        self._reuse = reuse
        self._built: dict[int, nn.Module] = {}
        self._deferred: list[Callable[[], None]] = []

    def build(self, native: _native.Module, path: str = "") -> Any:
        """The module is whole only after `finish`."""
        return self._build(native, path, None)

    def finish(self) -> None:
        """Sets what overrides a method. Until now none was there for torch to call."""
        while self._deferred:
            self._deferred.pop()()

    def members(
        self, native: _native.Module, path: str, made: nn.Module | None = None
    ) -> _torch_private.Members:
        """`made` is the module, if its constructor has given it children of its own."""
        with errors_in(path):
            parameters = {name: self._parameter(arg) for name, arg in native.parameters}
            buffers = {name: arg.decode(self.builder) for name, arg in native.buffers}
        present = _torch_private.members(made).children if made is not None else {}
        children = {
            name: self._build(child, dotted((path, name)), present.get(name))
            for name, child in native.children
        }
        transient = {name for name in buffers if not native.is_persistent(name)}
        return _torch_private.Members(parameters, buffers, children, transient)

    def set_attribute(self, module: nn.Module, name: str, arg: _native.Arg) -> None:
        if _torch_private.is_internal(module, name):
            raise Error(f"'{name}' is part of every module, and cannot be a setting", "malformed")
        value = markers.build(module, arg, self.builder)
        if markers.marked_as(arg) == "guards":
            name = "forward"
        if hasattr(type(module), name):
            self._deferred.append(lambda: vars(module).__setitem__(name, value))
        else:
            vars(module)[name] = value

    def _build(self, native: _native.Module, path: str, present: nn.Module | None) -> Any:
        if native.key in self._built:
            return self._built[native.key]
        if (reused := self._reuse(native)) is not None:
            return reused
        with self.builder.within(native):
            return self.build_anew(native, path, present)

    def build_anew(self, native: _native.Module, path: str, present: nn.Module | None) -> Any:
        """Makes the bare object, then adds weights and children, then settings and hooks."""
        settings = dict(native.settings)
        special = settings.pop("__class__", None)
        if special is not None and markers.marked_as(special) == "as_it_is":
            return special.items[0].decode(self.builder)

        drawn: dict[str, torch.Tensor] = {}
        with errors_in(path):
            kind = self._class_of(native, special)
            is_holder = kind is nn.Module and not native.is_snapshot
            if isinstance(native, _native.GraphModule):
                module = self._with_graph(native, kind)
            elif is_holder and present is not None:  # It only leads to a weight of `present`.
                module = present
            elif native.is_snapshot or is_holder:
                module = _torch_private.blank_module(kind)
            else:
                module, settings = self._construct(native, kind, settings), {}
                drawn = _weights_of(module)
        if module is not present:
            module.training = native.training
        self._built[native.key] = module
        members = self.members(native, path, module)
        unlisted = [name for name in members.children if name.startswith(UNLISTED)]
        self.builder.unlisted = {name: members.children.pop(name) for name in unlisted}
        _torch_private.add_members(module, members)

        with errors_in(path):
            _refuse_partial_weights(module, drawn)
            # A weak reference needs the weight that it refers to.
            for name in sorted(settings, key=lambda name: name == _torch_private.RNN_WEIGHT_REFS):
                self.set_attribute(module, name, settings[name])
            self._add_notes(module, native)
            if special is not None and markers.marked_as(special) == "parametrized":
                _torch_private.parametrize(module)
            _torch_private.finalize(module)
            markers.build_hooks(module, native, self.builder)
        return module

    def _parameter(self, arg: _native.Arg) -> Any:
        value = arg.decode(self.builder)
        if arg.kind == "object" and isinstance(value, torch.Tensor):
            return nn.Parameter(value, value.requires_grad)
        return value

    def _class_of(self, native: _native.Module, special: _native.Arg | None) -> Any:
        if special is not None:
            is_marker = markers.marked_as(special) == "parametrized"
            kind = (special.items[0] if is_marker else special).decode(self.builder)
        else:
            kind = self._class_as_read(native) or self.builder.named(native.type)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise Error(f"{dotted(native.type)} is not a subclass of nn.Module", "malformed")
        if native.origin is None and hasattr(kind, "__del__"):
            raise Error(
                f"{type_text(kind)} has a __del__, which would run on this state", "unsupported"
            )
        return kind

    def _class_as_read(self, native: _native.Module) -> Any:
        """The class that the module had, even if its name has since been given to another."""
        if native.origin is None:
            return None
        kind = _torch_private.declared_class(native.origin)
        return kind if (kind.__module__, kind.__qualname__) == native.type else None

    def _construct(
        self, native: _native.Module, kind: type[nn.Module], settings: dict[str, _native.Arg]
    ) -> nn.Module:
        """Calls the constructor of a layer that was described rather than captured."""
        home = (importable_name(kind) or ("", ""))[0]
        if not (
            home.startswith("torch.nn.modules.") or self.builder.resolver.was_allowed_by_name(home)
        ):
            raise Error(
                f"building a {type_text(kind)} would run its constructor; "
                f"pass allow_imports=['{home}'] to allow that",
                "unsupported",
            )
        if not all(map(_is_plain_data, settings.values())):
            raise Error(
                f"the settings of a new {type_text(kind)} must be plain data", "unsupported"
            )
        arguments = {name: arg.decode(self.builder) for name, arg in settings.items()}
        # Drawing weights that are about to be replaced must not disturb the random stream.
        with torch.random.fork_rng(devices=[], enabled=bool(native.parameters)):
            return kind(**arguments).train(native.training)

    def _with_graph(self, native: _native.GraphModule, kind: type[nn.Module]) -> nn.Module:
        graph = build_graph(native, self.builder)
        module = _torch_private.blank_graph_module(kind, native.name)
        set_graph(module, graph, native, self.builder)
        return module

    def _add_notes(self, module: Any, native: _native.Module) -> None:
        for key, arg in native.meta:
            try:
                if key.startswith(ATTRIBUTE):
                    self.set_attribute(module, key.removeprefix(ATTRIBUTE), arg)
                elif key.startswith(GRAPH_ATTRIBUTE):
                    name, value = key.removeprefix(GRAPH_ATTRIBUTE), arg.decode(self.builder)
                    self._deferred.append(
                        _torch_private.graph_attribute_setter(module, name, value)
                    )
                elif not key.startswith((HOOKS, EXAMPLE_INPUTS, weight_attributes.PREFIX)):
                    vars(module).setdefault("meta", {})[key] = arg.decode(self.builder)
            except (Error, TypeError, ValueError) as error:
                self.builder.drop_metadata(key, str(error))


def _weights_of(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _refuse_partial_weights(module: nn.Module, drawn: dict[str, torch.Tensor]) -> None:
    """C++ takes a weight that the table lacks for None, so the constructor's must not fill in.

    `drawn` are the constructor's weights. A layer that is given none at all is simply a new one.
    """
    weights = _weights_of(module) if drawn else {}
    kept = [name for name, weight in weights.items() if weight is drawn.get(name)]
    missing = [
        name for name in kept if weights[name].is_floating_point() or weights[name].is_complex()
    ]
    if missing and (len(kept) < len(weights) or len(kept) < len(drawn)):
        raise Error(
            f"this {type(module).__name__} was given some of its weights, but not "
            f"{', '.join(map(repr, missing))}; give those too, or a setting that leaves them out, "
            "such as bias=False",
            "invalid_graph",
        )


def _is_plain_data(arg: _native.Arg) -> bool:
    """Whether there is nothing in it whose methods a constructor could be made to call."""
    return arg.kind not in ("object", "opaque handle") and all(map(_is_plain_data, arg.items))


@gc_paused()
def build_module(native: _native.Module, builder: Builder) -> Any:
    modules = ModuleBuilder(builder)
    module = modules.build(native)
    modules.finish()
    if isinstance(native, _native.GraphModule):
        contracts.write(module, native)
        signatures.write(module, native)
    return module
