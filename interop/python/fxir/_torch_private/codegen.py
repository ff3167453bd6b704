"""Pytree specs and code generators."""

from typing import Any

from torch import fx
from torch.fx.graph import _BoxedCodeGen, _PyTreeCodeGen, _PyTreeInfo
from torch.utils import _pytree as pytree

from fxir._error import Error
from fxir._torch_private.classes import is_unflattened
from fxir._torch_private.pytree_names import DumpedContext

PytreeCodeGen = _PyTreeCodeGen
PytreeInfo = _PyTreeInfo
BoxedCodeGen = _BoxedCodeGen


def is_tree_spec(value: Any) -> bool:
    return isinstance(value, pytree.TreeSpec)


def tree_spec_parts(spec: Any) -> tuple[Any, Any, list[Any]]:
    return (None, None, []) if spec.is_leaf() else (spec.type, spec.context, spec.children())


def make_tree_spec(kind: Any, context: Any, children: list[Any]) -> Any:
    if kind is None:
        return pytree.treespec_leaf()
    if kind not in pytree.SUPPORTED_NODES:
        raise Error(
            f"{kind.__module__}.{kind.__qualname__} is among the inputs or outputs, but is not "
            "registered as a pytree; register it as the saving program did",
            "not_found",
        )
    if isinstance(context, DumpedContext):
        context = context.load(kind)
    return pytree.TreeSpec(kind, context, children)


def example_inputs_of(module: Any) -> Any:
    """The args and kwargs that an exported module takes, with 0 for each leaf."""
    spec = vars(module)["_in_spec"]
    return pytree.tree_unflatten([0] * spec.num_leaves, spec)


def leaf_paths(tree: Any) -> list[str]:
    return [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(tree)]


def is_customised(codegen: Any) -> bool:
    return codegen._body_transformer is not None or codegen._func_name != "forward"


class OwnSource:
    """A base, to be put before one of FX's code generators, that takes over writing the source."""

    def write(self, nodes: list[fx.Node]) -> tuple[str, dict[str, Any]]:
        """The source of `forward`, and the globals that it needs."""
        raise NotImplementedError

    def _gen_python_code(self, nodes: Any, *args: Any, **options: Any) -> Any:
        if options.get("verbose"):  # print_readable: that source is only shown.
            return super()._gen_python_code(nodes, *args, **options)  # type: ignore[misc]
        return fx.graph.PythonCode(*self.write(list(nodes)), _lineno_map={})


def codegen_of(module: Any) -> Any:
    if not is_unflattened(module):
        return module.graph._codegen
    signature = module.module_call_graph[0].signature
    args, kwargs = signature.in_spec.children()
    names = signature.forward_arg_names or [f"arg_{i}" for i in range(args.num_children)]
    names = [*names[: args.num_children], *kwargs.context]
    return _PyTreeCodeGen(_PyTreeInfo(names, signature.in_spec, signature.out_spec))
