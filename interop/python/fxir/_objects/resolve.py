"""From a dotted name to the object, importing only what is allowed and calling nothing."""

import importlib
import importlib.util
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from fxir._error import Error, expect

# These do nothing on import but define things.
ALWAYS_ALLOWED = (
    *("torch", "fxir", "builtins", "math", "cmath", "operator", "_operator"),
    *("collections", "functools", "itertools", "types", "typing"),
)
MISSING: Any = object()


def torch_private() -> Any:
    """`fxir._torch_private` if torch is in use. Otherwise None, since no object can be torch's."""
    if sys.modules.get("torch") is None:
        return None
    from fxir import _torch_private

    return _torch_private


def has_torch() -> bool:
    """Whether torch can be imported."""
    return importlib.util.find_spec("torch") is not None


def package_names(allow_imports: Iterable[str]) -> tuple[str, ...]:
    expect(Iterable, "a list of packages' names", allow_imports=allow_imports)
    names = (allow_imports,) if isinstance(allow_imports, str) else tuple(allow_imports)
    for index, name in enumerate(names):
        expect(str, "a package's name", **{f"allow_imports[{index}]": name})
    return names


def _lies_in(module: str, packages: Iterable[str]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


class Resolver:
    """Finds names among the imported modules, torch's own, and the packages in `allow_imports`."""

    def __init__(self, allow_imports: Iterable[str] = ()):
        self._named = package_names(allow_imports)

    def allows(self, module: str) -> bool:
        packages = ALWAYS_ALLOWED + self._named
        return "__main__" not in module.split(".") and _lies_in(module, packages)

    def was_allowed_by_name(self, module: str) -> bool:
        return _lies_in(module, self._named)

    def find(self, name: str) -> Any:
        """The object, if nothing need be imported for it; or MISSING."""
        parts = name.split(".") if "." in name else ["builtins", name]
        for split in [*range(len(parts) - 1, 0, -1), len(parts)]:
            found = sys.modules.get(".".join(parts[:split])) or MISSING
            for part in parts[split:]:
                found = self._attribute(found, part)
            if found is not MISSING:
                return found
        return MISSING

    def resolve(self, name: str, module: str = "") -> Any:
        """The object. `module` is the one that defines it, if known."""
        found = self.find(name)
        for candidate in [] if found is not MISSING else self._modules_to_try(name, module):
            if self._try_import(candidate) and (found := self.find(name)) is not MISSING:
                break
        if found is MISSING and "." not in name:
            found = self._find_flattened(name)
        if found is MISSING:
            raise Error(self._advice(name, module), "not_found")
        return found

    def _find_flattened(self, name: str) -> Any:
        """What FX's source means by `my_lib_scale`, if only one imported module has it."""
        names = [
            f"{module}.{name[len(module) + 1 :]}"
            for module in list(sys.modules)
            if name.startswith(module.replace(".", "_") + "_")
        ]
        found = {id(each): each for each in map(self.find, names) if each is not MISSING}
        return found.popitem()[1] if len(found) == 1 else MISSING

    def _attribute(self, owner: Any, name: str) -> Any:
        """Never asks an arbitrary object, nor lets a lazy package import what is not allowed."""
        if isinstance(owner, ModuleType) and not self.allows(owner.__name__):
            return vars(owner).get(name, MISSING)
        if isinstance(owner, ModuleType | type) or (
            owner is not MISSING and (private := torch_private()) and private.is_part_of_ops(owner)
        ):
            try:
                return getattr(owner, name, MISSING)
            except (ImportError, RuntimeError):
                pass
        return MISSING

    def _modules_to_try(self, name: str, module: str) -> Iterable[str]:
        parts = name.split(".")
        yield from (".".join(parts[:split]) for split in range(1, len(parts)))
        yield module
        if name.startswith("torch.ops.") and len(parts) > 3:
            from fxir import _torch_private

            yield from _torch_private.modules_registering(parts[2])
            yield from self._named

    def _try_import(self, module: str) -> bool:
        if not self.allows(module):
            return False
        try:
            importlib.import_module(module)
        except ImportError:
            return False
        return True

    def _advice(self, name: str, module: str) -> str:
        is_operator = name.startswith("torch.ops.")
        if is_operator and module.partition(".")[0] in ("", "torch"):
            return f"the operator {name} is not registered; import the library that defines it"
        module = module or name.rpartition(".")[0]
        if not module:
            return (
                f"{name} does not say which module it is from; import that module first, "
                "or give the node the function itself as its target"
            )
        if module == "__main__":
            return f"{name} was defined in the script that saved it; define it in this one too"
        if module in sys.modules:
            return f"{name} is not defined by '{module}' as it is installed here"
        if self.allows(module):
            return f"{name} needs the module '{module}', which cannot be imported here"
        package = module.partition(".")[0]
        return (
            f"{name} needs the module '{module}'; import it first, "
            f"or pass allow_imports=['{package}'] to to_fx"
        )
