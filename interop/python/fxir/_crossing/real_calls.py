"""The result of a call on constants that fxir has no rule for, from torch's own kernels."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from fxir import _native, _torch_private
from fxir._crossing.decode import Builder
from fxir._objects.arguments import map_aggregate

# Builds what is called and its positional and keyword arguments, with the given builder. What is
# called is a function, the name of a method, or the names of an ATen operator and its overload.
Parts = Callable[[Builder], tuple[Any, tuple[Any, ...], dict[str, Any]]]


def real_result(parts: Parts) -> Any:
    """None unless the call gives tensors or numbers that would be the same each time."""
    random_state = torch.get_rng_state()
    try:
        with warnings.catch_warnings(), _torch_private.apart_from_callers_modes({}):
            warnings.simplefilter("ignore")
            result = _call(*parts(Builder(_native.Module.create())))
    except Exception:  # The call stays in the graph, and raises when the model runs.
        result = None
    if not torch.equal(torch.get_rng_state(), random_state):  # A custom operator need not say so.
        torch.set_rng_state(random_state)
        return None
    return result


def _call(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = map_aggregate((args, kwargs), _detached)
    if isinstance(target, str):
        function = getattr(torch.Tensor, target)
    elif isinstance(target, tuple):
        function = getattr(getattr(torch.ops.aten, target[0]), target[1])
        first = next(iter(kwargs))
        args = (kwargs.pop(first),)  # It is `self` or `input`, by the schema.
    else:
        function = target
    result = function(*args, **kwargs)
    # Python's own functions may tell of the tensor object, as `getattr(w, "requires_grad")` does.
    may_give_numbers = _torch_private.is_dispatched(function)
    is_constant = all(
        not item.requires_grad if isinstance(item, torch.Tensor) else may_give_numbers
        for item in (result if isinstance(result, tuple | list) else [result])
    )
    return result if is_constant else None


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, torch.Tensor) else value
