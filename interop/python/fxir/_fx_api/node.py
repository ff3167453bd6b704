"""The methods of `fxir.Node` that need torch, and pickling."""

from typing import Any

from fxir._error import expect, expect_flags
from fxir._native import Graph, Node
from fxir._objects.borrowing import Borrowed, extends


@extends(Node)
class _:
    normalized_arguments = Borrowed("torch.fx", "Node")

    def format_node(
        self: Any,
        placeholder_names: list[str] | None = None,
        maybe_return_typename: list[str] | None = None,
        *,
        include_tensor_metadata: bool = False,
    ) -> str | None:
        """The node's line in the printed graph."""
        expect(
            list | None,
            "a list",
            placeholder_names=placeholder_names,
            maybe_return_typename=maybe_return_typename,
        )
        expect_flags(include_tensor_metadata=include_tensor_metadata)
        if not (placeholder_names or maybe_return_typename or include_tensor_metadata):
            return self._format()
        from torch import fx

        return fx.Node.format_node(
            self,
            placeholder_names,
            maybe_return_typename,
            include_tensor_metadata=include_tensor_metadata,
        )

    def __reduce__(self: Any) -> tuple[Any, ...]:
        """A node goes with its graph. An erased one has no place there, so it gets its own."""
        if not self._erased:
            return _unpickle, (self.graph, self.name)
        graph = Graph()
        graph.create_node(self.op, self.target, (None,)).name = self.name
        return _unpickle, (graph, self.name, True)


def _unpickle(graph: Graph, name: str, is_erased: bool = False) -> Node:
    node = graph._find_node(name)
    if is_erased:
        graph.erase_node(node)
    return node
