"""The parts of a module that refer to the module itself, and torch's own closures.

Copied as they are, they would go on referring to the original. Each is stored as a marker that
says what it is, and is made anew for the module that is rebuilt.
"""

import types
from typing import Any, NoReturn

from torch import nn

from fxir import _native, _torch_private
from fxir._crossing import guards
from fxir._crossing.decode import Builder
from fxir._native import Arg, Encoder

# In a module's hooks: it has the input checks of `ExportedProgram.module()`.
EXPORT_CHECKS = "_export_input_checks"


def marker(name: str, *state: Arg) -> Arg:
    return Arg.instance(("fxir", name), list(state))


def marked_as(arg: Arg) -> str | None:
    return arg.reference.removeprefix("fxir.") if arg.kind == "object" else None


def _refuse_mode_switch(self: nn.Module, mode: bool = True) -> NoReturn:
    raise NotImplementedError("an exported module keeps the mode in which it was exported")


def _waiting_input_check(module: nn.Module, args: Any) -> None:
    """Stands for export's check in a lifted module, whose arguments that one would refuse."""


def _is_input_check(hook: Any) -> bool:
    return hook is _waiting_input_check or _torch_private.is_exports_input_check(hook)


def read(module: nn.Module, name: str, value: Any, encoder: Encoder) -> Arg:
    """An attribute or a hook of `module`."""
    if isinstance(value, types.MethodType) and value.__self__ is module:
        function = value.__func__
        if function is _refuse_mode_switch or _torch_private.is_exports_mode_switch(function):
            return marker("mode_switch")
        return marker("method", encoder.constant(function))
    if wrapped := _torch_private.unwrap_hook(value):
        return marker("wrapped_hook", *map(encoder.constant, wrapped))
    if name == _torch_private.RNN_WEIGHT_REFS and isinstance(module, nn.RNNBase):
        return marker("weight_refs")
    return encoder.constant(value)


def build(module: nn.Module, arg: Arg, builder: Builder) -> Any:
    match marked_as(arg):
        case "mode_switch":
            return types.MethodType(_refuse_mode_switch, module)
        case "method":
            return types.MethodType(arg.items[0].decode(builder), module)
        case "wrapped_hook":
            hook, with_module = (item.decode(builder) for item in arg.items)
            return _torch_private.wrap_hook(hook, module if with_module is True else None)
        case "weight_refs":
            return _torch_private.rnn_weight_refs(module)
        case "guards":
            pairs = (guard.items for guard in arg.items)
            return guards.build([(test, str(text.decode(builder))) for test, text in pairs])
    return arg.decode(builder)


def read_guards(function: Any, parent: nn.Module | None, encoder: Encoder) -> Arg | None:
    """The `forward` of an export's `_guards_fn`, or None if it cannot be parsed."""
    try:
        names = guards.input_names(parent) if parent else []
    except (KeyError, TypeError, ValueError):
        names = []
    found = guards.read(function, names)
    if found is None:
        return None
    return marker("guards", *map(encoder.constant, found))


def read_hooks(module: nn.Module, native: _native.Module, encoder: Encoder) -> None:
    for table, hooks in _torch_private.hooks_of(module).items():
        if any(_is_input_check(hook) for hook, _ in hooks):
            native.set_hook(EXPORT_CHECKS, encoder.constant(True))
        entries = [
            (read(module, table, hook, encoder), options)
            for hook, options in hooks
            if not (_is_input_check(hook) or _torch_private.is_exports_hook(hook))
        ]
        if entries and all(_torch_private.only_reads_old_checkpoints(hook) for hook, _ in hooks):
            native.set_meta(f"hooks:{table}", Arg.opaque_metadata(hooks))
        elif entries:
            native.set_hook(table, encoder.constant(entries))


def build_hooks(module: nn.Module, native: _native.Module, builder: Builder) -> None:
    hooks = dict(native.hooks)
    if hooks.pop(EXPORT_CHECKS, None):
        if isinstance(native, _native.GraphModule) and _native.is_lifted(native):
            module.register_forward_pre_hook(_waiting_input_check)
        else:
            _torch_private.add_export_input_check(module)
    for table, entries in hooks.items():
        for hook, options in (entry.items for entry in entries.items):
            _torch_private.add_hook(
                module, table, build(module, hook, builder), options.decode(builder)
            )
    for key, arg in native.meta:
        if key.startswith("hooks:") and arg.kind == "opaque handle":
            for hook, options in arg.decode(builder):
                _torch_private.add_hook(module, key.removeprefix("hooks:"), hook, options)
