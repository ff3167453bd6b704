"""Fake tensors, symbols and shape environments."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import (
    FakeTensor,
    FakeTensorConfig,
    FakeTensorMode,
    UnsupportedFakeTensorException,
    in_kernel_invocation_manager,
)
from torch.utils._python_dispatch import TorchDispatchMode

from fxir._torch_private.tensors import is_fake

# A symbolic number's node, and that one's expression, before replacements, and shape environment.
SYM_NODE, SYM_EXPR, SYM_ENV = "node", "_expr", "shape_env"


def new_fake_mode() -> Any:
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    return FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())


def fake_mode_of(fake: Any) -> Any:
    return fake.fake_mode


def shape_env_of(mode: Any) -> Any:
    return mode.shape_env or new_fake_mode().shape_env


def symbols_of(shape_env: Any) -> dict[str, Any]:
    """A loaded program's also has ranges for sizes such as `2*s0`."""
    return {symbol.name: symbol for symbol in shape_env.var_to_range if symbol.is_Symbol}


def without_guards(shape_env: Any) -> Any:
    """A context in which comparing sizes assumes nothing about their symbols."""
    return shape_env.suppress_guards()


def number_parts(number: Any) -> tuple[type, Any, Any]:
    """The Python type, sympy expression and shape environment of a SymInt, SymFloat or SymBool."""
    return number.node.pytype, number.node.expr, number.node.shape_env


def dim_names(inputs: Iterable[Any]) -> dict[str, str]:
    """The symbol for each `Dim` of the export that these fake inputs are from.

    The shape environment notes the name that each dynamic size was given, to word its errors: "n",
    or "2*n + 1" for a derived one. A name counts if the size is that very expression of one symbol.
    """
    fake = next(filter(is_fake, inputs), None)
    shape_env = None if fake is None else fake.fake_mode.shape_env
    if shape_env is None or not shape_env.source_name_to_debug_name:
        return {}
    import sympy

    names = {}
    for source, text in shape_env.source_name_to_debug_name.items():
        size = shape_env.replace(sympy.sympify(shape_env.source_to_var.get(source, 0)))
        words = re.findall(r"[^\W\d]\w*", text)
        if len(words) == len(size.free_symbols) == 1:
            (symbol,) = size.free_symbols
            if str(size.xreplace({symbol: sympy.Symbol(words[0])})) == text:
                names[words[0]] = symbol.name
    return names


def to_fake(mode: Any, tensor: torch.Tensor) -> torch.Tensor:
    """A fake of `mode` with fixed sizes, or `tensor` itself if there can be none."""
    if is_fake(tensor) and tensor.fake_mode is mode:  # type: ignore[attr-defined]
        return tensor
    try:
        return mode.from_tensor(tensor, static_shapes=True)  # type: ignore[no-any-return]
    except UnsupportedFakeTensorException:
        return tensor


@contextlib.contextmanager
def quiet_fake_tensors() -> Iterator[None]:
    """They otherwise log a traceback for each error that they raise."""
    log = logging.getLogger(FakeTensor.__module__)
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


class OperatorWatcher(TorchDispatchMode):
    """While it is entered, `see(operator, args, kwargs)` runs in place of each operator."""

    supports_higher_order_operators = True

    def __init__(self, see: Callable[[Any, Any, Any], Any]):
        super().__init__()
        self._see = see

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._see(func, args, kwargs or {})


def fake_from_meta(mode: Any, meta: torch.Tensor, device: torch.device) -> torch.Tensor:
    return FakeTensor(mode, meta, device)


class FakeMaker:
    """Makes fake tensors of one mode and device, at a fraction of the constructor's cost."""

    def __init__(self, mode: Any, device: torch.device):
        self._mode, self._device = mode, device
        self._state: dict[str, Any] | None = None

    def __call__(self, meta: torch.Tensor) -> torch.Tensor:
        if self._state is None:
            first = fake_from_meta(self._mode, meta, self._device)
            if not FakeTensorConfig.debug:
                self._state = dict(vars(first))
            return first
        fake = torch.Tensor._make_subclass(
            FakeTensor,
            meta,
            meta.requires_grad,
            dispatch_device=True,
            device_for_backend_keys=self._device,
        )
        if self._mode._allow_unsafe_data_ptr_access:
            torch._C._set_warn_deprecated_on_mutable_data_ptr(fake)
        else:
            torch._C._set_throw_on_mutable_data_ptr(fake)
        vars(fake).update(self._state)
        return fake


def meta_view(fake: Any, *layout: Any) -> torch.Tensor:
    """A meta tensor on the storage of `fake`, with these sizes, strides and offset."""
    with in_kernel_invocation_manager(fake.fake_mode):
        return fake.detach().as_strided(*layout)  # type: ignore[no-any-return]


def with_new_storage(meta: torch.Tensor) -> torch.Tensor:
    """A copy that, unlike `clone`, computes nothing from symbolic sizes."""
    return torch._lazy_clone(meta)


def int_infinity() -> Any:
    from torch.utils._sympy.numbers import int_oo

    return int_oo


def sympy_functions() -> dict[str, Any]:
    from torch.utils._sympy import functions

    kinds = (kind for kind in vars(functions).values() if isinstance(kind, type))
    return {kind.__name__: kind for kind in kinds if kind.__module__ == functions.__name__}


def _hints(shape_env: Any) -> Any:
    is_renamed = hasattr(shape_env, "backed_var_to_val")  # As it is after torch 2.10.
    return shape_env.backed_var_to_val if is_renamed else shape_env.var_to_val


def symbol_facts(shape_env: Any, symbol: Any) -> tuple[Any, Any, Any, bool]:
    """A symbol's hint, lower and upper bound, and whether it is used as a size."""
    if shape_env is None:
        return None, None, None, False
    lower, upper = range_bounds(shape_env.var_to_range.get(symbol)) or (None, None)
    return _hints(shape_env).get(symbol), lower, upper, symbol in shape_env.size_like


def declare_symbol(
    shape_env: Any, symbol: Any, hint: Any, lower: Any, upper: Any, size_like: bool
) -> None:
    import sympy
    from torch._dynamo.source import ConstantSource
    from torch.utils._traceback import CapturedTraceback

    shape_env.var_to_range[symbol] = range_between(lower, upper, bool(symbol.is_integer))
    shape_env.var_to_stack[symbol] = CapturedTraceback.extract(skip=1)
    place = shape_env._get_sloc()
    shape_env.var_to_range_sloc[symbol] = fx.experimental.symbolic_shapes.ValueRangesSLoc(
        place, place
    )
    if size_like:
        shape_env.size_like.add(symbol)
    if hint is not None:
        _hints(shape_env)[symbol] = (sympy.Integer if symbol.is_integer else sympy.Float)(hint)
        shape_env.var_to_sources[symbol] = [
            ConstantSource(f"__fxir_{len(shape_env.var_to_sources)}")
        ]

    # Symbols that are made later must get other names.
    if parts := re.fullmatch(r"([a-z]+)(\d{1,9})", symbol.name):
        counter = {"u": "unbacked_symint_counter", "zuf": "unbacked_symfloat_counter"}.get(parts[1])
        if counter is None:
            shape_env.unique_ids.add(int(parts[2]))
        else:
            setattr(shape_env, counter, max(getattr(shape_env, counter), int(parts[2]) + 1))


def symbolic_number(expr: Any, shape_env: Any, python_type: type, hint: Any) -> Any:
    from torch.fx.experimental.sym_node import SymNode

    wrapper = {int: torch.SymInt, float: torch.SymFloat, bool: torch.SymBool}[python_type]
    return wrapper(SymNode(expr, shape_env, python_type, hint))


def range_bounds(value: Any) -> tuple[Any, Any] | None:
    from torch.utils._sympy.value_ranges import ValueRanges

    return (value.lower, value.upper) if isinstance(value, ValueRanges) else None


def value_range(lower: Any, upper: Any) -> Any:
    from torch.utils._sympy.value_ranges import ValueRanges

    return ValueRanges(lower, upper)


def range_between(lower: Any, upper: Any, is_integer: bool) -> Any:
    """From plain numbers, with None for no bound."""
    import sympy

    number, infinity = (sympy.Integer, int_infinity()) if is_integer else (sympy.Float, sympy.oo)
    return value_range(
        -infinity if lower is None else number(lower), infinity if upper is None else number(upper)
    )
