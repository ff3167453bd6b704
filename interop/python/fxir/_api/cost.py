"""`fxir.cost`."""

from __future__ import annotations

import dataclasses
import functools
import json
import operator
import os
from collections.abc import Mapping
from typing import Any, Literal, SupportsIndex

from fxir import _native
from fxir._api.shapes import Inputs, SymbolValue, shape_options
from fxir._error import ArgumentError, Error, expect
from fxir._module import GraphModule, native_of
from fxir._objects.paths import encoded_path

# A built-in profile's name, a profile's file, or a profile as a dict.
Device = str | os.PathLike[str] | Mapping[str, Any] | None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Work:
    """What running something takes, whatever the device. A cost rule returns one."""

    __module__ = "fxir"

    matmul_macs: int = 0
    conv_macs: int = 0
    attention_macs: int = 0
    other_flops: int = 0
    bytes_moved: int = 0

    @property
    def macs(self) -> int:
        return _to_native(self).macs

    @property
    def flops(self) -> int:
        """Two for each MAC, and none of `other_flops`."""
        return _to_native(self).flops


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cost(Work):
    """The cost of a call or a group of calls. It leaves out `unknown_calls` of its `calls`."""

    __module__ = "fxir"

    calls: int
    unknown_calls: int
    params: int
    peak_memory: int
    seconds: float | None  # These two need a device.
    bound: Literal["none", "overhead", "memory", "compute"] | None


@dataclasses.dataclass(frozen=True)
class _PickledReport:
    """Stands in for the native report, with all that it can be asked."""

    tables: dict[str, str]
    json: str

    def table(self, view: _native.CostView, depth: int) -> str:
        return self.tables[view.name]

    def to_json(self) -> str:
        return self.json


class CostReport(Cost):
    """The total, with its parts by name. It prints as a table."""

    __module__ = "fxir"

    device: str | None
    unknown: dict[str, str]  # The reason, by node.
    symbols: dict[str, SymbolValue]

    def __init__(self, native: _native.CostReport, depth: int | None):
        super().__init__(**_fields(native.total()))
        self._native, self._depth = native, depth
        self.device = native.device() or None
        self.unknown = native.unknown()
        self.symbols = {name: SymbolValue(value, hint) for name, value, hint in native.symbols()}

    @functools.cached_property
    def by_node(self) -> dict[str, Cost]:
        return _by_name(self._native.rows(_native.CostView.node))

    @functools.cached_property
    def by_operator(self) -> dict[str, Cost]:
        return _by_name(self._native.rows(_native.CostView.operator))

    @functools.cached_property
    def by_module(self) -> dict[str, Cost]:
        rows, depth = self._native.rows(_native.CostView.module), self._depth
        return _by_name([row for row in rows if depth is None or row[0].count(".") < depth])

    def table(self, by: Literal["operator", "module", "node"] = "operator") -> str:
        """What `fxir cost --by ...` prints."""
        if not isinstance(by, str) or by not in _native.CostView.__members__:
            raise ArgumentError(f"a table is by 'operator', 'module' or 'node', not by {by!r}")
        return self._native.table(_native.CostView[by], self._depth or 2)

    def to_json(self) -> str:
        """What `fxir cost --json` prints."""
        return self._native.to_json()

    def __getstate__(self) -> dict[str, Any]:
        tables = {name: self.table(name) for name in ("operator", "module", "node")}  # type: ignore[arg-type]
        parts = {f"by_{name}": getattr(self, f"by_{name}") for name in tables}
        return vars(self) | parts | {"_native": _PickledReport(tables, self.to_json())}

    def __str__(self) -> str:
        return self.table("operator" if self._depth is None else "module")


def cost(
    m: GraphModule,
    /,
    device: Device = None,
    dims: Mapping[str, int] | None = None,
    *,
    inputs: Inputs = None,
    depth: int | None = None,
) -> CostReport:
    """Counts arithmetic, memory and parameters, and with a `device` predicts the time.

    `dims` and `inputs` are as for `infer_shapes`. `depth` limits `by_module` to paths of that many
    parts. Calls that cannot be counted are listed in `unknown`.
    """
    check_depth(depth)
    options = shape_options(dims, inputs)
    return CostReport(_native.estimate_cost(native_of(m), options, load_device(device)), depth)


def check_depth(depth: int | None) -> None:
    expect(SupportsIndex | None, "an int", depth=depth)
    if depth is not None and depth < 1:
        raise ArgumentError(f"the depth is {depth}; give 1 or more, or None for no limit")


def load_device(device: Device) -> _native.Device | None:
    if isinstance(device, Mapping):
        try:
            return _native.Device.from_json(json.dumps(dict(device)))
        except TypeError as error:
            raise ArgumentError(f"`device` is no profile: {error}") from None
    if device is None:
        return None
    expect((str, bytes, os.PathLike), "a name, a path or a dict", device=device)
    return _native.Device.load(encoded_path(device))


def _to_native(work: Work) -> _native.Work:
    return _native.Work(*(getattr(work, field.name) for field in dataclasses.fields(Work)))


def returned_work(work: Any) -> _native.Work:
    """Checks what a cost rule returned."""
    if not isinstance(work, Work):
        raise Error(f"a cost rule must return a fxir.Work, not {type(work).__name__}")
    counts = [operator.index(getattr(work, field.name)) for field in dataclasses.fields(Work)]
    if not all(0 <= count < 2**63 for count in counts):
        raise Error(f"a cost rule returned a count that is negative or past 64 bits: {work}")
    return _to_native(work)


_FIELDS = [field.name for field in dataclasses.fields(Cost)]


def _fields(row: tuple[Any, ...]) -> dict[str, Any]:
    """A native row is a name, and then the fields."""
    return dict(zip(_FIELDS, row[1:], strict=True))


def _by_name(rows: list[tuple[Any, ...]]) -> dict[str, Cost]:
    return {row[0]: Cost(**_fields(row)) for row in rows}
