"""Crossing from torch.fx. torch is only imported once one of these is called."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fxir._error import ArgumentError, Error
from fxir._module import GraphModule, native_of
from fxir._objects.gc_pause import gc_paused
from fxir._objects.resolve import package_names


def from_fx(gm: Any, example_inputs: Sequence[Any] | None = None) -> GraphModule:
    """Reads a torch.fx.GraphModule, which is left untouched and whose weights are shared.

    An ExportedProgram stands for its `.module()`. With `example_inputs`, the graph is run on fake
    tensors to give each node its shape.
    """
    from fxir import _torch_private

    if _torch_private.is_program(gm):
        from fxir._crossing import programs

        if example_inputs is None and (native := programs.read(gm)) is not None:
            return GraphModule._wrap(native)
        gm = gm.module()
    module = _read(gm)
    if example_inputs is not None:
        from fxir._front_ends.fake_run import record_examples

        record_examples(gm, module, example_inputs)
    return module


@contextlib.contextmanager
def edit(gm: Any, allow_imports: Iterable[str] = ()) -> Iterator[GraphModule]:
    """Edits a GraphModule, an ExportedProgram or an fx.Graph in place: `with fxir.edit(gm) as m:`.

    Only what changed is written back, at the end of the block; untouched nodes keep their
    identity and metadata. If the block raises, or leaves a graph that fails lint, nothing is.
    """
    from torch import fx

    from fxir import _torch_private
    from fxir._crossing import contracts, programs, signatures
    from fxir._crossing.write_back import WriteBack

    allow_imports = package_names(allow_imports)
    if _torch_private.is_program(gm):
        lent = programs.Edit(gm)
        module = GraphModule._wrap(lent.module)
        yield module
        module._take_stray_attributes()
        lent.finish(allow_imports)
        return
    with (
        _torch_private.owned(gm)
        if isinstance(gm, fx.Graph)
        else contextlib.nullcontext(gm) as owner,
        _torch_private.decomposing_for_inductor(owner),
    ):
        with gc_paused():  # Once it has a baseline, the collector does not look into the module.
            module = _read(owner)
            native = module._native
            native.is_bare = owner.graph.owning_module is not owner and isinstance(gm, fx.Graph)
            write_back = WriteBack(native)
        yield module
        native_of(module)  # Weights may have been given other memory.
        if native.is_bare and (native.parameters or native.buffers or native.children):
            raise Error("this graph has no module, in which its new weights or layers could be put")
        if write_back.run(allow_imports):  # The values that the contract was read from may be gone.
            contracts.write(owner, native)
            signatures.write(owner, native)


@gc_paused()
def _read(gm: Any) -> GraphModule:
    from fxir import _torch_private
    from fxir._crossing import contracts, signatures, tensors
    from fxir._crossing.read_module import ModuleReader

    if not _torch_private.has_graph(gm):
        raise ArgumentError(
            f"expected a torch.fx.GraphModule, not {type(gm).__name__}; "
            "fxir.capture makes a graph of any nn.Module"
        )
    native = ModuleReader().read(gm)
    if hasattr(gm, "range_constraints"):  # It is a program's module.
        reads = gm.graph.find_nodes(op="get_attr")
        tensors.separate_meta_weights(native, {n.target: n.meta.get("val") for n in reads})
    contracts.read(gm, native)
    signatures.read(gm, native)
    return GraphModule._wrap(native)
