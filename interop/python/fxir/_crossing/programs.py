"""torch's ExportedProgram and the native Program, both ways. All graph logic is in C++."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as specs

from fxir import _native, _torch_private
from fxir._crossing import convention, symbolic, tensors
from fxir._crossing.build_module import ModuleBuilder
from fxir._crossing.decode import Builder
from fxir._crossing.read_module import EXAMPLE_INPUTS, ModuleReader
from fxir._crossing.write_back import WriteBack, differences
from fxir._error import Error
from fxir._native import Arg, Argument
from fxir._objects.gc_pause import gc_paused
from fxir._objects.notes import ATTRIBUTE, OWN

# In `program.graph_module.meta`: what an archive held that torch's program has no place for.
EXTRAS = "fxir_extras"

INPUT_KINDS = {
    "user": specs.InputKind.USER_INPUT,
    "parameter": specs.InputKind.PARAMETER,
    "buffer": specs.InputKind.BUFFER,
    "constant": specs.InputKind.CONSTANT_TENSOR,
    "object": specs.InputKind.CUSTOM_OBJ,
    "token": specs.InputKind.TOKEN,
}
OUTPUT_KINDS = {
    "user": specs.OutputKind.USER_OUTPUT,
    "loss": specs.OutputKind.LOSS_OUTPUT,
    "parameter_mutation": specs.OutputKind.PARAMETER_MUTATION,
    "buffer_mutation": specs.OutputKind.BUFFER_MUTATION,
    "input_mutation": specs.OutputKind.USER_INPUT_MUTATION,
    "parameter_gradient": specs.OutputKind.GRADIENT_TO_PARAMETER,
    "input_gradient": specs.OutputKind.GRADIENT_TO_USER_INPUT,
    "token": specs.OutputKind.TOKEN,
}
ARGUMENTS: dict[Argument.Kind, Any] = {
    Argument.Kind.TENSOR: specs.TensorArgument,
    Argument.Kind.SYM_INT: specs.SymIntArgument,
    Argument.Kind.SYM_FLOAT: specs.SymFloatArgument,
    Argument.Kind.SYM_BOOL: specs.SymBoolArgument,
    Argument.Kind.TOKEN: specs.TokenArgument,
    Argument.Kind.OBJECT: specs.CustomObjArgument,
    Argument.Kind.CONSTANT: specs.ConstantArgument,
}
_OURS = {
    theirs: ours
    for table in (INPUT_KINDS, OUTPUT_KINDS, ARGUMENTS)
    for ours, theirs in dict[Any, Any](table).items()
}


# ---- From torch.


@gc_paused()
def read(program: ExportedProgram) -> _native.GraphModule | None:
    """What `program.module()` would read as. None if only that call can make it."""
    if _torch_private.takes_modules(program):
        return None
    reader = ModuleReader()
    return _to_module(program, reader.read(program.graph_module), reader.encoder)


def _to_module(
    program: ExportedProgram, native: _native.GraphModule, encoder: _native.Encoder
) -> _native.GraphModule | None:
    """`native` holds the program's graph, and is used up."""
    _read_signature(program, native, encoder)
    for key, _ in native.meta:
        if key.startswith(ATTRIBUTE) or key == EXTRAS:
            native.erase_meta(key)
    if program.example_inputs:
        native.set_meta(EXAMPLE_INPUTS, Arg.opaque_metadata(program.example_inputs))
    for function in _torch_private.ordered_operators(program):
        _native.intern_callable(native, function)  # So that its calls will have its schema.

    data = _native.Program()
    data.module = native
    data.has_sample_inputs = bool(program.example_inputs)
    data.dialects = [verifier.dialect for verifier in program.verifiers]
    data.calls = [
        (entry.fqn, entry.signature and _read_call(entry.signature, encoder))
        for entry in program.module_call_graph[1:]
    ]
    shape_env = _torch_private.shape_env_of_program(program)
    data.ranges = [
        (symbolic.to_tree(size, shape_env), *symbolic.bounds_of(bounds))
        for size, bounds in program.range_constraints.items()
    ]
    for key, value in program.graph_module.meta.get(EXTRAS, {}).items():
        data.set_extra(key, encoder.constant(value))
    data.input_paths = _torch_private.input_paths(program)
    try:
        data.guards_code = _torch_private.guards_code_of(program)
    except Error:
        return None
    return data.to_module()


def _read_signature(
    program: ExportedProgram, native: _native.GraphModule, encoder: _native.Encoder
) -> None:
    signature = program.graph_signature
    weights = {**program.graph_module.state_dict(), **program.constants, **program.state_dict}
    placeholders = native.graph.find_nodes(op="placeholder")
    if len(placeholders) != len(signature.input_specs):
        raise Error("the program's signature does not fit its graph's inputs", "invalid_graph")
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        kind, path = _OURS[spec.kind], spec.target or ""
        _native.set_input_spec(node, kind, path)
        if path and path not in weights:
            raise Error(f"the program has no weight '{path}'", "not_found", node.name)
        if kind == "parameter":
            native.add_parameter(path, encoder.constant(weights[path]))
        elif kind == "buffer":
            native.add_buffer(path, encoder.constant(weights[path]), bool(spec.persistent))
    for path, value in program.constants.items():
        if native.find_attribute(path) is None:
            wants_gradient = isinstance(value, torch.Tensor) and value.requires_grad
            native.add_setting(path, encoder.constant(value.detach() if wants_gradient else value))
    fakes = (node.meta.get("val") for node in program.graph.find_nodes(op="placeholder"))
    pairs = zip(signature.input_specs, fakes, strict=True)
    tensors.separate_meta_weights(
        native, {spec.target: fake for spec, fake in pairs if spec.target}
    )
    targets = {node.name: node.target for node in placeholders}
    outputs = [(_OURS[spec.kind], spec.target or "") for spec in signature.output_specs]
    outputs = [(k, targets.get(t, t) if k.startswith("input_") else t) for k, t in outputs]
    _native.set_output_specs(native, outputs)

    root: Any = program.module_call_graph[0].signature
    pytree = _native.Convention()
    pytree.kind, pytree.arg_names = _native.Convention.Kind.PYTREE, root.forward_arg_names or []
    pytree.in_spec = convention.read_spec(root.in_spec, encoder)
    pytree.out_spec = convention.read_spec(root.out_spec, encoder)
    native.convention = pytree


def _read_call(signature: ModuleCallSignature, encoder: _native.Encoder) -> _native.CallSignature:
    def argument(spec: Any) -> Argument:
        value = getattr(spec, "value", getattr(spec, "class_fqn", None))
        return Argument(_OURS[type(spec)], spec.name, encoder.constant(value))

    return _native.CallSignature(
        list(map(argument, signature.inputs)),
        list(map(argument, signature.outputs)),
        convention.read_spec(signature.in_spec, encoder),
        convention.read_spec(signature.out_spec, encoder),
        signature.forward_arg_names,
    )


# ---- To torch.


class _Parts:
    """All of a program but its graph module. That is left in `module`, ready to be built."""

    def __init__(self, native: _native.GraphModule, allow_imports: Iterable[str]):
        self._data = _native.to_program(native)
        self.module = self._data.module
        self.builder = Builder(self.module, allow_imports)
        self._inputs, self._outputs = self._data.describe()
        self._guards_code = self._data.guards_code
        self._convention = self.module.convention
        self._examples = dict(self.module.meta).get(EXAMPLE_INPUTS)
        self.module.erase_meta(EXAMPLE_INPUTS)

        self._state: dict[str, Any] = {}
        self._constants: dict[str, Any] = {}
        for _, kind, path in self._inputs:
            if path and (weight := self.module.find_attribute(path)) is not None:
                parent, _, name = path.rpartition(".")
                holder: Any = self.module.find_submodule(parent)
                is_state = kind == "parameter" or (kind == "buffer" and holder.is_persistent(name))
                (self._state if is_state else self._constants)[path] = self._weight(kind, weight)
        _native.strip_to_graph(self.module)

    def _weight(self, kind: str, arg: Arg) -> Any:
        value = arg.decode(self.builder)
        is_bare = kind == "parameter" and not isinstance(value, torch.nn.Parameter)
        return torch.nn.Parameter(value, value.requires_grad) if is_bare else value

    def fill(self, program: ExportedProgram, gm: Any, renamed: Mapping[str, str]) -> None:
        """Makes `program` the one of `gm`, in which some nodes have other names than here."""
        _torch_private.complete_values(gm)
        if extras := self._data.extras:
            gm.meta[EXTRAS] = {key: arg.decode(self.builder) for key, arg in extras.items()}
        values = {node.name: node.meta["val"] for node in gm.graph.find_nodes(op="placeholder")}

        def argument(ours: Argument) -> Any:
            name = renamed.get(ours.name, ours.name)
            if ours.kind == Argument.Kind.OBJECT and name in values:
                return _torch_private.object_argument(name, values[name])
            has_value = ours.kind in (Argument.Kind.CONSTANT, Argument.Kind.OBJECT)
            return ARGUMENTS[ours.kind](name, *[ours.value.decode(self.builder)] * has_value)

        inputs = [
            specs.InputSpec(
                INPUT_KINDS[kind],
                argument(ours),
                path or None,
                path in self._state if kind == "buffer" else None,
            )
            for ours, kind, path in self._inputs
        ]
        outputs = [
            specs.OutputSpec(
                OUTPUT_KINDS[kind],
                argument(ours),
                renamed.get(target, target) if kind.startswith("input_") else target or None,
            )
            for ours, kind, target in self._outputs
        ]
        root = _native.CallSignature(
            [],
            [],
            self._convention.in_spec,
            self._convention.out_spec or _native.TreeSpec(),
            self._convention.arg_names,
        )
        calls = [
            ModuleCallEntry(path, None if signature is None else self._call(signature, argument))
            for path, signature in [("", root), *self._data.calls]
        ]
        users = [values[spec.arg.name] for spec in inputs if spec.kind == INPUT_KINDS["user"]]
        _torch_private.set_program(
            program,
            graph_module=gm,
            graph_signature=specs.ExportGraphSignature(inputs, outputs),
            state_dict=self._state,
            constants=self._constants,
            range_constraints=self._ranges(),
            module_call_graph=calls,
            example_inputs=self._example_inputs(calls[0].signature, users),
            verifiers=list(map(_torch_private.verifier_of, self._data.dialects)),
            guards_code=list(self._guards_code),
        )
        _torch_private.guard_specialized_sizes(program, users)

    def _call(self, signature: _native.CallSignature, argument: Any) -> ModuleCallSignature:
        return ModuleCallSignature(
            list(map(argument, signature.inputs)),
            list(map(argument, signature.outputs)),
            convention.build_spec(signature.in_spec, self.builder),
            convention.build_spec(signature.out_spec, self.builder),
            signature.arg_names,
        )

    def _ranges(self) -> dict[Any, Any]:
        ranges = {}
        for tree, lower, upper in self._data.ranges:
            size = self.builder.fakes.expr(tree)
            ranges[size] = _torch_private.range_between(lower, upper, bool(size.is_integer))
        return ranges

    def _example_inputs(self, root: Any, values: list[Any]) -> Any:
        """Those of the export, while they fit. Otherwise zeros, at the symbols' hints."""
        if not self._data.has_sample_inputs:
            return None
        if self._examples is not None:
            examples = self._examples.decode(self.builder)
            leaves = _torch_private.leaves_as(examples, root.in_spec)
            if leaves is not None and all(map(_is_example_of, leaves, values)):
                return examples
        return root.in_spec.unflatten(list(map(_example_of, values)))


def _is_example_of(example: Any, value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return not isinstance(example, torch.Tensor) and example == _torch_private.hint_of(value)
    return (
        isinstance(example, torch.Tensor)
        and (example.dtype, example.device) == (value.dtype, value.device)
        and list(example.shape) == list(map(_torch_private.hint_of, value.shape))
    )


def _example_of(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return _torch_private.hint_of(value)
    sizes, strides = (list(map(_torch_private.hint_of, n)) for n in (value.shape, value.stride()))
    with _torch_private.real_tensors():
        with contextlib.suppress(AssertionError, RuntimeError):  # The device may not be here.
            example = torch.empty_strided(sizes, strides, dtype=value.dtype, device=value.device)
            example.untyped_storage().fill_(0)  # type: ignore[attr-defined]
            return example
        return torch.empty_strided(sizes, strides, dtype=value.dtype, device="meta")


def _has_one_shape_env(native: _native.GraphModule) -> bool:
    """Whether the fake tensors that `native` was read with can stay in its program."""
    modes = set()

    def is_foreign(value: Any) -> bool:
        if _torch_private.is_fake(value):
            modes.add(_torch_private.fake_mode_of(value))
            return len(modes) > 1
        return isinstance(value, torch.Tensor)

    graphs = (m for _, m in native.modules() if isinstance(m, _native.GraphModule))
    return all(graph.find_value_origin(is_foreign) is None for graph in graphs) and all(
        map(_torch_private.is_exports_mode, modes)
    )


def _verified_program(parts: _Parts) -> ExportedProgram:
    modules = ModuleBuilder(parts.builder)
    gm = modules.build(parts.module)
    modules.finish()
    program = ExportedProgram.__new__(ExportedProgram)
    parts.fill(program, gm, {})
    try:
        program.validate()
    except _torch_private.violation_type() as error:
        raise Error(f"torch's verifier refuses the program: {error}", "unsupported") from None
    return program


@gc_paused()
def build(native: _native.GraphModule, allow_imports: Iterable[str]) -> ExportedProgram:
    parts = _Parts(native, allow_imports)
    if not _has_one_shape_env(parts.module):
        _native.forget_fakes(parts.module)
    has_new_shape_env = parts.module.find_value_origin(_torch_private.is_fake) is None
    program = _verified_program(parts)
    if has_new_shape_env:
        _torch_private.note_guards_in_shape_env(program)
    return program


class Edit:
    """Lends a program's module, and writes what has become of it back into the program."""

    @gc_paused()
    def __init__(self, program: ExportedProgram):
        self._program = program
        reader = ModuleReader()
        self._graph = reader.read(program.graph_module)
        self._write_back = WriteBack(self._graph)
        module = _to_module(program, self._graph.clone(), reader.encoder)
        if module is None:
            raise Error(
                "this program has a guard that fxir cannot read; edit `program.module()` instead",
                "unsupported",
            )
        self.module, self._notes = module, module.meta

    @gc_paused()
    def finish(self, allow_imports: Iterable[str]) -> None:
        self.module.refresh_weights()
        notes = differences(self._notes, self.module.meta)
        parts = _Parts(self.module, allow_imports)
        _verified_program(parts)  # On a copy, so that a refusal leaves the program as it was.
        unlisted = _unlisted_state(self._program)
        renamed = _native.make_like(self._graph, parts.module)
        for key, arg in notes.items():
            if arg is None:
                self._graph.erase_meta(key)
            elif not key.startswith(OWN):  # `parts` has those.
                self._graph.set_meta(key, arg)
        self._write_back.run(allow_imports)
        parts.fill(self._program, self._program.graph_module, renamed)
        state, constants = self._program.state_dict, self._program.constants
        state.update({p: w for p, w in unlisted.items() if p not in state and p not in constants})


def _unlisted_state(program: ExportedProgram) -> dict[str, Any]:
    """A strict export keeps unused weights, and second names of tied ones, in no signature."""
    listed = {spec.target for spec in program.graph_signature.input_specs}
    return {path: weight for path, weight in program.state_dict.items() if path not in listed}
