"""The registry of passes, and running passes inside torch.compile."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fxir import _native, _passes
from fxir._error import expect
from fxir._front_ends.fx import edit
from fxir._module import native_of
from fxir._passes import Passes, PassFunction


def register_pass(
    name: str,
    function: PassFunction,
    summary: str | None = None,
    options: Mapping[str, type] | None = None,
) -> None:
    """Offers `function` by name to `run_passes` and `backend`, for the rest of the process.

    It takes a GraphModule and returns how many changes it made; None counts as one. `summary` is
    by default the first line of its docstring. `options` maps the name of each option to bool, int,
    float, str or list (of str). Those that are given, as in "name{limit=3}", arrive by keyword.
    """
    expect(str, "a str", name=name)
    expect(str | None, "a str", summary=summary)
    expect(Mapping | None, "a dict of types", options=options)
    if summary is None:
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
    _native.register_pass(_passes.python_pass(name, summary, function, options or {}))


def list_passes() -> dict[str, str]:
    """The summary of each pass, by name."""
    return {entry.name: entry.summary for entry in _native.list_passes()}


def backend(passes: Passes, then: str | Callable[..., Any] = "eager") -> Callable[..., Any]:
    """A backend for torch.compile that runs `passes` on each graph and hands it on to `then`.

    `then` is another backend or its name, such as "inductor".
    """
    expect((str, Callable), "a backend or its name", then=then)
    return _Backend(passes, then)


class _Backend:
    """It pickles by its passes' names and functions, so another process can compile with it."""

    __name__ = "fxir_backend"

    def __init__(self, passes: Passes, then: str | Callable[..., Any]):
        is_several = isinstance(passes, Iterable) and not (
            isinstance(passes, str) or callable(passes)
        )
        self._passes = list(passes) if is_several else passes  # type: ignore[arg-type]
        self._found, self._then = _passes.find(self._passes), then

    def __call__(self, gm: Any, example_inputs: Sequence[Any], **options: Any) -> Any:
        from fxir import _torch_private

        with edit(gm) as module:
            _passes.run(native_of(module), self._found)
        return _torch_private.compile_with(self._then, gm, example_inputs, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return backend, (self._passes, self._then)
