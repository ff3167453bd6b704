"""Writes what torch knows of its operators into the generated part of the operator table.

    python tools/generate_operators.py

Run it with the newest supported torch. Where a schema misleads, the correction goes in the
operator's definition under passes/operators/internal/defs/, never here.
"""

import collections
import pathlib
import re
import types

import torch
import torchgen

FOLDER = pathlib.Path(__file__).parents[1] / "passes/operators/internal/schema"
NAMESPACES = ("aten", "prims")

# Python methods that hand their arguments on to the ATen operator of the same name.
FORWARDING_METHODS = {"split", "unflatten"}

# The letters here and below are those of GeneratedSchema::Flag in generated.h.
TAGS = {
    "r": torch.Tag.nondeterministic_seeded,
    "c": torch.Tag.core,
    "p": torch.Tag.pointwise,
    "d": torch.Tag.reduction,
    "v": torch.Tag.view_copy,
    "i": torch.Tag.inplace_view,
    "y": torch.Tag.dynamic_output_shape,
}
AUTOCAST_LISTS = {
    "LOWER_PRECISION_FP": "L",
    "FP32": "F",
    "FP32_SET_OPT_DTYPE": "F",
    "DIFFERENT_REDISPATCH_SIGNATURE": "F",
    "PROMOTE": "W",
}

# Composite operators, which have no formula, by the operator that does their work.
CALLS_ONLY = {
    "_log_softmax": "log_softmax",
    "_softmax": "softmax",
    "addmm": "linear matmul",
    "clone": "contiguous flatten reshape to",
    "convolution": "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d",
    "native_batch_norm": "batch_norm",
    "native_group_norm": "group_norm",
    "native_layer_norm": "layer_norm",
}
METADATA_READ = r"\w+\.(sym_\w+|sizes?|scalar_type|options|layout|dim|defined)\b|to_args_\w+\(\w+\)"


def autocast_policies() -> dict[str, str]:
    """What autocast does to each operator on a GPU, by the lists in torch's header."""
    header = pathlib.Path(torch.__file__).parent / "include/ATen/autocast_mode.h"
    lists = dict(re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)+.*)", header.read_text()))
    return {
        name: letter
        for title, letter in AUTOCAST_LISTS.items()
        for name in re.findall(r" _\((?:ADD_NS\()?(\w+)", lists[title])
    }


def is_builtin(owner: object, name: str) -> bool:
    return isinstance(vars(owner).get(name), types.BuiltinFunctionType)


def flags(name: str, overload: torch._ops.OpOverload, policies: dict[str, str]) -> str:
    found = {letter: tag in overload.tags for letter, tag in TAGS.items()}
    if overload.namespace == "aten":
        keys = torch._C.DispatchKey
        has_kernel = overload.has_kernel_for_dispatch_key
        method = getattr(torch.Tensor, name, None)
        is_internal = (name.startswith("_") and not name.startswith("__")) or "backward" in name
        found |= {
            "t": is_builtin(torch, name),
            "f": is_builtin(torch.nn.functional, name),
            "m": isinstance(method, types.MethodDescriptorType) or name in FORWARDING_METHODS,
            "a": has_kernel(keys.CompositeImplicitAutograd) and is_internal,
            "C": has_kernel(keys.AutocastCPU),
            policies.get(name, ""): has_kernel(keys.AutocastCUDA),
        }
    return "".join(letter for letter, holds in found.items() if holds)


def key(namespace: str, name: str) -> str:
    return name if namespace == "aten" else f"{namespace}::{name}"


def schemas() -> list[tuple[str, ...]]:
    """Name, overload, flags and signature. `out=` forms are left out: one rule covers them."""
    found = []
    policies = autocast_policies()
    for qualified in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = qualified.partition("::")
        if namespace not in NAMESPACES:
            continue
        name, _, overload_name = rest.partition(".")
        packet = getattr(getattr(torch.ops, namespace), name)
        overload = getattr(packet, overload_name or "default")
        if any(argument.is_out for argument in overload._schema.arguments):
            continue
        schema = str(overload._schema)
        letters = flags(name, overload, policies)
        found.append((key(namespace, name), overload_name, letters, schema[schema.index("(") :]))
    return sorted(found)


def other_overloads(listed: set[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """For each operator, the overloads that have no row: `out=` forms, and TorchScript's own."""
    found = collections.defaultdict(set)
    for schema in torch._C._jit_get_all_schemas():
        namespace, _, name = schema.name.partition("::")
        if namespace in NAMESPACES and (key(namespace, name), schema.overload_name) not in listed:
            found[key(namespace, name)].add(schema.overload_name or "default")
    return sorted((name, " ".join(sorted(overloads))) for name, overloads in found.items())


def saved_for_backward() -> list[tuple[str, ...]]:
    """What each operator's backward formulas read, in the letters of saved_tensors.h."""
    path = pathlib.Path(torchgen.__file__).parent / "packaged/autograd/derivatives.yaml"
    found = collections.defaultdict(set)
    text = re.sub(r"^ *#.*\n", "", path.read_text(), flags=re.M)
    entries = re.findall(r"^- name: (\w+)[.\w]*\((.*)\) -> (.*)((?:\n  .*)*)", text, re.M)
    for name, parameters, returns, body in entries:
        tensors = set(re.findall(r"Tensor\S* (\w+)", parameters))
        results = {"result", "result0", *re.findall(r"^\(Tensor (\w+)", returns)}
        letters = found[name]
        body = re.sub(r"\n {4}AutogradNested.*(\n {6}.*)*", "", body)
        body = re.sub(r"\n(?! +[\w, ]+:(?!:))", " ", body)  # A formula may take several lines.
        for keys, formula in re.findall(r"^ +([\w, ]+): (.*)", body, re.M):
            if inputs := set(keys.split(", ")) & tensors:
                read = set(re.findall(r"\w+", re.sub(METADATA_READ, "", formula)))
                letters |= {"s"} if read & inputs else set()
                letters |= {"o"} if read & tensors - inputs else set()
                letters |= {"r"} if read & results else set()
    for core, names in CALLS_ONLY.items():
        found |= dict.fromkeys(names.split(), found[core])
    return sorted((name, "".join(sorted(letters))) for name, letters in found.items())


def quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_initializers(rows: list[tuple[str, ...]]) -> str:
    version = torch.__version__.partition("+")[0]
    lines = [f"// Generated by tools/generate_operators.py from torch {version}. Do not edit."]
    lines += ["{" + ",".join(map(quoted, row)) + "}," for row in rows]
    return "\n".join(lines) + "\n"


def render() -> dict[pathlib.Path, str]:
    rows = schemas()
    others = other_overloads({row[:2] for row in rows})
    return {
        FOLDER / "torch_schemas.inc": as_initializers(rows),
        FOLDER / "torch_other_overloads.inc": as_initializers(others),
        FOLDER / "torch_saved_tensors.inc": as_initializers(saved_for_backward()),
    }


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text)
