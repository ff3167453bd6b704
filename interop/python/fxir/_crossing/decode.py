"""The constants that the native Decoder cannot build: torch's, and those with a name."""

import contextlib
import functools
import warnings
from collections.abc import Iterable
from typing import Any

import torch

from fxir import _native, _torch_private
from fxir._crossing import saved_forms, weight_attributes
from fxir._crossing.symbolic import FakeContext, FakeContexts, Pattern, Tree
from fxir._crossing.tensors import TensorBuilder
from fxir._error import Error
from fxir._objects.annotations import parse_annotation
from fxir._objects.names import Name, dotted
from fxir._objects.resolve import MISSING, Resolver


class Builder:
    """Builds the objects of one module: tensors stay tied, and sizes keep their symbols."""

    def __init__(self, root: _native.Module, allow_imports: Iterable[str] = ()):
        self.resolver = Resolver(allow_imports)
        self.unlisted: dict[str, torch.nn.Module] = {}  # Of the module that is being built.
        self._root = root
        self._tensors = TensorBuilder()
        self._contexts = FakeContexts(root)
        self._annotations: dict[str, Any] = {}
        self._dropped: set[str] = set()

    @property
    def fakes(self) -> FakeContext:
        """Where the values of the graph that is being built live."""
        return self._contexts.current()

    def within(self, graph: _native.Module) -> contextlib.AbstractContextManager[None]:
        return self._contexts.within(graph)

    @functools.cached_property
    def _parameters(self) -> set[int]:
        weights = (arg for _, module in self._root.modules() for _, arg in module.parameters)
        return {arg.as_tensor().key for arg in weights if arg.kind == "tensor"}

    @functools.cached_property
    def _weight_attributes(self) -> dict[int, _native.Arg]:
        return weight_attributes.notes_by_tensor(self._root)

    def torch_constant(self, kind: str, name: str) -> Any:
        value = vars(torch).get(name)
        if not isinstance(value, getattr(torch, kind)):
            raise Error(f"torch {torch.__version__} has no {kind} '{name}'", "unsupported")
        return value

    def device(self, name: str) -> torch.device:
        return torch.device(name)

    def size(self, items: tuple[Any, ...]) -> Any:
        """A plain tuple where it holds nodes, which a torch.Size cannot."""
        is_size = all(isinstance(item, int | torch.SymInt) for item in items)
        return torch.Size(items) if is_size else items

    def named(self, name: Name) -> Any:
        """A .pt2 file names a pytree's class as it is registered, which need not be importable."""
        registered = _torch_private.pytree_class_named(dotted(name))
        if registered is not None and self.resolver.find(dotted(name)) is MISSING:
            return registered
        return self.resolver.resolve(dotted(name), name[0])

    def target(self, name: str, module: str) -> Any:
        function = self.resolver.resolve(name, module)
        if not callable(function):
            raise Error(f"{name} is not callable", "malformed")
        return function

    def enum_member(self, name: Name, member: str) -> Any:
        kind = self.named(name)
        members = getattr(kind, "__members__", {}) if isinstance(kind, type) else {}
        if member not in members:
            raise Error(f"{dotted(name)} has no member '{member}'", "not_found")
        return members[member]

    def named_tuple(self, name: Name, items: tuple[Any, ...]) -> Any:
        return saved_forms.named_tuple(self.named(name), *items)

    def instance(self, name: Name, state: tuple[Any, ...]) -> Any:
        if maker := saved_forms.makers(self).get(dotted(name)):
            return maker(*state)
        if len(state) != 1 or type(state[0]) is not dict:
            raise Error(f"the state of a {dotted(name)} must be one dict", "malformed")
        return saved_forms.from_state(self.named(name), state[0])

    def tensor(self, tensor: _native.Tensor) -> torch.Tensor:
        built = self._tensors.build(tensor, self._parameters)
        if (attributes := self._weight_attributes.pop(tensor.key, None)) is not None:
            weight_attributes.restore(built, attributes.decode(self))
        return built

    def symbolic(self, kind: _native.NumberType, tree: Tree) -> Any:
        return self.fakes.number(kind, tree)

    def fake_tensor(self, *description: Any) -> torch.Tensor:
        return self.fake_pattern(*description)()

    def fake_pattern(self, *description: Any) -> Pattern:
        return self.fakes.pattern(*description)

    def annotation(self, text: str) -> Any:
        if text not in self._annotations:
            self._annotations[text] = parse_annotation(text, self.resolver)
        return self._annotations[text]

    def drop_metadata(self, key: str, cause: str) -> None:
        if key not in self._dropped:
            self._dropped.add(key)
            warnings.warn(f"the metadata '{key}' could not be rebuilt: {cause}", stacklevel=2)
