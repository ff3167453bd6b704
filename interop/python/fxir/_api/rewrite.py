"""Finding and replacing patterns. The engine is native."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any, SupportsIndex

from fxir import _native
from fxir._api.patterns import is_torch_callable, to_pattern, to_replacement
from fxir._error import ArgumentError, expect, expect_flags
from fxir._module import GraphModule, native_of
from fxir._native import Node


@dataclasses.dataclass
class Match:
    """One occurrence of a pattern. `match["name"]` is an entry of `inputs` or `calls`."""

    __module__ = "fxir"

    rule: str
    anchor: Node
    """The node at which the pattern ends."""
    nodes: list[Node]
    """The calls that matched, in graph order. Once the match is replaced, they are erased."""
    outputs: list[Node]
    """Those that the pattern returns."""
    inputs: dict[str, Any]
    """The node, constant or list that each of the pattern's inputs captured."""
    calls: dict[str, Node]
    """The node for each of the pattern's calls, by the name that it has in the pattern's graph."""
    replacements: list[Node]
    """The new nodes."""

    def __getitem__(self, name: str) -> Any:
        entries = self.calls | self.inputs
        if name not in entries:
            raise KeyError(f"the pattern has no input or call {name!r}, only {', '.join(entries)}")
        return entries[name]


def replace_pattern(
    module: GraphModule,
    /,
    pattern: Any,
    replacement: Any = None,
    *,
    filter: Callable[[Match], Any] | None = None,
    make_replacement: Callable[[Match], Any] | None = None,
    in_place: bool = False,
    ignore_constants: bool = False,
    max_sweeps: int = 1,
) -> list[Match]:
    """Replaces `pattern` wherever that is safe, and returns the matches that it replaced.

    A pattern or replacement is a function or nn.Module, which is traced, or a graph of torch.fx or
    fxir. A pattern may also be a layer's class, or a list of classes that follow each other; the
    matched layers' weights then go to the replacement's of the same name, or there is a warning.

    `filter` can decline a match. `make_replacement` gives a replacement for each match, or None.
    Neither may edit the graph. With `in_place`, `relu` also matches `relu_`. Sweeps repeat until
    one changes nothing, at most `max_sweeps` times. If anything raises, nothing is changed.
    """
    _warn_of_lookalikes(pattern, replacement)
    rule = _rule(pattern, replacement, filter, make_replacement, in_place, ignore_constants)
    return _rewrite(module, [rule], max_sweeps)


def apply_rules(module: GraphModule, /, text: str, *, max_sweeps: int = 1) -> list[Match]:
    """`replace_pattern` for the text of a rules file, as `fxir opt --rules` reads it."""
    expect(str, "a str", text=text)
    return _rewrite(module, _native.parse_rules(text, "<rules>"), max_sweeps)


def find_pattern(
    module: GraphModule,
    /,
    pattern: Any,
    replacement: Any = None,
    *,
    filter: Callable[[Match], Any] | None = None,
    in_place: bool = False,
    ignore_constants: bool = False,
    overlapping: bool = False,
) -> list[Match]:
    """The matches of `pattern`, or of those the ones where `replacement` would be safe.

    They share no nodes, unless `overlapping` asks for every set of nodes that matches.
    """
    expect_flags(overlapping=overlapping)
    rule = _rule(pattern, replacement, filter, None, in_place, ignore_constants)
    return _native.find_matches(_checked(module, [rule]), [rule], overlapping)


def explain_pattern(
    module: GraphModule,
    /,
    pattern: Any,
    replacement: Any = None,
    *,
    filter: Callable[[Match], Any] | None = None,
    in_place: bool = False,
    ignore_constants: bool = False,
) -> dict[Node, str]:
    """Why `find_pattern` passes over each node that calls the operator at which `pattern` ends.

    The nearest miss comes first.
    """
    rule = _rule(pattern, replacement, filter, None, in_place, ignore_constants)
    return _native.explain_mismatches(_checked(module, [rule]), [rule])


def _rewrite(module: GraphModule, rules: list[_native.Rule], max_sweeps: int) -> list[Match]:
    expect(SupportsIndex, "an int", max_sweeps=max_sweeps)
    if max_sweeps < 1:
        raise ArgumentError(f"max_sweeps must be at least 1, not {max_sweeps}")

    def report(reached_fixed_point: bool, problems: list[str]) -> None:
        for problem in problems:
            warnings.warn(problem, stacklevel=4)
        if max_sweeps > 1 and not reached_fixed_point:
            message = f"the rules still applied in sweep {max_sweeps}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    return _native.rewrite(_checked(module, rules, stacklevel=4), rules, max_sweeps, report)


def _checked(
    module: GraphModule, rules: list[_native.Rule], stacklevel: int = 3
) -> _native.GraphModule:
    """The native module, after a warning for each rule that calls an unknown function."""
    native = native_of(module)
    for problem in _native.explain_unknown_calls(native, rules):
        warnings.warn(problem, stacklevel=stacklevel)
    return native


def _warn_of_lookalikes(pattern: Any, replacement: Any) -> None:
    """torch.fx keeps the model's layer wherever the replacement has one of the same name."""
    if not all(hasattr(type(side), "named_parameters") for side in (pattern, replacement)):
        return
    is_leaf = type(pattern).__module__.startswith("torch.nn.")
    ours = dict(pattern.named_parameters())
    for name, theirs in replacement.named_parameters():
        mine = ours.get(name, theirs)
        is_of_layer = "." in name or (type(pattern) is type(replacement) and is_leaf)
        if is_of_layer and mine is not theirs and not (mine.is_meta or mine.equal(theirs)):
            layer = name.rpartition(".")[0] or type(pattern).__name__
            warnings.warn(
                f"the replacement's '{layer}' has other weights than the pattern's, so it takes "
                "the matched layer's place; to keep that one, give both sides the same layer",
                stacklevel=3,
            )
            return


def _rule(
    pattern: Any,
    replacement: Any,
    accept: Callable[[Match], Any] | None,
    make_replacement: Callable[[Match], Any] | None,
    in_place: bool,
    ignore_constants: bool,
) -> _native.Rule:
    expect((Callable, type(None)), "a function", filter=accept, make_replacement=make_replacement)
    expect_flags(in_place=in_place, ignore_constants=ignore_constants)
    name = getattr(pattern, "__name__", "")
    graph = to_pattern(pattern, replacement)
    convert = functools.partial(to_replacement, pattern=pattern, num_inputs=graph.num_inputs)
    return _native.Rule.create(
        name if name.isidentifier() else "pattern",
        graph,
        convert(replacement),
        None if accept is None else lambda match: bool(accept(match)),
        None if make_replacement is None else lambda m: convert(make_replacement(m)),
        in_place,
        ignore_constants,
        replacement is None and make_replacement is None and is_torch_callable(pattern),
    )
