"""Loading and to_fx run nothing from a file, and import only what they may."""

import contextlib
import sys

import pytest
import torch
from torch import nn

import fxir

CALLS = []


def record(*args, **kwargs):
    CALLS.append(args)
    return args, kwargs


CODE = f"__import__('{__name__}').record()"


@pytest.fixture(autouse=True)
def nothing_is_called():
    CALLS.clear()
    yield
    assert CALLS == []


def reloaded(module):
    return fxir.from_bytes(module.to_bytes())


@pytest.mark.parametrize(
    "text", [f"x={CODE}", f'")+{CODE}+("', f"'+{CODE}+'", f"a\n{CODE}\n#", "lambda", "# COUNTER: 1"]
)
def test_text_that_looks_like_code_stays_data(text):
    module = fxir.GraphModule()
    graph, path = module.graph, text.replace(".", "_")
    module.add_submodule(path, nn.Tanh())
    x = graph.placeholder(text, type_expr=text)
    y = graph.call_module(path, (x,))
    graph.output((y, text, graph.call_function(dict, (), {text: 1})))
    gm = reloaded(module).to_fx()
    assert gm(torch.zeros(1)) == (0, text, {text: 1})
    gm.recompile()
    assert fxir.from_fx(gm).to_fx()(torch.zeros(1))[1] == text


@pytest.mark.parametrize(
    "name", ["named_children", "recompile", "_modules", "__setattr__", "graph"]
)
def test_a_setting_is_never_called_while_a_module_is_built(name):
    text = f"""graph():
      %x = placeholder[target=x]
      return x
    @ = module torch.fx.GraphModule({name}=<function {__name__}.record>) {{snapshot}}"""
    module = fxir.parse(text)
    assert module.get_attribute(name) is record
    with contextlib.suppress(fxir.Error):
        reloaded(module).to_fx()


def test_only_a_module_class_is_built():
    module = fxir.parse(f"graph():\n return None\n@layer = module {__name__}.record(a=1)")
    with pytest.raises(fxir.Error, match="not a subclass of nn.Module"):
        module.to_fx()


def test_a_package_is_imported_only_when_allowed(tmp_path, monkeypatch):
    (tmp_path / "fxir_test_ops.py").write_text("def triple(x):\n    return 3 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = fxir.parse(
        """graph():
        %x = placeholder[target=x]
        %y = call_function[target=fxir_test_ops.triple](args = (%x,))
        return y"""
    )
    with pytest.raises(fxir.Error, match=r"'y'.*allow_imports=\['fxir_test_ops'\]"):
        module.to_fx()
    assert "fxir_test_ops" not in sys.modules
    assert module.to_fx(allow_imports=["fxir_test_ops"])(2) == 6


def test_a_missing_operator_names_the_module_that_registers_it(tmp_path, run):
    (tmp_path / "my_ops.py").write_text(
        "import torch\n"
        "@torch.library.custom_op('mine::twice', mutates_args=())\n"
        "def twice(x: torch.Tensor) -> torch.Tensor:\n    return 2 * x\n"
    )
    writer = (
        "import fxir, my_ops, torch\n"
        "gm = torch.fx.symbolic_trace(lambda x: torch.ops.mine.twice.default(x))\n"
        "fxir.save(fxir.from_fx(gm), 'm.fxir')"
    )
    run(sys.executable, "-c", writer, cwd=tmp_path)
    with pytest.raises(fxir.Error, match="torch.ops.mine.twice.default needs the module 'my_ops'"):
        fxir.load(tmp_path / "m.fxir").to_fx()
