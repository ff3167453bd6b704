"""The fields of an ExportedProgram, and what its nodes must have."""

import dataclasses
from typing import Any

import torch
from torch import fx
from torch._guards import ShapeGuard, Source
from torch.utils import _pytree as pytree

from fxir._error import Error
from fxir._torch_private.classes import class_named
from fxir._torch_private.symbolic import symbols_of
from fxir._torch_private.tensors import is_fake


def is_program(value: Any) -> bool:
    return isinstance(value, class_named("torch.export.exported_program", "ExportedProgram"))


def set_program(program: Any, **fields: Any) -> None:
    """The constructor would compile the graph once more, and derive the guards anew."""
    vars(program).update({f"_{name}": value for name, value in fields.items()})


def guards_code_of(program: Any) -> list[str]:
    return list(program._guards_code)


def takes_modules(program: Any) -> bool:
    leaves = pytree.tree_leaves(program.example_inputs)
    return any(isinstance(leaf, torch.nn.Module) for leaf in leaves)


def input_paths(program: Any) -> list[str]:
    """What the guards call each input. Empty if that takes example inputs, and there are none."""
    root = program.module_call_graph[0].signature
    if not root.forward_arg_names or leaves_as(program.example_inputs, root.in_spec) is None:
        return []
    args, kwargs = program.example_inputs
    named = {**dict(zip(root.forward_arg_names, args, strict=False)), **kwargs}
    paths = [f"L{pytree.keystr(path)}" for path, _ in pytree.tree_leaves_with_path(named)]
    return paths if len(paths) == root.in_spec.num_leaves else []


def guard_specialized_sizes(program: Any, inputs: list[Any]) -> None:
    """torch derives a guard for a size that is an int, but none for a SymInt that is constant."""
    paths = input_paths(program) or [f"L['flat_args'][{i}]" for i in range(len(inputs))]
    for path, value in zip(paths, inputs, strict=True):
        sizes = {path: value}
        if isinstance(value, torch.Tensor):
            sizes = {f"{path}.size()[{axis}]": size for axis, size in enumerate(value.shape)}
        for source, size in sizes.items():
            if isinstance(size, torch.SymInt) and size.node.expr.is_number:
                program._guards_code.append(f"{source} == {size.node.expr}")


@dataclasses.dataclass(frozen=True)
class _GuardText(Source):
    text: str

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.text


def note_guards_in_shape_env(program: Any) -> None:
    """A program that torch derives from this one, as by decomposing, gets its guards from there.

    torch prints a symbol as its source. So each guard is a symbol whose source is the guard's text,
    and which is replaced by True wherever torch reasons about sizes.
    """
    import sympy

    shape_env = shape_env_of_program(program)
    for index, text in enumerate(program._guards_code if shape_env is not None else ()):
        symbol = sympy.Symbol(f"guard{index}")
        shape_env.var_to_sources[symbol] = [_GuardText(text)]
        shape_env.replacements[symbol] = sympy.true
        shape_env.guards.append(ShapeGuard(symbol, shape_env._get_sloc(), False))


def leaves_as(tree: Any, spec: Any) -> list[Any] | None:
    """None unless `tree` has that structure."""
    leaves, found = pytree.tree_flatten(tree)
    return leaves if found == spec else None


def ordered_operators(program: Any) -> set[Any]:
    """Those whose calls the outermost graph orders by a token."""
    if not program.graph_signature.input_tokens:
        return set()
    calls = program.graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects)
    return {call.args[1] for call in calls}


def shape_env_of_program(program: Any) -> Any:
    for node in program.graph.nodes:
        value = node.meta.get("val")
        if is_fake(value):
            return value.fake_mode.shape_env
        if isinstance(value, torch.SymInt):
            return value.node.shape_env
    return None


def is_exports_mode(mode: Any) -> bool:
    """Whether torch can go on working with a program's values in this fake mode."""
    shape_env = mode.shape_env
    if shape_env is None or shape_env.frozen:
        return False
    # Noted guards are those of an earlier program, whose inputs may have been others.
    sources = (source for each in shape_env.var_to_sources.values() for source in each)
    return not any(isinstance(source, _GuardText) for source in sources)


def hint_of(number: Any) -> Any:
    """Anything that is not symbolic stands for itself. A size without a hint is taken for 2."""
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    return number.node.pytype(2) if number.node.hint is None else number.node.hint


def verifier_of(dialect: str) -> Any:
    from torch._export.verifier import load_verifier

    try:
        return load_verifier(dialect)
    except KeyError:
        raise Error(
            f"torch has no verifier for the dialect '{dialect}'; import the package that has it",
            "not_found",
        ) from None


def violation_type() -> type[Exception]:
    from torch._export.verifier import SpecViolationError

    return SpecViolationError


def object_argument(name: str, value: Any) -> Any:
    from torch.export.graph_signature import CustomObjArgument

    if isinstance(value, CustomObjArgument):
        return CustomObjArgument(name, value.class_fqn, value.fake_val)
    return CustomObjArgument(name, getattr(value, "script_class_name", type(value).__name__), value)


def complete_values(root: fx.GraphModule) -> None:
    """Gives each call a `val`, and notes where each size that depends on data first appears."""
    from torch.fx.experimental.symbolic_shapes import _free_unbacked_symbols_with_path

    shape_env = shape_env_of_program(root)
    symbols = {} if shape_env is None else symbols_of(shape_env)
    unbacked = {symbol for name, symbol in symbols.items() if name.startswith(("u", "zuf"))}
    for gm in root.modules():
        pending = set(unbacked)
        for node in gm.graph.nodes if isinstance(gm, fx.GraphModule) else ():
            if node.op not in ("placeholder", "call_function"):
                continue
            value = node.meta.setdefault("val", None)
            if "unbacked_bindings" in node.meta:
                pending -= node.meta["unbacked_bindings"].keys()
            if pending and value is not None:
                found = _free_unbacked_symbols_with_path(
                    value, (), shape_env=shape_env, pending=pending, simplify=True
                )
                if found and (node.op != "placeholder" or gm is root):
                    node.meta.setdefault("unbacked_bindings", found)
