"""A wrong argument raises fxir.ArgumentError wherever it is given, and any path will do."""

import inspect
import os

import pytest
import torch
from torch import fx, nn

import fxir

MODEL, X = nn.Sequential(nn.Linear(2, 2), nn.ReLU()), torch.ones(1, 2)
RULE = """rule drop
match
%x = placeholder[target=x]
%y = call_method[target=neg](args = (%x,))
return y
replace
%x = placeholder[target=x]
return x
"""


class Wrong:
    pass


def right_arguments(m, folder):
    """A value for each required parameter of the public API, by its name."""
    x, linear, relu, _ = m.graph.nodes
    return {
        **dict.fromkeys(["m", "module", "a", "b"], m),
        **dict.fromkeys(["fn", "function", "partition_of", "is_supported"], lambda _: 0),
        **dict.fromkeys(["node", "x", "n", "to_erase", "value", "position", "new_input"], relu),
        **dict.fromkeys(["old_input", "replace_with"], x),
        **dict.fromkeys(["method_name", "module_name", "qualified_name", "key"], "neg"),
        **{"gm": m.to_fx(), "model": MODEL, "args": (X,), "pattern": torch.relu, "ids": "1"},
        **{"path": folder / "m.fxir", "data": m.to_bytes(), "text": str(m), "passes": "dce"},
        **{"name": "unused", "target": "0", "param": None, "tensor": X, "op": "get_attr"},
        **{"the_function": torch.neg, "idx": 0, "arg": 1, "result": 1},
        **{"g": fxir.Graph(), "val_map": {}, "folder": folder},
    }


# These take any object, or only ask whether it is true.
ANYTHING = {"arg", "result", "default_value", "type_expr", "random", "checks", "changes_modes"}
ANYTHING |= {"unknown_effects"}
ANYTHING |= {"dynamic_shapes"}  # torch.export judges it.
PASSED_ON = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def calls():
    """Each function and method of api.txt, with each of its parameters."""
    with open(os.path.join(os.path.dirname(__file__), "api.txt")) as lines:
        for line in lines:
            name, _, parameters = line.strip().partition("(")
            if not parameters or name.split(".")[0] in ("runtime", "Error", "Shapes"):
                continue
            if name in ("Shape", "Work", "GraphModule", "map_arg", "map_aggregate"):
                continue
            scope = {}
            exec(f"def stub({parameters}: pass", scope)
            signature = inspect.signature(scope["stub"])
            # What `*args` and `**options` take goes to torch.
            named = [p for p in signature.parameters.values() if p.kind not in PASSED_ON]
            signature = signature.replace(parameters=named)
            for wrong in signature.parameters:
                if wrong not in {"self", *ANYTHING}:
                    yield pytest.param(name, signature, wrong, id=f"{name}-{wrong}")


@pytest.fixture
def m():
    return fxir.from_fx(fx.symbolic_trace(MODEL), (X,))


@pytest.mark.parametrize(("name", "signature", "wrong"), list(calls()))
def test_an_argument_of_a_wrong_type(name, signature, wrong, m, tmp_path):
    right = right_arguments(m, tmp_path)
    owners = {
        "GraphModule": lambda: m,
        "Graph": lambda: m.graph,
        "Node": lambda: right["node"],
        "EffectAnalysis": lambda: fxir.EffectAnalysis(m.graph),
        "CostReport": lambda: fxir.cost(m),
        "MemoryPlan": lambda: fxir.plan_memory(m),
        "Expr": lambda: fxir.Expr("n"),
        "": lambda: fxir,
    }
    owner, _, member = name.rpartition(".")
    if owner == "EffectAnalysis":
        right["a"] = right["b"] = right["node"]
    if name == "apply_rules":
        right["text"] = RULE
    if name == "from_torchscript":
        right["module"] = torch.jit.trace(MODEL, X)
    args, kwargs = [], {}
    for key, parameter in signature.parameters.items():
        if key == wrong or (key != "self" and parameter.default is parameter.empty):
            value = Wrong() if key == wrong else right[key]
            if parameter.kind is parameter.POSITIONAL_ONLY:
                args.append(value)
            else:
                kwargs[key] = value
    with pytest.raises(fxir.ArgumentError):
        result = getattr(owners[owner](), member)(*args, **kwargs)
        if name == "edit":
            result.__enter__()


@pytest.mark.parametrize(
    "call",
    [
        lambda m: m.graph.erase_node(None),
        lambda m: m.graph.output_node() < 3,
        lambda m: setattr(m.graph.output_node(), "name", 3),
        lambda m: setattr(m.graph.output_node(), "meta", 3),
        lambda m: setattr(m.graph.output_node(), "args", 3),
        lambda m: m.graph.call_method("\udce9"),
        lambda m: fxir.EffectAnalysis(m),
        lambda m: fxir.GraphModule(m, fx.Graph()),
        lambda m: fxir.GraphModule({1: X}, m.graph),
        lambda m: fxir.Shape(3),
        lambda m: fxir.map_arg([], 3),
        lambda m: fxir.parse(str(m), -1),
        lambda m: fxir.layers(m, depth=0),
        lambda m: fxir.parse(str(m.graph), -1),
        lambda m: fxir.load("a\0b"),
        lambda m: fxir.capture(MODEL, (X,), front_end="script"),
    ],
)
def test_old_except_clauses_catch_it(call, m):
    with pytest.raises(fxir.ArgumentError) as caught:
        call(m)
    assert all(isinstance(caught.value, kind) for kind in (fxir.Error, TypeError, ValueError))
    assert caught.value.code == "invalid_argument"


def test_a_callbacks_own_type_error_is_left_alone(m):
    def fail(_):
        raise TypeError("incompatible function arguments")

    with pytest.raises(TypeError) as caught:
        m.graph.eliminate_dead_code(fail)
    assert type(caught.value) is TypeError


def test_a_picture_never_replaces_a_model(m, tmp_path):
    path = tmp_path / "model.fxir"
    fxir.save(m, path)
    for file in list(tmp_path.iterdir()):
        with pytest.raises(fxir.Error, match=file.name):
            fxir.draw(m, file, format="dot")
    assert fxir.structurally_equal(fxir.load(path), m, weights=True)
    with pytest.raises(FileNotFoundError):
        fxir.draw(m, tmp_path / "absent" / "model.dot")


def test_a_path_need_not_be_utf8(m, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    path = folder / folder.with_suffix(".fxir").name
    fxir.save(m, path)
    assert fxir.structurally_equal(fxir.load(path), m, weights=True)
    fxir.draw(m, path.with_suffix(".dot"))
    assert "digraph" in path.with_suffix(".dot").read_text()

    next(folder.glob("*.safetensors")).unlink()
    with pytest.warns(UserWarning, match="missing"):
        loaded = fxir.load(path)
    for fail in (loaded.to_fx, lambda: fxir.cost(m, folder), lambda: fxir.load_plugin(path)):
        with pytest.raises(fxir.Error, match=r"caf\\xe9"):
            fail()
