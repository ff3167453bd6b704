"""Running passes, adding your own, and running them inside torch.compile."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from fxir import _native
from fxir._error import Error

if TYPE_CHECKING:
    from fxir._module import GraphModule

PassFunction = Callable[["GraphModule"], int | None]
Passes = str | PassFunction | Iterable[str | PassFunction]


class PassReport(NamedTuple):
    """What one pass did. `changes` counts nodes, matches or weights, as the pass sees fit."""

    name: str
    changes: int
    seconds: float


def register_pass(name: str, function: PassFunction, summary: str | None = None) -> None:
    """Offers `function` by name to `run_passes` and `backend`, for the rest of the process.

    It takes a GraphModule and returns how many changes it made; None counts as one. `summary` is
    by default the first line of its docstring.
    """
    if summary is None:
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
    _native.register_pass(_python_pass(name, summary, function))


def list_passes() -> dict[str, str]:
    """The summary of each pass, by name."""
    return {entry.name: entry.summary for entry in _native.list_passes()}


def run_passes(module: GraphModule, passes: Passes) -> list[PassReport]:
    return _run(module, _find(passes))


def backend(passes: Passes, then: str | Callable[..., Any] = "eager") -> Callable[..., Any]:
    """A backend for torch.compile that runs `passes` on each graph and hands it on to `then`.

    `then` is another backend or its name, such as "inductor".
    """
    found = _find(passes)

    def fxir_backend(gm: Any, example_inputs: Sequence[Any], **options: Any) -> Any:
        from fxir import _torch_private
        from fxir._bridge import edit

        with edit(gm) as module:
            _run(module, found)
        return _torch_private.compile_with(then, gm, example_inputs, options)

    return fxir_backend


def _run(module: GraphModule, passes: list[_native.Pass]) -> list[PassReport]:
    reports = _native.run_passes(module._native, passes)
    return [PassReport(report.name, report.changes, report.seconds) for report in reports]


def _find(passes: Passes) -> list[_native.Pass]:
    found = []
    for entry in [passes] if isinstance(passes, str) or callable(passes) else passes:
        if isinstance(entry, str):
            found += _native.find_passes(entry)
        else:
            found.append(_python_pass(getattr(entry, "__name__", repr(entry)), "", entry))
    return found


def _python_pass(name: str, summary: str, function: PassFunction) -> _native.Pass:
    if not callable(function):
        raise Error(f"a pass is a name or a function, and {function!r} is neither")

    def run(graph: _native.Graph) -> int:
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

    return _native.python_pass(name, summary, run)
