"""Every use of torch's private API, so that a new torch needs changes here alone."""

import collections
import contextlib
import inspect
import logging
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
import torch.fx.traceback
from torch import fx, nn
from torch._subclasses.fake_tensor import (
    FakeTensor,
    FakeTensorMode,
    UnsupportedFakeTensorException,
    unset_fake_temporarily,
)
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.fx.graph import _BoxedCodeGen, _PyTreeCodeGen, _PyTreeInfo
from torch.nn.modules.module import _WrappedHook
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from fxir._error import Error

# ---- Operators

OPERATOR_HOMES = {
    "_c10d_functional": ["torch.distributed._functional_collectives"],
    "fsdp": ["torch.distributed.fsdp"],
    "inductor": ["torch._inductor.inductor_prims"],
    "prims": ["torch._prims", "torch._inductor.inductor_prims"],
    "quantized_decomposed": ["torch.ao.quantization.fx._decomposed"],
    "export": ["torch.export.custom_ops"],
}


def printed_target(function: Any) -> str | None:
    try:
        return str(fx.Node._pretty_print_target(function))
    except (AttributeError, RuntimeError):
        return None


def operator_home_and_schema(operator: Any) -> tuple[str, str]:
    """The module that registers an operator, if it is one of Python's, and its schema."""
    if isinstance(operator, torch._ops.HigherOrderOperator):
        return type(operator).__module__, ""
    if isinstance(operator, torch._ops.OpOverloadPacket) and len(operator.overloads()) == 1:
        operator = getattr(operator, operator.overloads()[0])
    if not isinstance(operator, torch._ops.OpOverload):
        return "", ""
    if operator.namespace == "aten":
        return "", str(operator._schema)
    return _operator_home(operator), f"{operator._schema}{_effects_note(operator)}"


def _effects_note(operator: Any) -> str:
    """What torch knows of an operator's effects beside its schema, for the operator table."""
    from torch._higher_order_ops.effects import has_effects

    words = ["random"] if torch.Tag.nondeterministic_seeded in operator.tags else []
    marked = fx.node._side_effectful_functions
    if has_effects(operator) or operator in marked or operator.overloadpacket in marked:
        words.append("checks")
    return f" # {' '.join(words)}" if words else ""


def unwrap_custom_op(target: Any) -> Any:
    """The operator behind what torch.library.custom_op returns. Anything else as it is."""
    return target._opoverload if isinstance(target, torch.library.CustomOpDef) else target


def _operator_home(operator: Any) -> str:
    if definition := torch._library.custom_ops.OPDEFS.get(operator._schema.name):
        return str(getattr(definition._init_fn, "__module__", ""))
    with contextlib.suppress(AttributeError, RuntimeError):
        if place := re.search(r"registered at (.+\.py):\d+", operator._handle.debug()):
            for name, module in list(sys.modules.items()):
                if getattr(module, "__dict__", {}).get("__file__") == place[1]:
                    return name
    return operator.namespace if operator.namespace in sys.modules else ""


def modules_registering(namespace: str) -> Iterable[str]:
    """torch's own modules that add operators to a namespace when they are imported."""
    yield from OPERATOR_HOMES.get(namespace, [])
    if namespace == "higher_order":
        yield "torch._functorch.autograd_function"
        for module in pkgutil.iter_modules(torch._higher_order_ops.__path__):
            yield f"torch._higher_order_ops.{module.name}"
        yield "torch._dynamo"


# ---- Tensors


def is_fake(value: Any) -> bool:
    return isinstance(value, FakeTensor)


def has_storage(tensor: torch.Tensor) -> bool:
    return torch._C._has_storage(tensor) and not torch._is_functional_tensor(tensor)


def storage_address(storage: torch.UntypedStorage) -> int:
    return int(storage._cdata)


def real_tensors() -> contextlib.AbstractContextManager[Any]:
    """Suspends a fake mode that the caller may be in."""
    faking = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None
    return unset_fake_temporarily() if faking else contextlib.nullcontext()


def raw_tensors() -> contextlib.AbstractContextManager[Any]:
    """Skips `__torch_function__`, the search for which takes longer than reading a size."""
    return torch._C.DisableTorchFunction()


def quantized_parts(tensor: torch.Tensor) -> tuple[Any, ...]:
    if tensor.dtype not in (torch.qint8, torch.quint8, torch.qint32):
        raise Error(f"a {tensor.dtype} tensor has no saved form; dequantize it", "unsupported")
    if tensor.qscheme() == torch.per_tensor_affine:
        return tensor.int_repr(), tensor.q_scale(), tensor.q_zero_point()
    scales, zero_points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
    return tensor.int_repr(), scales, zero_points, tensor.q_per_channel_axis()


def quantized_tensor(integers: torch.Tensor, scale: Any, *rest: Any) -> torch.Tensor:
    if isinstance(scale, torch.Tensor):
        return torch._make_per_channel_quantized_tensor(integers, scale, *rest)
    return torch._make_per_tensor_quantized_tensor(integers, scale, *rest)


def sparse_parts(tensor: torch.Tensor) -> tuple[Any, ...] | None:
    if tensor.layout == torch.sparse_coo:
        return tensor._indices(), tensor._values(), tensor.is_coalesced()
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return tensor.ccol_indices(), tensor.row_indices(), tensor.values()
    return None


PACKED_CLASS = re.compile(r"torch\.classes\.quantized\.(Linear|Conv2d|Conv3d)PackedParamsBase$")


def unpack_quantized_weights(packed: Any) -> tuple[Any, ...] | None:
    """The arguments from which a quantized layer's prepacked weights can be packed again."""
    if not isinstance(packed, torch.ScriptObject):
        return None
    kind = PACKED_CLASS.search(packed._type().qualified_name())  # type: ignore[attr-defined]
    if kind is None:
        return None
    ops, layer = torch.ops.quantized, kind[1].lower()
    weight, bias = getattr(ops, f"{layer}_unpack")(packed)
    if layer == "linear":
        return (layer, weight, bias) if weight.is_quantized else None
    if getattr(ops, f"{layer}_transpose")(packed):
        return None
    geometry = ("stride", "padding", "dilation", "groups")
    return layer, weight, bias, *(getattr(ops, f"{layer}_{name}")(packed) for name in geometry)


def pack_quantized_weights(layer: str, *arguments: Any) -> Any:
    if layer not in ("linear", "conv2d", "conv3d"):
        raise Error(f"there is no quantized layer '{layer}'", "malformed")
    return getattr(torch.ops.quantized, f"{layer}_prepack")(*arguments)


# ---- Fake tensors and symbols


def new_fake_mode() -> Any:
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    return FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())


def to_fake(mode: Any, tensor: torch.Tensor) -> torch.Tensor:
    """A fake of `mode` with fixed sizes, or `tensor` itself if there can be none."""
    if is_fake(tensor) and tensor.fake_mode is mode:  # type: ignore[attr-defined]
        return tensor
    try:
        return mode.from_tensor(tensor, static_shapes=True)  # type: ignore[no-any-return]
    except UnsupportedFakeTensorException:
        return tensor


@contextlib.contextmanager
def quiet_fake_tensors() -> Iterator[None]:
    """They otherwise log a traceback for each error that they raise."""
    log = logging.getLogger(FakeTensor.__module__)
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


class OperatorWatcher(TorchDispatchMode):
    """While it is entered, `see(operator, args, kwargs)` runs in place of each operator."""

    supports_higher_order_operators = True

    def __init__(self, see: Callable[[Any, Any, Any], Any]):
        super().__init__()
        self._see = see

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Skipping it would import it, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._see(func, args, kwargs or {})


def fake_from_meta(mode: Any, meta: torch.Tensor, device: torch.device) -> torch.Tensor:
    return FakeTensor(mode, meta, device)


def int_infinity() -> Any:
    from torch.utils._sympy.numbers import int_oo

    return int_oo


def sympy_functions() -> dict[str, Any]:
    from torch.utils._sympy import functions

    kinds = (kind for kind in vars(functions).values() if isinstance(kind, type))
    return {kind.__name__: kind for kind in kinds if kind.__module__ == functions.__name__}


def _hints(shape_env: Any) -> Any:
    is_renamed = hasattr(shape_env, "backed_var_to_val")  # As it is after torch 2.10.
    return shape_env.backed_var_to_val if is_renamed else shape_env.var_to_val


def symbol_facts(shape_env: Any, symbol: Any) -> tuple[Any, Any, Any, bool]:
    """A symbol's hint, lower and upper bound, and whether it is used as a size."""
    if shape_env is None:
        return None, None, None, False
    lower, upper = range_bounds(shape_env.var_to_range.get(symbol)) or (None, None)
    return _hints(shape_env).get(symbol), lower, upper, symbol in shape_env.size_like


def declare_symbol(
    shape_env: Any, symbol: Any, hint: Any, lower: Any, upper: Any, size_like: bool
) -> None:
    import sympy
    from torch._dynamo.source import ConstantSource
    from torch.utils._traceback import CapturedTraceback

    number, infinity = (
        (sympy.Integer, int_infinity()) if symbol.is_integer else (sympy.Float, sympy.oo)
    )
    shape_env.var_to_range[symbol] = value_range(
        -infinity if lower is None else number(lower), infinity if upper is None else number(upper)
    )
    shape_env.var_to_stack[symbol] = CapturedTraceback.extract(skip=1)
    place = shape_env._get_sloc()
    shape_env.var_to_range_sloc[symbol] = fx.experimental.symbolic_shapes.ValueRangesSLoc(
        place, place
    )
    if size_like:
        shape_env.size_like.add(symbol)
    if hint is not None:
        _hints(shape_env)[symbol] = number(hint)
        shape_env.var_to_sources[symbol] = [
            ConstantSource(f"__fxir_{len(shape_env.var_to_sources)}")
        ]

    # Symbols that are made later must get other names.
    if parts := re.fullmatch(r"([a-z]+)(\d{1,9})", symbol.name):
        counter = {"u": "unbacked_symint_counter", "zuf": "unbacked_symfloat_counter"}.get(parts[1])
        if counter is None:
            shape_env.unique_ids.add(int(parts[2]))
        else:
            setattr(shape_env, counter, max(getattr(shape_env, counter), int(parts[2]) + 1))


def symbolic_number(expr: Any, shape_env: Any, python_type: type, hint: Any) -> Any:
    from torch.fx.experimental.sym_node import SymNode

    wrapper = {int: torch.SymInt, float: torch.SymFloat, bool: torch.SymBool}[python_type]
    return wrapper(SymNode(expr, shape_env, python_type, hint))


def range_bounds(value: Any) -> tuple[Any, Any] | None:
    from torch.utils._sympy.value_ranges import ValueRanges

    return (value.lower, value.upper) if isinstance(value, ValueRanges) else None


def value_range(lower: Any, upper: Any) -> Any:
    from torch.utils._sympy.value_ranges import ValueRanges

    return ValueRanges(lower, upper)


# ---- Pytrees and code generators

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
    return pytree.TreeSpec(kind, context, children)


def example_of(spec: Any) -> Any:
    return pytree.tree_unflatten([0] * spec.num_leaves, spec)


def leaf_paths(tree: Any) -> list[str]:
    return [pytree.keystr(path) for path, _ in pytree.tree_leaves_with_path(tree)]


def is_customised(codegen: Any) -> bool:
    return codegen._body_transformer is not None or codegen._func_name != "forward"


def python_code(source: str, names: dict[str, Any]) -> Any:
    return fx.graph.PythonCode(source, names, _lineno_map={})


def codegen_of(module: Any) -> Any:
    if not _is_unflattened(module):
        return module.graph._codegen
    signature = module.module_call_graph[0].signature
    args, kwargs = signature.in_spec.children()
    names = signature.forward_arg_names or [f"arg_{i}" for i in range(args.num_children)]
    names = [*names[: args.num_children], *kwargs.context]
    return _PyTreeCodeGen(_PyTreeInfo(names, signature.in_spec, signature.out_spec))


# ---- Export

EXPORT_SETTINGS = ("range_constraints", "validate_inputs", "_ty")


def _class_named(module: str, name: str) -> Any:
    """An empty tuple, of which nothing is an instance, if torch has not needed the class yet."""
    return getattr(sys.modules.get(module), name, ())


def _is_unflattened(module: Any) -> bool:
    return isinstance(module, _class_named("torch.export.unflatten", "UnflattenedModule"))


def _is_interpreted(module: Any) -> bool:
    return isinstance(module, _class_named("torch.export.unflatten", "InterpreterModule"))


def _comes_from(function: Any, module: str, *names: str) -> bool:
    return (
        getattr(function, "__module__", None) == module
        and getattr(function, "__qualname__", None) in names
    )


def checks_inputs_itself(module: Any) -> bool:
    return _is_unflattened(module) and module.check_input_constraints


def is_guards_module(module: Any) -> bool:
    return type(module) is _class_named("torch.export._unlift", "GuardsFn")


def is_exports_mode_switch(function: Any) -> bool:
    names = (f"ExportedProgram.module.<locals>.{name}" for name in ("_train", "_eval"))
    return _comes_from(function, "torch.export.exported_program", *names)


def is_exports_input_check(hook: Any) -> bool:
    return _comes_from(hook, "torch.export._unlift", "_check_input_constraints_pre_hook")


def is_exports_hook(hook: Any) -> bool:
    """The input check, or one of two hooks that do nothing unless an input is an nn.Module."""
    if _comes_from(hook, "torch.export._unlift", "_create_stateful_graph_module.<locals>.<lambda>"):
        return not inspect.getclosurevars(hook).nonlocals["module_types"]
    return is_exports_input_check(hook)


def add_export_input_check(module: nn.Module) -> None:
    from torch.export._unlift import _check_input_constraints_pre_hook

    vars(module).setdefault("validate_inputs", True)
    add_hook(module, "_forward_pre_hooks", _check_input_constraints_pre_hook, ("with_kwargs",))


def guard_globals() -> dict[str, Any]:
    from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

    return dict(SYMPY_INTERP)


def unwrap_traceable(function: Any) -> Any:
    function = inspect.unwrap(function)
    if function.__module__ != "torch._dynamo.external_utils":
        return function
    return unwrap_traceable(inspect.getclosurevars(function).nonlocals["func"])


def traceable(function: Any) -> Any:
    import torch._dynamo

    return torch._dynamo.dont_skip_tracing(function)


# ---- Modules

HOOK_TABLES = (
    *("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"),
    *("_state_dict_pre_hooks", "_state_dict_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)
HOOK_OPTIONS = ("with_kwargs", "always_called")
MODULE_MACHINERY = {*vars(nn.Module()), "_compiled_call_impl"} - {"_is_full_backward_hook"}
GRAPH_MACHINERY = {
    *("_graph", "graph", "_code", "_lineno_map", "_prologue_start", "_in_spec", "_out_spec"),
    *("graph_module", "arg_names", "_wrapped_call"),
}
# A GraphModule's bookkeeping, which is no news while it is empty.
GRAPH_MODULE_NOTES = (
    *("_tracer_cls", "_tracer_extras", "shape_env", "_replace_hooks", "_create_node_hooks"),
    *("_erase_node_hooks", "_deepcopy_hooks"),
)
GRAPH_NOTES = ("_tracer_cls", "_tracer_extras", "_co_fields")
GRAPH_STATE = set(vars(fx.Graph())) - set(GRAPH_NOTES)


class Members(NamedTuple):
    parameters: dict[str, Any]
    buffers: dict[str, Any]
    children: dict[str, Any]
    transient: set[str]


def members(module: nn.Module) -> Members:
    """The module's own tables, not copies."""
    return Members(
        module._parameters, module._buffers, module._modules, module._non_persistent_buffers_set
    )


def clear_members(module: nn.Module) -> None:
    """With new tables, since two calls of one unflattened module share theirs."""
    vars(module).update(_parameters={}, _buffers={}, _modules={}, _non_persistent_buffers_set=set())


def add_members(module: nn.Module, added: Members) -> None:
    for name in (*added.parameters, *added.buffers, *added.children):
        if name not in MODULE_MACHINERY | GRAPH_MACHINERY:
            vars(module).pop(name, None)  # A constructor's `self.bias = None`.
    for table, entries in zip(members(module), added, strict=True):
        table.update(entries)  # type: ignore[attr-defined]


def has_graph(module: Any) -> bool:
    return isinstance(module, fx.GraphModule) or _is_interpreted(module) or _is_unflattened(module)


def declared_class(module: Any) -> Any:
    """The class of a module, less the subclasses that torch makes for a single instance."""
    kind = nn.utils.parametrize.type_before_parametrizations(module)
    if isinstance(module, fx.GraphModule):
        if any(isinstance(v, fx.Graph) for name, v in vars(module).items() if name != "_graph"):
            return fx.GraphModule  # Its own class would swap the edited graph for a spare one.
        kind = next(
            base for base in kind.__mro__ if not base.__qualname__.endswith("GraphModuleImpl")
        )
    return fx.GraphModule if kind is _LazyGraphModule or _is_unflattened(module) else kind


def is_made_of_its_attributes(module: nn.Module) -> bool:
    """False for a scripted or compiled module, whose workings lie elsewhere."""
    compiled = _class_named("torch._dynamo.eval_frame", "OptimizedModule")
    return not isinstance(module, torch.jit.ScriptModule) and not isinstance(module, compiled)


def is_machinery(module: nn.Module, name: str) -> bool:
    return name in MODULE_MACHINERY or (name in GRAPH_MACHINERY and has_graph(module))


def own_attributes(module: nn.Module) -> dict[str, Any]:
    attributes = {
        name: value for name, value in vars(module).items() if name not in MODULE_MACHINERY
    }
    if attributes.get("_is_full_backward_hook") is None:
        attributes.pop("_is_full_backward_hook", None)
    if not has_graph(module):
        return attributes
    return {
        name: value
        for name, value in attributes.items()
        if name not in GRAPH_MACHINERY and (name not in GRAPH_MODULE_NOTES or value)
    }


def own_graph_attributes(graph: fx.Graph) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(graph).items()
        if name not in GRAPH_STATE and (name not in GRAPH_NOTES or value)
    }


def graph_attribute_setter(module: Any, name: str, value: Any) -> Callable[[], None]:
    if not has_graph(module) or name in GRAPH_STATE or hasattr(fx.Graph, name):
        raise Error(f"'{name}' cannot be set on this module's graph", "malformed")
    return lambda: setattr(module.graph, name, value)


def blank_module(kind: type[nn.Module]) -> nn.Module:
    module = object.__new__(kind)
    vars(module).update(vars(nn.Module()))
    return module


def blank_graph_module(kind: Any, name: str) -> Any:
    if kind is _class_named("torch.export.unflatten", "InterpreterModule"):
        return kind(fx.Graph())
    if not issubclass(kind, fx.GraphModule):
        raise Error(f"a {kind.__name__} cannot hold a graph", "malformed")
    module = fx.GraphModule.__new__(kind)
    fx.GraphModule.__init__(module, nn.Module(), fx.Graph(), name)
    return module


def finalize(module: Any) -> None:
    if _is_interpreted(module):
        module.graph.owning_module = module
        module.finalize()


def parametrize(module: Any) -> None:
    nn.utils.parametrize._inject_new_class(module)
    for name in members(module.parametrizations).children:
        nn.utils.parametrize._inject_property(module, name)


def hooks_of(module: nn.Module) -> dict[str, list[tuple[Any, tuple[str, ...]]]]:
    """For each table that has hooks: each of them, with the options that it was registered with."""
    state = vars(module)
    return {
        table: [
            (hook, tuple(o for o in HOOK_OPTIONS if key in state.get(f"{table}_{o}", ())))
            for key, hook in state[table].items()
        ]
        for table in HOOK_TABLES
        if state.get(table)
    }


def add_hook(module: nn.Module, table: str, hook: Any, options: Iterable[str]) -> None:
    if table not in HOOK_TABLES or not isinstance(options, tuple) or set(options) - {*HOOK_OPTIONS}:
        raise Error(f"a module has no hooks of the kind '{table}'", "malformed")
    key = torch.utils.hooks.RemovableHandle(collections.OrderedDict()).id
    vars(module)[table][key] = hook
    for option in options:
        vars(module)[f"{table}_{option}"][key] = True


def unwrap_hook(hook: Any) -> tuple[Any, bool] | None:
    return (hook.hook, hook.with_module) if isinstance(hook, _WrappedHook) else None


def wrap_hook(hook: Any, module: nn.Module | None) -> Any:
    return _WrappedHook(hook, module)


def only_reads_old_checkpoints(hook: Any) -> bool:
    name = "weight_norm.<locals>._weight_norm_compat_hook"
    return _comes_from(getattr(hook, "hook", hook), "torch.nn.utils.parametrizations", name)


# ---- Nodes. Graph.create_node takes five times as long, and would choose its own names.


class NodeDescription(NamedTuple):
    name: str
    op: str
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    type: Any
    meta: dict[str, Any]
    attributes: dict[str, Any] | None


def forget_tracer(graph: fx.Graph) -> None:
    """Makes the graph look as if FX's own tracer had made it."""
    graph._tracer_cls = fx.Tracer


def is_provenance(value: Any) -> bool:
    """Whether it is a `from_node`, which export gives every node."""
    return type(value) is list and any(isinstance(item, fx.traceback.NodeSource) for item in value)


def namespace_of(graph: fx.Graph) -> tuple[set[str], dict[str, int]]:
    return graph._graph_namespace._used_names, graph._graph_namespace._base_count


def set_name_counters(graph: fx.Graph, counters: dict[str, int]) -> None:
    graph._graph_namespace._base_count.update(counters)


def _claim_name(node: fx.Node) -> None:
    namespace = node.graph._graph_namespace
    namespace._used_names.add(node.name)
    namespace._obj_to_name[node] = node.name


def _set_attributes(node: fx.Node, attributes: dict[str, Any] | None) -> None:
    for name, value in (attributes or {}).items():
        if not hasattr(fx.Node, name):
            vars(node)[name] = value


def node_appender(graph: fx.Graph) -> Callable[..., fx.Node]:
    """A function that adds a node at the end of `graph`, from the fields of a NodeDescription."""
    prepend, index = graph._root._prepend, graph._find_nodes_lookup_table.insert

    def append(name: str, op: str, target: Any, args: Any, kwargs: Any, *notes: Any) -> fx.Node:
        annotation, meta, attributes = notes
        node = fx.Node(graph, name, op, target, args, kwargs, annotation)
        node.meta.update(meta)
        if attributes:
            _set_attributes(node, attributes)
        prepend(node)
        index(node)
        _claim_name(node)
        graph._len += 1
        return node

    return append


def loose_node(graph: fx.Graph, description: NodeDescription) -> fx.Node:
    """A node that has no arguments and no place yet, so the graph does not know of it."""
    return fx.Node(graph, description.name, description.op, description.target, (), {})


def place_node(node: fx.Node, after: fx.Node | None) -> None:
    graph = node.graph
    if node._next is node:
        graph._find_nodes_lookup_table.insert(node)
        graph._len += 1
    anchor = graph._root if after is None else after
    if anchor._next is not node:
        anchor.append(node)


def erase_nodes(graph: fx.Graph, nodes: Iterable[fx.Node]) -> None:
    """Erases nodes that only each other use, in less time than Graph.erase_node."""
    hooks = getattr(graph.owning_module, "_erase_node_hooks", None) or ()
    for node in nodes:
        for hook in hooks:
            hook(node)
        graph._find_nodes_lookup_table.remove(node)
        node._remove_from_list()
        object.__setattr__(node, "_erased", True)
        node._update_args_kwargs((), {})
        graph._len -= 1


def set_call(node: fx.Node, description: NodeDescription) -> None:
    for field in ("name", "op", "target"):
        if getattr(node, field) != (value := getattr(description, field)):
            setattr(node, field, value)
    _claim_name(node)
    node._update_args_kwargs(description.args, description.kwargs)


def set_meta(node: fx.Node, description: NodeDescription) -> None:
    node.meta.clear()
    node.meta.update(description.meta)
    if node.type is not description.type:
        node.type = description.type
    _set_attributes(node, description.attributes)


# ---- torch.compile


def compile_with(backend: Any, gm: Any, example_inputs: Any, options: dict[str, Any]) -> Any:
    """Calls a backend, given by name or not, with torch.compile's `mode` and `options`."""
    if backend == "inductor":
        mode, settings = options.get("mode"), options.get("options")
        return torch._TorchCompileInductorWrapper(mode, settings, None)(gm, example_inputs)
    return torch._dynamo.lookup_backend(backend)(gm, example_inputs, **options)


# ---- TorchScript. A handle is the C++ module behind a ScriptModule.


def script_handle(module: Any) -> Any:
    return module._c


def is_script_handle(value: object) -> bool:
    return isinstance(value, torch._C.ScriptModule)


def script_class_name(handle: Any) -> str:
    return str(handle._type().qualified_name())


def script_method(handle: Any, name: str) -> Any:
    return handle._get_method(name)


def is_script_parameter(handle: Any, name: str) -> bool:
    return bool(torch._C.ParameterDict(handle).contains(name))  # type: ignore[attr-defined]


def script_schema(node: Any) -> Any:
    """None for a node that is no operator."""
    text = node.schema()
    return None if text == "(no schema)" else torch._C.parse_schema(text)


def script_enum_code(member: Any) -> int:
    """The int that TorchScript holds for a dtype, a layout or a memory format."""
    return int(torch.ops.aten.add.int(member, 0))


def describe_script_type(script_type: Any) -> str:
    """As a graph prints it. Nothing else gives the fields of a named tuple."""
    graph = torch._C.Graph()
    graph.addInput().setType(script_type)  # type: ignore[call-arg]
    return str(graph).partition(" : ")[2].partition("\n")[0]


def inline_script_call(node: Any) -> Any:
    """A new graph that has the inputs and outputs of a call, with the callee inlined."""
    graph: Any = torch._C.Graph()
    inputs = {}
    for value in node.inputs():
        inputs[value.unique()] = graph.addInput().setType(value.type())
    call = graph.appendNode(graph.createClone(node, lambda value: inputs[value.unique()]))
    for index, parameter in enumerate(graph.inputs()):
        call.replaceInput(index, parameter)
    if node.kind() == "prim::CallFunction":  # The inliner wants the callee to be a constant.
        callee = graph.prependNode(graph.createClone(node.inputsAt(0).node(), lambda value: value))
        call.replaceInput(0, callee.output())
    for output in call.outputs():
        graph.registerOutput(output)
    torch._C._jit_pass_inline(graph)
    return graph


def set_grad_enabled_function() -> Any:
    """What torch.compile's graphs call to switch grad mode."""
    return torch._C._set_grad_enabled


def has_forward_hooks(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def unlimited_recompiles() -> Any:
    """Each capture has a new backend, which torch.compile counts against a small limit."""
    return torch._dynamo.config.patch(recompile_limit=2**30, accumulated_recompile_limit=2**30)
