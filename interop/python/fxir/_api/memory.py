"""`fxir.plan_memory`."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import operator
from collections.abc import Mapping
from typing import Any, NoReturn, SupportsIndex

from fxir import _native
from fxir._api.shapes import Inputs, SymbolValue, shape_options
from fxir._error import ArgumentError, Error, expect
from fxir._module import GraphModule, native_of


@dataclasses.dataclass(frozen=True)
class PlannedBuffer:
    """The memory of one computed tensor, which its views and the calls in place on it share."""

    __module__ = "fxir"

    name: str  # Of the node that makes it.
    item: int | None  # Which of that node's results it is, if there are several.
    offset: int
    size: int  # In bytes, not rounded up. For a size that depends on data, the most.
    symbolic_size: int | _native.Expr | None  # In terms of the graph's symbols, where it is known.
    first: int  # The steps during which it is needed, both included.
    last: int


class _PickledPlan:
    """Stands in for the native plan, with all that it can be asked. It knows nodes by name."""

    def __init__(self, plan: _native.MemoryPlan):
        self._table, self._json, self._svg = plan.table(), plan.to_json(), plan.to_svg()
        self._offsets: dict[tuple[str, int], int | None] = {}
        for name in plan.steps():
            with contextlib.suppress(Error):  # Past its last item.
                for item in itertools.count():
                    self._offsets[name, item] = plan.offset_of_name(name, item)

    def offset_of_name(self, name: str, item: int) -> int | None:
        if (name, item) not in self._offsets:
            raise Error(f"the plan has no item {item} of a node '{name}'", "not_found")
        return self._offsets[name, item]

    def offset_of_node(self, node: _native.Node, item: int) -> NoReturn:
        raise Error("a plan that was pickled or copied knows no nodes; ask by a name in `steps`")

    def table(self) -> str:
        return self._table

    def to_json(self) -> str:
        return self._json

    def to_svg(self) -> str:
        return self._svg


class MemoryPlan:
    """A place in one arena of `size` bytes for each buffer. It prints as a table."""

    __module__ = "fxir"

    size: int
    lower_bound: int  # The most bytes that are alive at one step.
    buffers: list[PlannedBuffer]
    steps: list[str]  # The nodes' names, in the order in which they run.
    symbols: dict[str, SymbolValue]

    def __init__(self, native: _native.MemoryPlan, module: GraphModule):
        self._native = native
        self._module = module  # The plan knows nodes by their addresses.
        self.size, self.lower_bound = native.size(), native.lower_bound()
        self.buffers = [PlannedBuffer(*fields) for fields in native.buffers()]
        self.steps = native.steps()
        self.symbols = {name: SymbolValue(*rest) for name, *rest in native.symbols()}

    def offset_of(self, node: str | _native.Node, item: int = 0) -> int | None:
        """Where the buffer of a node's result, or of one `item` of its results, begins.

        That of a view is its base's. None for a number, an input, a weight, or a view of one.
        """
        item = _count("item", item)
        if isinstance(node, _native.Node):
            return self._native.offset_of_node(node, item)
        name = getattr(node, "name", node)
        expect(str, "a node or its name", node=name)
        return self._native.offset_of_name(str(name), item)

    def to_json(self) -> str:
        """What `fxir plan --json` prints."""
        return self._native.to_json()

    def to_svg(self) -> str:
        """A picture of the arena over time."""
        return self._native.to_svg()

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __getstate__(self) -> dict[str, Any]:
        plan: Any = self._native
        kept = plan if isinstance(plan, _PickledPlan) else _PickledPlan(plan)
        return vars(self) | {"_native": kept, "_module": None}

    def __str__(self) -> str:
        return self._native.table()


def plan_memory(
    m: GraphModule,
    /,
    dims: Mapping[str, int] | None = None,
    alignment: int = 64,
    *,
    inputs: Inputs = None,
) -> MemoryPlan:
    """Gives each tensor that `m` computes an offset in one arena, and leaves `m` as it is.

    `dims` and `inputs` are as for `infer_shapes`. A size that depends on data takes its upper
    bound, or its number in `dims`.
    """
    options = shape_options(dims, inputs)
    return MemoryPlan(_native.plan_memory(native_of(m), options, _count("alignment", alignment)), m)


def _count(name: str, value: int) -> int:
    expect(SupportsIndex, "an int", **{name: value})
    if not 0 <= value < 2**63:
        raise ArgumentError(f"`{name}` cannot be {value}")
    return operator.index(value)
