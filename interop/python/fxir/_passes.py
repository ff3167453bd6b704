"""Turning the passes that a user lists, by name or as functions, into native ones to run."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fxir import _native
from fxir._error import ArgumentError, Error, expect

PassFunction = Callable[[Any], int | None]  # It takes a GraphModule.
Passes = str | PassFunction | Iterable[str | PassFunction]


class PassReport(NamedTuple):
    """What one pass did. `changes` counts nodes, matches or weights, as the pass sees fit."""

    name: str
    changes: int
    seconds: float


def run(module: _native.GraphModule, passes: list[_native.Pass]) -> list[PassReport]:
    reports = _native.run_passes(module, passes)
    return [PassReport(report.name, report.changes, report.seconds) for report in reports]


def find(passes: Passes) -> list[_native.Pass]:
    expect((Iterable, Callable), "a name, a function or several", passes=passes)
    found = []
    for entry in [passes] if isinstance(passes, str) or callable(passes) else passes:
        if isinstance(entry, str):
            found += _native.find_passes(entry)
        else:
            found.append(python_pass(getattr(entry, "__name__", repr(entry)), "", entry))
    return found


def python_pass(name: str, summary: str, function: PassFunction) -> _native.Pass:
    if not callable(function):
        raise ArgumentError(f"a pass is a name or a function, and {function!r} is neither")

    def run_on(graph: _native.Graph) -> int:
        try:
            changes = function(graph.owning_module)
        except Error as error:
            raise Error(f"the pass '{name}' failed: {error}", error.code, error.node) from error
        except Exception as error:
            # What add_note does from Python 3.11 on.
            vars(error).setdefault("__notes__", []).append(f"raised in the pass '{name}'")
            raise
        if changes is None:
            return 1
        if not hasattr(changes, "__index__") or changes < 0:
            raise Error(
                f"the pass '{name}' returned {changes!r}; a pass edits its module in place and "
                "returns the number of changes, or None"
            )
        return operator.index(changes)

    return _native.python_pass(name, summary, run_on)
