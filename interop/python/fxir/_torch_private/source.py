"""What GraphModule.recompile does, for source that fxir has written and that may never be run."""

import contextlib
import functools
import os
import types
from typing import Any

import torch
from torch import fx
from torch._guards import CompileContext
from torch.fx import graph as fx_graph
from torch.fx.experimental import _config
from torch.fx.graph_module import _forward_from_src
from torch.fx.node import _get_qualified_name

from fxir._torch_private.codegen import is_customised

_CODE_GENERATORS = (fx.CodeGen, fx_graph._PyTreeCodeGen, fx_graph._BoxedCodeGen)
_SPELLED_BY_REPR = (
    *(types.NoneType, types.EllipsisType, bool, int, float, str, bytes),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)


def compiles_as_usual(module: Any, graph: fx.Graph) -> bool:
    """Whether `module.graph = graph` would run FX's own code, with its default options."""
    kind = type(module)
    return (
        getattr(kind, "recompile", None) is fx.GraphModule.recompile
        and kind.graph is fx.GraphModule.graph
        and "_wrapped_call" in vars(kind)
        and type(graph) is fx.Graph
        and type(graph._codegen) in _CODE_GENERATORS
        and not is_customised(graph._codegen)
        and not getattr(_config, "enrich_profiler_metadata", False)
        and os.environ.get("FX_GRAPH_SHOW_META") != "1"
    )


class Spelling:
    """FX's text for functions, types and constants, and the globals that it takes.

    The text is None for what only FX's own code generator can write.
    """

    def __init__(self) -> None:
        self.globals = {name: builtin.obj for name, builtin in fx_graph._custom_builtins.items()}

    def callee(self, function: Any) -> tuple[str | None, bool]:
        """A name, or an operator with `{}` for each operand; and whether that is a statement."""
        if getattr(function, "__module__", "") == "_operator":
            name = getattr(function, "__name__", "")
            if name in fx_graph.magic_methods:
                return fx_graph.magic_methods[name], False
            if name in fx_graph.inplace_methods:
                return fx_graph.inplace_methods[name], True
        if getattr(function, "_boxed_arg_indices", ()):
            return None, False
        return self._global(_get_qualified_name(function), function), False

    def constant(self, value: Any) -> str | None:
        if isinstance(value, torch._ops.OpOverload | torch._ops.HigherOrderOperator):
            return self._global(_get_qualified_name(value), value)
        return repr(value) if type(value) in _SPELLED_BY_REPR else None

    def annotation(self, kind: Any) -> str | None:
        is_class = isinstance(kind, type) and not hasattr(kind, "__origin__")
        return self._global(fx.node._type_repr(kind), kind) if is_class else None

    def reserved_names(self) -> list[str]:
        """FX would give another variable to a node that has one of these."""
        return [*fx_graph._illegal_names, *self.globals]

    def _global(self, hint: str, value: Any) -> str | None:
        if fx_graph._is_from_torch(value) and value is not torch.device:
            name = _get_qualified_name(value)
            compile(name, "<name>", "eval")  # An operator may be called `from`.
            return name
        name = fx_graph._Namespace().create_name(hint, value)
        is_known = any(other is value and key != name for key, other in self.globals.items())
        return name if not is_known and self.globals.setdefault(name, value) is value else None


class _Verbatim(str):
    def __repr__(self) -> str:
        return self


def set_source(module: Any, graph: fx.Graph, source: Any, names: dict[str, Any]) -> None:
    """As `module.graph = graph`, given a `_native.FxSource` and its globals.

    Raises a SyntaxError, and changes nothing, if no function can have these parameters.
    """
    codegen = graph._codegen
    head = codegen.gen_fn_def(source.parameters, source.result_annotation)
    compile(f"{head}\n    pass", "<signature>", "exec")
    end = codegen.generate_output(_Verbatim(source.result))
    code = f"\n\n\n{head}\n{source.statements}    {end}\n    "
    nodes = source.node_of_line + [len(graph.nodes) - 1] * 2

    graph.owning_module = module
    state = vars(module)
    state.update(_graph=graph, _code=code, _prologue_start=4)
    state["_lineno_map"] = dict(enumerate(nodes, head.count("\n") + 1))
    if isinstance(codegen, fx_graph._PyTreeCodeGen):
        state.update(_in_spec=codegen.pytree_info.in_spec, _out_spec=codegen.pytree_info.out_spec)
    _defer_forward(type(module), code, names, dict(graph._co_fields))


class _DeferredForward:
    """Stands for `forward` in a GraphModule's own class, and compiles it when it is first read.

    Unlike a stub that compiles when it is called, it never shows to `inspect`, a tracer or
    TorchScript: they all get the real function.
    """

    def __init__(self, kind: Any, *source: Any):
        self._kind, self._source = kind, source

    @functools.cached_property
    def _function(self) -> Any:
        return _forward_from_src(*self._source)

    def __get__(self, module: Any, owner: Any = None) -> Any:
        if vars(self._kind).get("forward") is self:
            self._kind.forward = self._function
            _stop_watching(self._kind)
        return self._function.__get__(module, owner)


def _defer_forward(kind: Any, *source: Any) -> None:
    """torch.compile reads a class's dict directly, but only after it has looked at the instance.

    So, for as long as `forward` is deferred, any look at the instance from there compiles it.
    """

    def watch(module: Any, name: str) -> Any:
        forward = vars(kind).get("forward")
        if not isinstance(forward, _DeferredForward):  # `recompile` has replaced it.
            _stop_watching(kind)
        elif torch.compiler.is_compiling() or CompileContext.try_get() is not None:
            forward.__get__(module)
        return super(kind, module).__getattribute__(name)

    kind.forward, kind.__getattribute__ = _DeferredForward(kind, *source), watch


def _stop_watching(kind: Any) -> None:
    with contextlib.suppress(AttributeError):
        del kind.__getattribute__
