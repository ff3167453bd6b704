"""The private parts of an fx.Node and of its graph."""

from typing import Any

import torch
from torch import fx

# The fields behind `node.args` and `node.kwargs`, which are properties and so slower to read.
NODE_ARGS, NODE_KWARGS = "_args", "_kwargs"
ASSERT_SCALAR = torch.ops.aten._assert_scalar.default  # The node for a check of sizes.


def forget_tracer(graph: fx.Graph) -> None:
    """Makes the graph look as if FX's own tracer had made it."""
    graph._tracer_cls = fx.Tracer


def is_traced_constant(target: str) -> bool:
    """Whether a get_attr reads a tensor that was made while the model was being traced."""
    return target.startswith("_tensor_constant")


def printed_argument(value: Any) -> str:
    """A node's argument as FX prints it."""
    return str(value._custom_fx_repr_fn() if hasattr(type(value), "_custom_fx_repr_fn") else value)


def is_provenance(value: Any) -> bool:
    """Whether it is a `from_node`, which export gives every node."""
    return type(value) is list and any(isinstance(item, fx.traceback.NodeSource) for item in value)


def namespace_of(graph: fx.Graph) -> tuple[set[str], dict[str, int]]:
    return graph._graph_namespace._used_names, graph._graph_namespace._base_count


def set_name_counters(graph: fx.Graph, counters: dict[str, int]) -> None:
    graph._graph_namespace._base_count.update(counters)


def proxy_of(value: Any) -> fx.Proxy | None:
    """The proxy that a running trace or export has for `value`, if that is a node already."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot

    if isinstance(value, fx.Proxy):
        return None if isinstance(value, fx.proxy.Attribute) else value
    mode = get_proxy_mode()
    if mode is None or not isinstance(value, torch.Tensor):
        return None
    return getattr(get_proxy_slot(value, mode.tracer, None), "proxy", None)


def current_module_call(tracer: Any) -> str:
    """The path and number of the innermost module call that is being traced: `stem.0@1`."""
    return str(next(reversed(tracer.module_stack), "")).removeprefix("_export_root.")


def is_in_current_call(proxy: Any) -> bool:
    """Whether its node was made within the innermost module call that is being traced."""
    call = next(reversed(proxy.tracer.module_stack), None)
    return call in proxy.node.meta.get("nn_module_stack", ())
