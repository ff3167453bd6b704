"""Shape inference, and the shapes that it and users' rules deal in."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fxir import _native
from fxir._error import ArgumentError, expect, expect_flags
from fxir._module import GraphModule, native_of

# Each is a tensor, a Shape or a sequence of sizes, which may be names.
Inputs = Mapping[str, Any] | Sequence[Any] | None


@dataclasses.dataclass(frozen=True)
class Shape:
    """A tensor's description. A symbolic size is its expression, as a str.

    `strides` are None where they are not known. Comparison leaves them and the device out.
    """

    __module__ = "fxir"

    sizes: tuple[Any, ...]
    dtype: str = "float32"
    strides: tuple[Any, ...] | None = dataclasses.field(default=None, compare=False, repr=False)
    device: str = dataclasses.field(default="cpu", compare=False, repr=False)

    def __post_init__(self) -> None:
        expect(Iterable, "a sequence", sizes=self.sizes)
        object.__setattr__(self, "sizes", tuple(self.sizes))
        object.__setattr__(self, "dtype", str(self.dtype).removeprefix("torch."))

    @property
    def numel(self) -> Any:
        sizes = (n if isinstance(n, _native.Expr) else operator.index(n) for n in self.sizes)
        return math.prod(sizes)


class SymbolValue(NamedTuple):
    """The value that an analysis gave to a symbolic size, and whether that was only its hint."""

    value: int
    is_hint: bool


SymbolValue.__module__ = "fxir._shapes"  # Its name in pickles.


@dataclasses.dataclass(frozen=True)
class CallShapes:
    """What a rule is told of a call. `call[0]` and `call["weight"]` are its arguments."""

    __module__ = "fxir"

    name: str
    args: dict[str, Any]
    layer: dict[str, Any]  # The settings and weights of the layer that it calls.
    result: Any  # For a cost rule, where it is known.

    def __getitem__(self, key: int | str) -> Any:
        return self.args[key] if isinstance(key, str) else list(self.args.values())[key]


class Shapes(Mapping[str, Any]):
    """The value of each node that has one, by name or by node: a Shape, a constant or a tuple."""

    __module__ = "fxir"

    symbols: dict[str, SymbolValue]
    unknown: dict[str, str]  # The reason, by node.

    def __init__(self, tables: tuple[Any, Any, Any, Any]):
        self._values, self._bases, symbols, unknown = tables
        self.symbols = {name: SymbolValue(*rest) for name, *rest in symbols}
        self.unknown = unknown

    def __getitem__(self, node: str | _native.Node) -> Any:
        return self._values[getattr(node, "name", node)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def view_of(self, node: str | _native.Node) -> str | None:
        """The name of the node whose memory this one's result is proved to share, or None."""
        base: str | None = self._bases.get(getattr(node, "name", node))
        return base


def infer_shapes(
    m: GraphModule,
    /,
    dims: Mapping[str, int] | None = None,
    inputs: Inputs = None,
    *,
    keep_symbols: bool = False,
) -> Shapes:
    """Works out every node's sizes and dtype from the inputs', and leaves `m` as it is.

    `dims` gives values to symbolic sizes, which otherwise take their hints, or stay with
    `keep_symbols`. `inputs` gives new sizes for the inputs, by name or in order. A size may be a
    name, as in `("batch", 3, "h", "w")`, and symbols are then kept.
    """
    expect_flags(keep_symbols=keep_symbols)
    return Shapes(_native.infer_shapes(native_of(m), shape_options(dims, inputs, keep_symbols)))


def record_shapes(
    m: GraphModule, /, dims: Mapping[str, int] | None = None, inputs: Inputs = None
) -> int:
    """Writes what `infer_shapes` finds into `node.meta`, and returns how many nodes changed."""
    return _native.record_shapes(native_of(m), shape_options(dims, inputs))


def specialize(
    m: GraphModule, /, dims: Mapping[str, int] | None = None, inputs: Inputs = None
) -> int:
    """Fixes `m` to some sizes, so that it refuses others, and returns how many changes it made.

    With neither `dims` nor `inputs`, each input is fixed to its recorded example. Otherwise the
    sizes that they do not determine stay open. Size arithmetic becomes constants. Raises Error, and
    changes nothing, for sizes that the module refused before.
    """
    return _native.specialize(native_of(m), shape_options(dims, inputs))


def shape_options(
    dims: Mapping[str, int] | None, inputs: Inputs, keep_symbols: bool = False
) -> _native.ShapeOptions:
    try:
        named = (
            inputs.items() if isinstance(inputs, Mapping) else [("", x) for x in _listed(inputs)]
        )
        return _native.ShapeOptions(
            {str(name): operator.index(value) for name, value in (dims or {}).items()},
            [(name, *_sizes_and_dtype(given)) for name, given in named],
            bool(keep_symbols),
        )
    except (AttributeError, TypeError):
        raise ArgumentError(
            "`dims` must map symbols to 64-bit integers, and `inputs` must hold a tensor, a "
            'fxir.Shape or sizes for each input, as in [(1, 3, 8, 8)] or {"x": (1, 3, 8, 8)}'
        ) from None


def _listed(inputs: Any) -> Any:
    return () if inputs is None else (inputs,) if hasattr(inputs, "dtype") else inputs


def _sizes_and_dtype(given: Any) -> tuple[list[int], list[str], str | None]:
    if hasattr(given, "shape"):
        given = Shape(given.shape, given.dtype)
    sizes, dtype = (given.sizes, given.dtype) if isinstance(given, Shape) else (given, None)
    if isinstance(sizes, str):
        raise TypeError
    sizes = list(sizes)
    names = [size if isinstance(size, str) else "" for size in sizes]
    numbers = [0 if name else operator.index(size) for name, size in zip(names, sizes, strict=True)]
    return numbers, names, dtype
