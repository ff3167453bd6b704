"""`node.meta`: a mapping that reads and writes the metadata which C++ keeps for a node."""

import copy
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from fxir._native import MetaReader

# The IR's keys are text. The entries with other keys are kept together, as a dict, under this one.
OTHER_KEYS = "__other_keys__"


class LiveDict(MutableMapping[Any, Any]):
    """A view of entries that C++ keeps, with the methods of a dict. A copy of it is a dict."""

    __slots__ = ()

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(self.copy())

    def copy(self) -> dict[Any, Any]:
        return dict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def __or__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**other, **self}

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self


class NodeMeta(MetaReader, LiveDict):
    """A live view of a node's metadata."""

    __slots__ = ()
    _get = Mapping.get  # For a call with keywords.

    def _others(self) -> dict[Any, Any]:
        return dict(self._node._get_meta(OTHER_KEYS)) if OTHER_KEYS in self else {}

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, str):
            key, value = OTHER_KEYS, self._others() | {key: value}
        self._node._set_meta(key, value)

    def __delitem__(self, key: Any) -> None:
        if isinstance(key, str):
            self._node._delete_meta(key)
        else:
            others = self._others()
            del others[key]
            self[OTHER_KEYS] = others

    def __iter__(self) -> Iterator[Any]:
        return iter([*(k for k in self._node._meta_keys() if k != OTHER_KEYS), *self._others()])

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[Any, Any]:
        """It shares the recorded value, since torch cannot copy a result that has a gradient."""
        shared = ("val", "example_value")
        return {k: v if k in shared else copy.deepcopy(v, memo) for k, v in self.items()}
