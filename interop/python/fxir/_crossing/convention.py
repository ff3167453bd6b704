"""FX's code generators and the IR's calling conventions, both ways.

A code generator decides how `forward` takes its arguments: one by one, as nested containers that
are flattened (a pytree), or in a single list (boxed).
"""

import builtins
import copy
import warnings
from typing import Any

from torch import fx

from fxir import _native, _torch_private
from fxir._crossing import pickling
from fxir._crossing.decode import Builder
from fxir._error import Error
from fxir._native import Convention
from fxir._objects.names import type_text
from fxir._objects.resolve import Resolver


class _FxirSource(_torch_private.OwnSource):
    """Has fxir write the source, for a graph whose names or constants FX would misspell."""

    def write(self, nodes: list[fx.Node]) -> tuple[str, dict[str, Any]]:
        module, encoder = _native.GraphModule.create(), _native.Encoder()
        _native.import_nodes(module, nodes, fx.Node, encoder)
        if not isinstance(self, LiftedSource):
            module.convention = read(self, encoder)
        source, constants = _native.bound_python(module)
        builder = Builder(module)
        names = {name: arg.decode(builder) for name, arg in constants}
        owner = nodes[0].graph.owning_module if nodes else None
        if isinstance(owner, fx.GraphModule):
            pickling.pickle_by_nodes(owner)
        return source + _wrap_statements(nodes, names), names


def _wrap_statements(nodes: list[fx.Node], names: dict[str, Any]) -> str:
    """As in FX's source, they keep a later trace out of the functions that `fx.wrap` named."""
    wrapped = {id(node.target) for node in nodes if node.meta.get("is_wrapped")}
    found = [name for name, value in {**vars(builtins), **names}.items() if id(value) in wrapped]
    return "".join(f"\n__import__('torch').fx.wrap({name!r})" for name in found)


class PlainSource(_FxirSource, fx.CodeGen):
    pass


class PytreeSource(_FxirSource, _torch_private.PytreeCodeGen):
    pass


class BoxedSource(_FxirSource, _torch_private.BoxedCodeGen):
    pass


class LiftedSource(PlainSource):
    """Takes a value for each placeholder, and only keeps the pytree generator for `unlift`."""

    def __init__(self, waiting: Any):
        super().__init__()
        self.waiting = waiting


# For each kind: FX's generator, and the one that stands in for it.
GENERATORS: dict[Convention.Kind, tuple[Any, Any]] = {
    Convention.Kind.PLAIN: (fx.CodeGen, PlainSource),
    Convention.Kind.PYTREE: (_torch_private.PytreeCodeGen, PytreeSource),
    Convention.Kind.BOXED: (_torch_private.BoxedCodeGen, BoxedSource),
}


def read(codegen: Any, encoder: _native.Encoder) -> Convention:
    if isinstance(codegen, LiftedSource):
        return read(codegen.waiting, encoder)
    convention = Convention()
    kind = next((kind for kind, types in GENERATORS.items() if type(codegen) in types), None)
    if kind is None or _torch_private.is_customised(codegen):
        convention.kind, convention.custom = Convention.Kind.CUSTOM, _native.Arg.opaque(codegen)
        return convention
    convention.kind = kind
    if kind == Convention.Kind.PYTREE:
        convention.arg_names, in_spec, out_spec = codegen.pytree_info
        convention.in_spec = read_spec(in_spec, encoder)
        convention.out_spec = None if out_spec is None else read_spec(out_spec, encoder)
    return convention


def read_spec(spec: Any, encoder: _native.Encoder) -> _native.TreeSpec:
    kind, context, children = _torch_private.tree_spec_parts(spec)
    return _native.TreeSpec(
        encoder.constant(kind),
        encoder.constant(context),
        [read_spec(c, encoder) for c in children],
    )


def as_registered(module: _native.GraphModule) -> _native.GraphModule:
    """For a .pt2 file: the module, or a copy whose pytrees go by their serialized names."""
    convention, renamed, unnamed = module.convention, [], set[str]()

    def rename(arg: _native.Arg) -> tuple[Any, _native.Arg]:
        kind = Resolver().find(arg.reference) if arg.kind == "class" else None
        kind = arg.decode(Builder(module)) if arg.kind == "opaque handle" else kind
        name = _torch_private.pytree_name_of(kind) if isinstance(kind, type) else None
        if name is None and isinstance(kind, type):
            unnamed.add(type_text(kind))
        if name is None or name.startswith(("builtins.", "collections.")):
            return None, arg
        if arg.kind != "class" or arg.reference != name:
            renamed.append(kind)
        return kind, _native.Arg.cls(name.rpartition(".")[::2])

    def visit(spec: _native.TreeSpec) -> _native.TreeSpec:
        (kind, type_name), context = rename(spec.type), spec.context
        if spec.type.kind == "function":  # A named tuple, whose context is its class.
            context = rename(context)[1]
        elif kind is not None and context.kind != "object":
            dumped = _torch_private.dumped_context(kind, context.decode(Builder(module)))
            if dumped is not None:
                text = _native.Encoder().constant(dumped.text)
                context = _native.Arg.instance(("fxir", "dumped_context"), [text])
                renamed.append(kind)
        return _native.TreeSpec(type_name, context, list(map(visit, spec.children)))

    named = Convention()
    named.kind, named.arg_names = convention.kind, convention.arg_names
    named.in_spec = visit(convention.in_spec)
    named.out_spec = None if convention.out_spec is None else visit(convention.out_spec)
    if unnamed:
        warnings.warn(
            "torch.export.load will refuse this archive, since no `serialized_type_name` is "
            f"registered for {', '.join(sorted(unnamed))}; register one, or use plain tuples",
            stacklevel=3,
        )
    if renamed:
        module = module.clone()
        module.convention = named
    return module


def build(module: _native.GraphModule, builder: Builder, fx_source: bool = True) -> Any:
    """The code generator: FX's own, if it is wanted and would spell this graph rightly."""
    convention = module.convention
    if convention.kind == Convention.Kind.CUSTOM:
        if convention.custom.kind != "opaque handle":
            raise Error("a custom code generator is code, which no file may hold", "malformed")
        return copy.copy(convention.custom.decode(builder))
    theirs, ours = GENERATORS[convention.kind]
    generator = theirs if fx_source and _native.suits_fx_codegen(module) else ours
    if convention.kind != Convention.Kind.PYTREE:
        return generator()
    in_spec = build_spec(convention.in_spec, builder)
    out_spec = None if convention.out_spec is None else build_spec(convention.out_spec, builder)
    pytree = generator(_torch_private.PytreeInfo(convention.arg_names, in_spec, out_spec))
    return LiftedSource(pytree) if _native.is_lifted(module) else pytree


def build_spec(spec: _native.TreeSpec, builder: Builder) -> Any:
    children = [build_spec(child, builder) for child in spec.children]
    return _torch_private.make_tree_spec(
        spec.type.decode(builder), spec.context.decode(builder), children
    )
