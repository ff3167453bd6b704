"""The Python API is released: a line may be added to api.txt, or gain optional parameters at its
end, but never be removed. `python tests/python/test_api.py` prints the present API."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import fxir

CONSTRUCTED_BY_USERS = ("Error", "GraphModule", "Shape", "Work")


def parameters_of(function):
    """Names, kinds and defaults, without annotations."""
    if hasattr(function, "__nb_signature__"):
        ((source, _, defaults),) = function.__nb_signature__
        header = inspect.cleandoc(source).removeprefix("def ")
        return native_parameters(header, defaults or ())
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def native_parameters(header, defaults):
    """nanobind writes the Nth default as a backslash and N, after `=` if it has its own text."""
    source = re.sub(r"\\=?(\d+)", lambda match: repr(defaults[int(match[1])]), header)
    (definition,) = ast.parse(f"def {source}: ...").body
    for argument in ast.walk(definition.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"({ast.unparse(definition.args)})"


def members_of(name, cls):
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    annotated = [field for base in cls.__mro__ for field in vars(base).get("__annotations__", ())]
    own = [key for base in cls.__mro__ if base.__module__.startswith("fxir") for key in vars(base)]
    for key in sorted({*fields, *annotated, *own}):
        if key.startswith("_"):
            continue
        member = inspect.getattr_static(cls, key, None)
        yield f"{name}.{key}{parameters_of(member) if callable(member) else ''}"


def surface():
    public = {name: getattr(fxir, name) for name in fxir.__all__}
    public |= {f"runtime.{name}": getattr(fxir.runtime, name) for name in fxir.runtime.__all__}
    for name, value in public.items():
        if inspect.isclass(value):
            yield name + (parameters_of(value) if name in CONSTRUCTED_BY_USERS else "")
            yield from members_of(name, value)
        else:
            yield name + (parameters_of(value) if callable(value) else "")


def test_the_api_is_as_released():
    assert list(surface()) == Path(__file__).with_name("api.txt").read_text().splitlines()


def test_nothing_else_looks_public():
    assert {name for name in vars(fxir) if not name.startswith("_")} <= set(fxir.__all__)


if __name__ == "__main__":
    print(*surface(), sep="\n")
