"""The C++ API is released: a line may be added to cpp_api.txt, but never be changed or removed.
`python tests/python/test_cpp_api.py` rewrites it. It is read from the headers' text, so it is the
same for every compiler."""

import re
import sys
from pathlib import Path

import pytest
from cxxheaderparser.simple import parse_string

ROOT = Path(__file__).resolve().parents[2]
PIN = Path(__file__).with_name("cpp_api.txt")
CASTERS = ("nanobind.h", "pybind11.h")  # They only specialise those libraries' templates.


def is_public(member):
    return getattr(member, "access", None) in (None, "public", "protected")


def name_of(qualified):
    return qualified.segments[-1].format()


def is_internal(function):
    return function.name.segments[0].format() == "internal"


def signatures(scope, function):
    """A line for each number of arguments, so that a new optional parameter only adds one."""
    before = [word for word in ("static", "virtual", "explicit") if getattr(function, word, False)]
    before += [function.return_type.format()] if function.return_type else []
    after = [w for w in ("const", "pure_virtual", "deleted") if getattr(function, w, False)]
    parameters = [
        p.type.format() + (f" = {p.default.format()}" if p.default else "")
        for p in function.parameters
    ]
    required = sum(p.default is None for p in function.parameters)
    for count in range(required, len(parameters) + 1):
        call = f"{scope}{name_of(function.name)}({', '.join(parameters[:count])})"
        yield " ".join([*before, call, *after])


def declarations(scope, body):
    """What a namespace and a class have in common. Programs may rely on positions too."""
    for enum in filter(is_public, body.enums):
        for index, item in enumerate(enum.values):
            value = item.value.format() if item.value else f"#{index}"
            yield f"{scope}{name_of(enum.typename)}::{item.name} {value}"
    for alias in filter(is_public, body.using_alias):
        yield f"using {scope}{alias.alias} = {alias.type.format()}"
    for using in filter(is_public, body.using):
        yield f"using {scope}{name_of(using.typename)}"
    for inner in body.classes:
        if is_public(inner.class_decl):
            yield from of_class(scope + name_of(inner.class_decl.typename), inner)


def of_class(name, body):
    yield f"class {name}" + (" final" if body.class_decl.final else "")
    for base in filter(is_public, body.class_decl.bases):
        yield f"class {name} : {base.typename.format()}"
    for index, field in enumerate(filter(is_public, body.fields)):
        value = field.value.format() if field.value else "{}"
        yield f"{field.type.format()} {name}::{field.name} #{index} = {value}"
    for method in body.methods:
        if is_public(method) or method.pure_virtual:  # A subclass overrides a private one too.
            yield from signatures(f"{name}::", method)
    for friend in body.friends:
        if friend.fn and not is_internal(friend.fn):
            yield from signatures("", friend.fn)
    yield from declarations(f"{name}::", body)


def of_namespace(scope, body):
    for function in body.functions:
        if not is_internal(function):
            yield from signatures(scope, function)
    for variable in body.variables:
        yield f"{variable.type.format()} {scope}{name_of(variable.name)}"
    yield from declarations(scope, body)
    for name, inner in body.namespaces.items():
        if name != "internal":
            yield from of_namespace("" if name == "fxir" else f"{scope}{name}::", inner)


def of_header(text):
    text = text.replace("\\\n", "")
    macros = re.findall(r"^#define (FXIR_\w+(?<!_H_)\b(?:\(.*?\))?)", text, re.MULTILINE)
    code = re.sub(r"^#.*", "", text, flags=re.MULTILINE)
    return [f"#define {m}" for m in macros] + list(of_namespace("", parse_string(code).namespace))


def surface(root=ROOT):
    folders = ("ir", "serialization", "passes", "interop/extension")
    headers = [path for folder in folders for path in (root / folder).rglob("*.h")]
    return {
        f"{path.relative_to(root)}: {line}"
        for path in headers
        if "internal" not in path.relative_to(root).parts and path.name not in CASTERS
        for line in of_header(path.read_text())
    }


def test_no_released_declaration_is_changed_or_removed():
    gone = set(PIN.read_text().splitlines()) - surface()
    assert not gone, "programs may use these:\n" + "\n".join(sorted(gone))


def test_each_new_declaration_is_pinned():
    new = surface() - set(PIN.read_text().splitlines())
    assert not new, f"if these are meant to be public, run {__file__}:\n" + "\n".join(sorted(new))


@pytest.mark.parametrize(
    ("before", "after", "breaks"),
    [
        ("void F(int a);", "void F(int b, bool c = true);", False),
        ("void F(int a);", "void F(long a);", True),
        ("void F(int a = 1);", "void F(int a = 2);", True),
        ("struct S { int a; };", "struct S { int a; int b; };", False),
        ("struct S { int a; };", "struct S { int b; int a; };", True),
        ("struct S { int F() const; };", "struct S { int F(); };", True),
        ("struct S { int F(); };", "class S { int F(); };", True),
        ("class S { int F(); };", "class S {};", False),
        ("enum class E { kA };", "enum class E { kB, kA };", True),
    ],
)
def test_the_pin_tells_a_break_from_an_addition(before, after, breaks):
    assert bool(set(of_header(before)) - set(of_header(after))) == breaks


@pytest.mark.skipif(sys.platform != "linux", reason="concerns Linux's linker")
def test_the_library_exports_only_the_public_api(run, build_dir):
    lines = run("nm", "-DC", "--defined-only", build_dir / "libfxir.so").stdout.splitlines()
    names = {line.split(" ", 2)[2].partition("(")[0] for line in lines}
    assert {"fxir::Save", "typeinfo for fxir::Error"} <= names
    # Those in exports.map's last list aside.
    public = r"((typeinfo|typeinfo name|vtable) for )?fxir::(?!internal::)"
    assert {name for name in names if not re.match(public, name)} == set()


if __name__ == "__main__":
    PIN.write_text("".join(f"{line}\n" for line in sorted(surface())))
