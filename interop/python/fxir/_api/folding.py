"""Computing what depends on no input ahead of time."""

import sys

from fxir import _native
from fxir._error import ArgumentError, expect, expect_flags
from fxir._module import GraphModule, native_of


def fold_constants(
    m: GraphModule, /, max_bytes: int = 1 << 20, keep_gradients: bool = False
) -> int:
    """Turns what depends on no input into buffers, and returns how many calls went.

    No result grows the model by more than `max_bytes`, once `prune` has deleted the weights that it
    replaces. Parameters are taken as fixed and get no gradient through what is folded, unless
    `keep_gradients` is set. `m.run_passes("fold_constants")[0].notes` tells what was left, and why.
    """
    expect(int, "an int", max_bytes=max_bytes)
    expect_flags(keep_gradients=keep_gradients)
    if max_bytes < 0:
        raise ArgumentError(f"`max_bytes` must be 0 or more, not {max_bytes}")
    return _native.fold_constants(native_of(m), min(max_bytes, sys.maxsize), keep_gradients)
