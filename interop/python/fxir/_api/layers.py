"""The graph of layers, the extraction of their results, and pictures."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from fxir import _native
from fxir._api.cost import Device, check_depth, load_device
from fxir._api.shapes import Inputs, shape_options
from fxir._error import Error, expect, expect_flags
from fxir._module import GraphModule, native_of
from fxir._objects.paths import encoded_path

# A size that depends on data is its expression. None for what is unknown, or no tensor.
_Shape = tuple[int | str, ...] | None


@dataclasses.dataclass(frozen=True)
class Layer:
    """One call of a module that calls no other."""

    __module__ = "fxir"

    id: str
    type: str
    inputs: list[str]
    outputs: list[str]
    input_shapes: list[_Shape]
    output_shapes: list[_Shape]
    nodes: list[_native.Node]

    if not TYPE_CHECKING:  # Which would take any attribute for granted.
        _place = None  # The native graph of layers, and this one's index in it.

        def __getattr__(self, name: str) -> list[str]:
            # `layers` leaves the links out until they are read: on a residual stream, each layer
            # is linked to all the others.
            if name not in ("inputs", "outputs"):
                raise AttributeError(f"'Layer' object has no attribute {name!r}")
            graph, index = self._place
            links = graph.inputs_of(index) if name == "inputs" else graph.outputs_of(index)
            return vars(self).setdefault(name, links)

    def __reduce__(self) -> tuple[Any, ...]:
        return Layer, tuple(getattr(self, field.name) for field in dataclasses.fields(self))


def layers(
    module: GraphModule,
    /,
    *,
    depth: int | None = None,
    expand: bool = False,
    operators: bool = False,
    dims: Mapping[str, int] | None = None,
    inputs: Inputs = None,
) -> dict[str, Layer]:
    """Each layer by its id, in call order: "stem.0", or "relu@1" for the second call of `relu`.

    `depth` folds each module that many calls down into one layer. `expand` looks inside
    composite layers. `operators` lists the operators between layers too, as "%name", rather than
    looking through them. `dims` and `inputs` give sizes, as for `cost`.
    """
    expect_flags(expand=expand, operators=operators)
    check_depth(depth)
    graph, found = _native.find_layers(
        native_of(module), depth or 0, expand, operators, shape_options(dims, inputs)
    )
    by_id = {}
    for index, fields in enumerate(found):
        layer = by_id[fields["id"]] = object.__new__(Layer)
        vars(layer).update(fields, _place=(graph, index))
    return by_id


def extract(
    module: GraphModule, /, ids: str | Iterable[str], *, after: str | Iterable[str] = ()
) -> GraphModule:
    """A new module that takes the same inputs, and returns a dict of these layers' results.

    Each is as it was when its layer returned, even if the model overwrites it later. The work and
    weights that they do not need are left out. A block's id or an operator's will do too.

    With `after`, it starts in the middle: it takes those layers' results, and then whichever of
    the model's own inputs it still needs.
    """
    wanted, given = _id_list("ids", ids), _id_list("after", after)
    return GraphModule._wrap(_native.extract(native_of(module), wanted, given))


def _id_list(name: str, ids: str | Iterable[str]) -> list[str]:
    expect(Iterable, "an id or several", **{name: ids})
    listed = [ids] if isinstance(ids, str) else list(ids)
    expect(str, "a str", **{f"{name}[{index}]": each for index, each in enumerate(listed)})
    return listed


def draw(
    module: GraphModule,
    /,
    path: str | os.PathLike[str] | None = None,
    *,
    format: Literal["dot", "svg", "png"] | None = None,
    nodes: bool = False,
    depth: int | None = None,
    expand: bool = False,
    horizontal: bool = False,
    color: Literal["macs", "bytes", "params", "time"] | None = None,
    device: Device = None,
    dims: Mapping[str, int] | None = None,
    inputs: Inputs = None,
) -> str | bytes | None:
    """Writes a picture to `path`, or with no path returns it: as text, or for PNG as bytes.

    The format is the path's suffix, or else DOT; SVG and PNG need Graphviz. The boxes are layers,
    folded as by `layers`, or else `nodes`. `color` shades them by a cost, and a `device` by time.
    An old picture is replaced whole or not at all, and a file that holds a model never.
    """
    expect_flags(nodes=nodes, expand=expand, horizontal=horizontal)
    expect(str | None, "a str", format=format, color=color)
    check_depth(depth)
    image = _native.draw(
        native_of(module),
        format=format or "",
        path=b"" if path is None else encoded_path(path),
        nodes=nodes,
        depth=depth or 0,
        expand=expand,
        horizontal=horizontal,
        color=color or ("time" if device else ""),
        shapes=shape_options(dims, inputs),
        device=load_device(device),
    )
    if path is None:
        return image if format == "png" else image.decode()
    os.stat(os.path.dirname(path) or ".")  # A missing folder is a FileNotFoundError.
    try:
        _native.write_picture(encoded_path(path), image)
    except Error as error:
        if error.code == "io":
            raise OSError(str(error)) from None
        raise
    return None
