"""`GraphModule.signature`: what each input and result is."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from fxir import _native
from fxir._error import Error


class InputSpec(NamedTuple):
    """`kind` is "user", "parameter", "buffer", "constant", "object" or "token".

    `path` is where the module holds a lifted weight, if it does.
    """

    node: _native.Node
    kind: str
    path: str | None


class OutputSpec(NamedTuple):
    """`kind` is "user", "loss", "token", or a mutation or gradient, such as "buffer_mutation".

    The `target` of those is a weight's path, or the name by which a user's input is passed.
    """

    kind: str
    target: str | None


@dataclasses.dataclass(frozen=True)
class GraphSignature:
    """A copy of a module's signature, in the graph's order."""

    __module__ = "fxir"

    inputs: tuple[InputSpec, ...]
    outputs: tuple[OutputSpec, ...]
    _text: str = dataclasses.field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self._text


def signature_of(module: _native.GraphModule) -> GraphSignature:
    inputs, outputs, text = _native.signature(module)
    return GraphSignature(
        tuple(InputSpec(node, kind, path or None) for node, kind, path in inputs),
        tuple(OutputSpec(kind, target or None) for kind, target in outputs),
        text,
    )


def result_index(module: _native.GraphModule, result: _native.Node | int) -> int:
    """The index among the user's results of a node's last place, or of an index from either end."""
    output = module.graph.output_node()
    items = output.args[0] if isinstance(output.args[0], (tuple, list)) else output.args
    specs = signature_of(module).outputs
    returned = [x for x, spec in zip(items, specs, strict=False) if spec.kind in ("user", "loss")]
    if isinstance(result, int):
        found = [result % len(returned)] if -len(returned) <= result < len(returned) else []
    else:
        found = [i for i, item in enumerate(returned) if item is result]
    if not found:
        raise Error(f"{result} is not among the module's {len(returned)} results", "not_found")
    return found[-1]
