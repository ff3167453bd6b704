"""Running one operator on fake tensors, with nothing real run and nothing of the caller's seen."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

_OPERATORS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
_WRAPPER_MODULES = ("torch.functional", "torch.nn.functional")


def new_strict_fake_mode() -> Any:
    """Unlike the usual one, it never runs a real kernel on zeros in place of a fake one."""
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    return FakeTensorMode(allow_fallback_kernels=False, shape_env=ShapeEnv())


def is_dispatched(function: Any) -> bool:
    """Whether it is an operator of the dispatcher, or one of torch's Python spellings of one."""
    if isinstance(function, torch._ops.OpOverloadPacket):
        return any(is_dispatched(getattr(function, name)) for name in function.overloads())
    if isinstance(function, torch._ops.OpOverload):
        return bool(torch._C._dispatch_has_kernel(function.name()))
    if not callable(function) or isinstance(function, type):
        return False
    if getattr(function, "__module__", None) in _WRAPPER_MODULES:
        return True
    is_builtin = not hasattr(function, "__code__")
    operator = getattr(torch.ops.aten, getattr(function, "__name__", "-"), None)
    return is_builtin and isinstance(operator, _OPERATORS) and is_dispatched(operator)


def runs_only_on_fakes(function: Any, leaves: list[Any]) -> bool:
    """Without a tensor among its arguments, only a factory is sure to reach no real kernel."""
    if any(isinstance(leaf, torch.Tensor) for leaf in leaves):
        return True
    if not isinstance(function, _OPERATORS):
        function = getattr(torch.ops.aten, function.__name__)
    if isinstance(function, torch._ops.OpOverloadPacket):
        overloads = [getattr(function, name) for name in function.overloads()]
    else:
        overloads = [function]
    registry = torch._library.simple_registry.singleton
    return any(
        registry.find(overload.name()).fake_impl.kernel is not None
        or (
            overload.namespace == "aten"
            and any(parameter.name == "device" for parameter in overload._schema.arguments)
        )
        for overload in overloads
    )


@contextlib.contextmanager
def apart_from_callers_modes(autocast: dict[str, torch.dtype]) -> Iterator[None]:
    """Suspends tracers, fake modes and autocast, and casts on these types of device instead."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_disable_current_modes())
        stack.enter_context(torch._C.DisableTorchFunction())
        stack.enter_context(torch.no_grad())
        for device in {"cpu", "cuda", *autocast}:
            stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
            stack.callback(torch.set_autocast_dtype, device, torch.get_autocast_dtype(device))
            torch.set_autocast_enabled(device, device in autocast)
            if device in autocast:
                torch.set_autocast_dtype(device, autocast[device])
        yield


def guard_watcher(mode: Any) -> Callable[[], bool]:
    """Gives a function that tells whether anything was assumed since about the present symbols."""
    env = mode.shape_env
    ranges = dict(env.var_to_range)

    def needed_guards() -> bool:
        asserted = (each.expr for group in env.deferred_runtime_asserts.values() for each in group)
        return (
            bool(env.guards)
            or any(symbol in env.replacements for symbol in ranges)
            or any(env.var_to_range[symbol] != bounds for symbol, bounds in ranges.items())
            or any(expr.free_symbols and expr.free_symbols <= ranges.keys() for expr in asserted)
        )

    return needed_guards
