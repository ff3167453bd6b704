"""`node.meta`."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from fxir._native import Node


class NodeMeta(MutableMapping[str, Any]):
    """A live view of a node's metadata. A copy of it is a dict."""

    __slots__ = ("_node",)

    def __init__(self, node: Node):
        self._node = node

    def __getitem__(self, key: str) -> Any:
        if not isinstance(key, str):
            raise KeyError(key)
        return self._node._get_meta(key)

    def __setitem__(self, key: str, value: Any) -> None:
        self._node._set_meta(key, value)

    def __delitem__(self, key: str) -> None:
        self._node._delete_meta(key)

    def __contains__(self, key: object) -> bool:
        return key in self._node._meta_keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self._node._meta_keys())

    def __len__(self) -> int:
        return len(self._node._meta_keys())

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[str, Any]:
        return dict(self)

    __copy__ = copy
