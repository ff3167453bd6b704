"""TorchScript. A handle is the C++ module behind a ScriptModule."""

from typing import Any

import torch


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
