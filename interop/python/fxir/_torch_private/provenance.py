"""Which front end made a graph, told from the marks that each one leaves."""

from typing import Any, Literal

from torch import fx

from fxir._torch_private.classes import class_named

_PROXY_TENSOR = "torch.fx.experimental.proxy_tensor"


def front_end_of(gm: Any) -> Literal["export", "dynamo", "make_fx"] | None:
    """AOTAutograd counts as make_fx. None for any other graph, and if in doubt."""
    tracer, notes = getattr(gm.graph, "_tracer_cls", None), getattr(gm, "meta", {})
    if tracer is not None and tracer is class_named(_PROXY_TENSOR, "_ModuleStackTracer"):
        return "export"  # Or make_fx with module stacks, of which the same and more holds.
    is_make_fx = tracer is not None and tracer is class_named(_PROXY_TENSOR, "PythonKeyTracer")
    if tracer is not None and not is_make_fx:
        return None
    if "inline_constraints" in notes or "treespec_namedtuple_fields" in notes:
        return "export"
    if is_make_fx:
        return "make_fx"
    if "dynamo_compile_id" in notes or hasattr(gm, "compile_subgraph_reason"):
        return "dynamo"
    inputs = gm.graph.find_nodes(op="placeholder")
    is_partition = inputs and all({"desc", "partitioner_tag"} <= n.meta.keys() for n in inputs)
    return "make_fx" if is_partition else None


def was_traced(gm: Any) -> bool:
    return getattr(gm.graph, "_tracer_cls", None) is not None


def may_be_rerecorded(gm: Any, node: fx.Node, front_end: str) -> bool:
    """Whether a placeholder's value may come from a later run, such as FakeTensorProp's."""
    value: Any = node.meta.get("example_value" if front_end == "dynamo" else "val")
    if front_end == "dynamo" and "val" in node.meta:
        return True
    if not hasattr(value, "fake_mode"):
        return hasattr(value, "shape")  # A front end records no real tensor.
    own, used = getattr(gm, "shape_env", None), value.fake_mode.shape_env
    if (own is not None and used is not own) or (used is None and front_end != "make_fx"):
        return True
    # Compared as text, since comparing symbolic sizes would add guards.
    first = node.meta.get("tensor_meta") if front_end != "dynamo" else None
    return first is not None and (
        str((first.dtype, [*first.shape], [*first.stride]))
        != str((value.dtype, [*value.shape], [*value.stride()] if first.stride else []))
    )
