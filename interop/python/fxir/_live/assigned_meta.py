"""The dicts that were assigned to `node.meta`.

In FX such a dict is the node's own, so a pass may go on filling it. Here its entries are copied,
and each later edit is found by comparing the dict with what it held.
"""

import sys
from typing import Any

from fxir import _native
from fxir._live.links import Edits, part_of, set_part


class _Assignment:
    def __init__(self, node: _native.Node, entries: dict[Any, Any]):
        self.node, self.entries, self.taken = node, entries, dict(entries)

    def take_edits(self) -> None:
        before, self.taken = self.taken, dict(self.entries)  # First, since `meta` leads back here.
        for key in before.keys() - self.entries.keys():
            self.node.meta.pop(key, None)
        for key, value in self.entries.items():
            if key not in before or value is not before[key]:
                self.node.meta[key] = value

    def is_out_of_reach(self) -> bool:
        """Whether nothing else holds the dict, as nothing holds its copy."""
        return sys.getrefcount(self.entries) == sys.getrefcount(self.taken)


class AssignedMeta:
    """The part of a module's link. A dict belongs to the node that it was last assigned to."""

    def __init__(self) -> None:
        self._by_node: dict[_native.Node, _Assignment] = {}
        self._by_dict: dict[int, _Assignment] = {}

    @classmethod
    def assign(cls, node: _native.Node, entries: Any) -> None:
        """For `node.meta = entries`, once they have been copied."""
        native = node.graph._module
        part = part_of(native, cls)
        if part is not None:
            part._forget(part._by_node.get(node))
            part._forget(part._by_dict.get(id(entries)))
        if isinstance(entries, dict):
            if part is None:
                set_part(native, cls, part := cls())
            part._by_node[node] = part._by_dict[id(entries)] = _Assignment(node, entries)

    def _forget(self, assignment: _Assignment | None) -> None:
        if assignment is not None:
            del self._by_node[assignment.node], self._by_dict[id(assignment.entries)]

    def take_edits_of(self, node: _native.Node) -> None:
        if (assignment := self._by_node.get(node)) is not None:
            assignment.take_edits()

    def take_edits(self, native: _native.GraphModule, edits: Edits) -> None:
        if edits.is_for_lookup:
            return
        for assignment in list(self._by_node.values()):
            if not assignment.node._erased:
                assignment.take_edits()
            if assignment.node._erased or assignment.is_out_of_reach():
                self._forget(assignment)
        if not self._by_node:
            set_part(native, AssignedMeta, None)
