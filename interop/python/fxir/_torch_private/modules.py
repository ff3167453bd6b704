"""A module's tables, hooks and bookkeeping."""

import collections
import contextlib
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import fx, nn
from torch.fx._lazy_graph_module import _LazyGraphModule
from torch.nn.modules.module import _WrappedHook

from fxir._error import Error
from fxir._torch_private.classes import class_named, comes_from, is_interpreted, is_unflattened

HOOK_TABLES = (
    *("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"),
    *("_state_dict_pre_hooks", "_state_dict_hooks"),
    *("_load_state_dict_pre_hooks", "_load_state_dict_post_hooks"),
)
HOOK_OPTIONS = ("with_kwargs", "always_called")
_hook_tables = operator.itemgetter(*HOOK_TABLES)
_BLANK_STATE = set(vars(nn.Module()))
MODULE_INTERNALS = {*_BLANK_STATE, "_compiled_call_impl"} - {"_is_full_backward_hook"}
GRAPH_INTERNALS = {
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
# The weak references by which a recurrent layer notices that a weight was replaced.
RNN_WEIGHT_REFS = "_flat_weight_refs"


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
        if name not in MODULE_INTERNALS | GRAPH_INTERNALS:
            vars(module).pop(name, None)  # A constructor's `self.bias = None`.
    names = {*added.parameters, *added.buffers, *added.children}
    for own, given in zip(members(module)[:3], added[:3], strict=True):
        for name in names & (own.keys() - given.keys()):  # A constructor filed it elsewhere.
            del own[name]
    for table, entries in zip(members(module), added, strict=True):
        table.update(entries)  # type: ignore[attr-defined]


def has_graph(module: Any) -> bool:
    return isinstance(module, fx.GraphModule) or is_interpreted(module) or is_unflattened(module)


def is_container(module: nn.Module) -> bool:
    """Whether it only holds weights and children, as those that FX makes for a path's parts do."""
    state = vars(module)
    return (
        type(module) is nn.Module
        and state.keys() == _BLANK_STATE
        and state["_is_full_backward_hook"] is None
        and not any(_hook_tables(state))
        and "parametrizations" not in state["_modules"]
    )


def first_declared(kind: type) -> Any:
    """Its first base that FX did not make for a single GraphModule."""
    return next(base for base in kind.__mro__ if not base.__qualname__.endswith("GraphModuleImpl"))


def declared_class(module: Any) -> Any:
    """The class of a module, less the subclasses that torch makes for a single instance."""
    kind = nn.utils.parametrize.type_before_parametrizations(module)
    if isinstance(module, fx.GraphModule):
        if any(isinstance(v, fx.Graph) for name, v in vars(module).items() if name != "_graph"):
            return fx.GraphModule  # Its own class would swap the edited graph for a spare one.
        kind = first_declared(kind)
    return fx.GraphModule if kind is _LazyGraphModule or is_unflattened(module) else kind


def has_python_state(module: nn.Module) -> bool:
    """False for a scripted or compiled module, whose workings lie elsewhere."""
    compiled = class_named("torch._dynamo.eval_frame", "OptimizedModule")
    return not isinstance(module, torch.jit.ScriptModule) and not isinstance(module, compiled)


def module_member(name: str) -> Any:
    """A private method or constant of the class nn.Module, or None."""
    return vars(nn.Module).get(name)


def is_internal(module: nn.Module, name: str) -> bool:
    return name in MODULE_INTERNALS or (name in GRAPH_INTERNALS and has_graph(module))


def own_attributes(module: nn.Module) -> dict[str, Any]:
    attributes = {
        name: value for name, value in vars(module).items() if name not in MODULE_INTERNALS
    }
    if attributes.get("_is_full_backward_hook") is None:
        attributes.pop("_is_full_backward_hook", None)
    if not has_graph(module):
        return attributes
    return {
        name: value
        for name, value in attributes.items()
        if name not in GRAPH_INTERNALS and (name not in GRAPH_MODULE_NOTES or value)
    }


def state_without_code(module: fx.GraphModule) -> dict[str, Any]:
    """For a pickle: all but the graph, and what compiling it sets."""
    compiled = {"_graph", "_code", "_lineno_map", "_prologue_start"}
    return {name: value for name, value in vars(module).items() if name not in compiled}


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
    if kind is class_named("torch.export.unflatten", "InterpreterModule"):
        return kind(fx.Graph())
    if not issubclass(kind, fx.GraphModule):
        raise Error(f"a {kind.__name__} cannot hold a graph", "malformed")
    module = fx.GraphModule.__new__(kind)
    fx.GraphModule.__init__(module, nn.Module(), fx.Graph(), name)
    return module


def uncompiled_module(graph: fx.Graph, name: str) -> Any:
    module = blank_graph_module(fx.GraphModule, name)
    module._graph = graph
    return module


@contextlib.contextmanager
def owned(graph: fx.Graph) -> Iterator[Any]:
    """The graph's module or, if it has none, one that stands in for it meanwhile."""
    owner = graph.owning_module
    if getattr(owner, "graph", None) is graph:
        yield owner
        return
    try:
        yield uncompiled_module(graph, "GraphModule")
    finally:
        graph.owning_module = owner


def finalize(module: Any) -> None:
    if is_interpreted(module):
        module.graph.owning_module = module
        module.finalize()


def parametrize(module: Any) -> None:
    nn.utils.parametrize._inject_new_class(module)
    for name in members(module.parametrizations).children:
        nn.utils.parametrize._inject_property(module, name)


def rnn_weight_refs(module: nn.Module) -> list[Any]:
    weights = vars(module)["_flat_weights"]
    return [None if weight is None else weakref.ref(weight) for weight in weights]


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


def clear_hooks(module: nn.Module) -> None:
    for name, table in vars(module).items():
        if name.startswith(HOOK_TABLES):  # With the tables of their options.
            table.clear()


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
    return comes_from(getattr(hook, "hook", hook), "torch.nn.utils.parametrizations", name)


def has_forward_hooks(module: Any) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)
