"""The package's structure. `./dev lint` checks the direction of its imports."""

import ast
import pickle
import re

import pytest

import fxir
from fxir import _hooks

HOOKS = [name for names in _hooks.TABLE.values() for name in names]
PRIVATE = re.compile(r"_[a-zA-Y]\w*[^\W_]|_c")  # Neither a C++ symbol nor the middle of a name.
PRIVATE_PATH = re.compile(r"\btorch(\.\w+)*\.(_[a-zA-Z]|experimental)")


@pytest.fixture(scope="module")
def native_source(source_dir):
    return "".join(file.read_text() for file in (source_dir / "interop/python/native").iterdir())


@pytest.mark.parametrize("name", HOOKS)
def test_each_hook_resolves(name):
    assert getattr(_hooks, name) is not None


def test_the_native_module_uses_the_table_and_nothing_else(native_source, source_dir):
    python = "".join(f.read_text() for f in (source_dir / "interop/python/fxir").rglob("*.py"))
    used = set(re.findall(r'\b(?:Hook|NameOf)\("(\w+)"', native_source))
    assert used | set(re.findall(r"(?<![\w`])_hooks\.(\w+)", python)) == set(HOOKS)
    assert re.findall(r'import_\("(fxir[^"]*)"', native_source) == ["fxir._hooks"]


def test_only_the_commands_import_the_public_package(source_dir):
    """import-linter cannot tell such an import from one of the native module."""
    package = source_dir / "interop/python/fxir"
    upwards = re.compile(r"^ *(import fxir$|from fxir import (.*, )?(?!_|runtime)\w)", re.MULTILINE)
    found = {
        f.relative_to(package).parts[0]
        for f in package.rglob("*.py")
        if upwards.search(f.read_text())
    }
    assert found == {"__main__.py", "_cli"}


def names_defined_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def private_uses(tree, ours):
    """The private modules of torch that it names, and the private names that are not `ours`."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases if PRIVATE_PATH.match(alias.name))
            case ast.ImportFrom(module, aliases):
                yield from filter(PRIVATE_PATH.match, (f"{module}.{a.name}" for a in aliases))
            case ast.Constant(str(text)) if PRIVATE_PATH.search(text):
                yield text
            case ast.Attribute(ast.Call(ast.Name("super")), name) if PRIVATE.fullmatch(name):
                yield name
            case ast.Attribute(attr=name) | ast.Constant(str(name)) if name not in ours:
                yield from filter(PRIVATE.fullmatch, [name])


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "from torch.fx.graph import _PyTreeInfo",
        "from torch.fx.experimental import symbolic_shapes",
        "module._parameters",
        "vars(module)['_in_spec']",
        "name == 'torch._ops'",
        "super()._ours()",
    ],
)
def test_a_private_use_is_noticed(source):
    assert list(private_uses(ast.parse(source), {"_ours"}))


def test_only_torch_private_touches_torchs_private_api(source_dir, native_source):
    files = (source_dir / "interop/python/fxir").rglob("*.py")
    trees = {f: ast.parse(f.read_text()) for f in files if f.parent.name != "_torch_private"}
    ours = {name for tree in trees.values() for name in names_defined_in(tree)}
    ours |= {
        *vars(fxir.Node),
        *vars(fxir.Graph),
        *vars(fxir.EffectAnalysis),
        "_unnamed",
        "_unnamed_",
        "_export_input_checks",
    }
    ours |= {"_operator", "_fields", "_field_defaults", "_make"}  # Python's own.
    assert [(f.name, use) for f, tree in trees.items() for use in private_uses(tree, ours)] == []
    assert set(re.findall(r'"(_[a-zA-Z]\w*)"', native_source)) <= ours


@pytest.mark.parametrize(
    "name",
    ["_operators\nCall", "_passes\nPassReport", "_shapes\nSymbolValue", "_module\n_unpickle"],
)
def test_old_pickles_find_their_classes(name):
    found = pickle.loads(f"cfxir.{name}\n.".encode())
    assert pickle.loads(pickle.dumps(found)) is found
