"""Turning the passes that a user lists, by name or as functions, into native ones to run."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from fxir import _native
from fxir._error import ArgumentError, Error, expect

PassFunction = Callable[..., int | None]  # It takes a GraphModule, and its options by keyword.
Passes = str | PassFunction | Iterable[str | PassFunction]

OPTION_TYPES = (bool, int, float, str, list)  # In the order of PassOption::Kind.


class _Counts(NamedTuple):
    name: str
    changes: int
    seconds: float


class PassReport(_Counts):
    """What one pass did. `changes` counts nodes, matches or weights, as the pass sees fit.

    It unpacks as (name, changes, seconds). `notes` says what the pass left undone, and why.
    """

    notes: tuple[str, ...] = ()


def run(module: _native.GraphModule, passes: list[_native.Pass]) -> list[PassReport]:
    reports = []
    for native in _native.run_passes(module, passes):
        report = PassReport(native.name, native.changes, native.seconds)
        report.notes = tuple(native.notes)
        reports.append(report)
    return reports


def find(passes: Passes) -> list[_native.Pass]:
    expect((Iterable, Callable), "a name, a function or several", passes=passes)
    found = []
    for entry in [passes] if isinstance(passes, str) or callable(passes) else passes:
        if isinstance(entry, str):
            found += _native.find_passes(entry)
        else:
            found.append(python_pass(getattr(entry, "__name__", repr(entry)), "", entry, {}))
    return found


def python_pass(
    name: str, summary: str, function: PassFunction, options: Mapping[str, type]
) -> _native.Pass:
    if not callable(function):
        raise ArgumentError(f"a pass is a name or a function, and {function!r} is neither")
    for option, kind in options.items():
        if not isinstance(option, str) or kind not in OPTION_TYPES:
            raise ArgumentError(
                f"`options` maps names to bool, int, float, str or list, not {option!r} to {kind!r}"
            )

    def run_on(graph: _native.Graph, given: dict[str, Any]) -> int:
        try:
            changes = function(graph.owning_module, **given)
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

    kinds = [(option, OPTION_TYPES.index(kind)) for option, kind in options.items()]
    return _native.python_pass(name, summary, run_on, kinds)
