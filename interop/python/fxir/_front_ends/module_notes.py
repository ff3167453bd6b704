"""What only the live model can tell of its modules, noted for `fxir.layers` and `fxir.extract`."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import fx, nn

from fxir import _native, _torch_private
from fxir._crossing.read_module import ALIASES
from fxir._module import GraphModule, native_of
from fxir._objects.names import dotted, importable_name


def note_aliases(module: GraphModule, model: Any) -> None:
    """Notes the first path of each module that has several.

    Tied weights would otherwise pass for such a module, so with those it notes that there is none.
    """
    if not isinstance(model, nn.Module):
        return
    first = {id(each): path for path, each in model.named_modules()}
    paths = model.named_modules(remove_duplicate=False)
    aliases = {path: first[id(each)] for path, each in paths if path != first[id(each)]}
    weights = [id(weight) for _, weight in model.named_parameters(remove_duplicate=False)]
    if aliases or len(set(weights)) < len(weights):
        native_of(module).set_meta(ALIASES, _native.Encoder().constant(aliases))


@contextlib.contextmanager
def marking_results(model: Any) -> Iterator[None]:
    """While `model` is traced, marks what a submodule returns, where the graph does not show it."""
    submodules = list(model.modules())[1:] if isinstance(model, nn.Module) else []
    with contextlib.ExitStack() as hooks:
        for module in submodules:
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_hook(_mark_result))
        yield


class _HasNoNode(Exception):
    pass


def _mark_result(module: nn.Module, args: Any, result: Any) -> None:
    # torch.compile would trace this too, as it does the branches of `cond`.
    if torch.compiler.is_dynamo_compiling():
        return
    if not isinstance(result, (tuple, list, Mapping)) and not _is_ambiguous(module, args, result):
        return
    proxies: list[fx.Proxy] = []
    with contextlib.suppress(_HasNoNode):
        structure = _structure_of(result, proxies)
        for position, proxy in enumerate(proxies):
            mark = (_torch_private.current_module_call(proxy.tracer), structure, position)
            proxy.node.meta["fxir_returned"] = (*proxy.node.meta.get("fxir_returned", ()), mark)


def _is_ambiguous(module: nn.Module, args: Any, result: Any) -> bool:
    """Whether one tensor that a module returns is not the only one that its nodes hand on.

    It may return a tensor that it was given, or also write to an argument or a buffer.
    """
    proxy = _torch_private.proxy_of(result)
    if proxy is None:
        return False
    others = (_torch_private.proxy_of(x) for x in (*args, *module.buffers()) if x is not result)
    return not _torch_private.is_in_current_call(proxy) or any(
        other is not None and _torch_private.is_in_current_call(other) for other in others
    )


def _structure_of(value: Any, proxies: list[fx.Proxy]) -> tuple[Any, ...]:
    """As nested tuples, which cross as plain data. A mapping of any class becomes a dict."""
    inner = functools.partial(_structure_of, proxies=proxies)
    if value is None or type(value) in (bool, int, float, str):
        return ("constant", value)
    if isinstance(value, Mapping) and all(type(key) in (str, int) for key in value):
        return ("dict", *(inner(part) for entry in value.items() for part in entry))
    if isinstance(value, list):
        return ("list", *map(inner, value))
    if isinstance(value, tuple):
        name = importable_name(type(value)) if hasattr(value, "_fields") else None
        return (dotted(name) if name else "tuple", *map(inner, value))
    proxy = _torch_private.proxy_of(value)
    if proxy is None:
        raise _HasNoNode
    proxies.append(proxy)
    return ("tensor",)
