"""A graph's code generator, which FX's passes read, hand on and change in place."""

from typing import Any

from torch import fx

from fxir import _native
from fxir._crossing import convention
from fxir._crossing.decode import Builder
from fxir._error import expect
from fxir._live.links import Edits, Tokens, part_of, set_part


class LiveCodegen:
    def __init__(self, native: _native.GraphModule, codegen: Any):
        self.codegen = codegen
        self._note_agreement(native)
        set_part(native, LiveCodegen, self)

    def _note_agreement(self, native: _native.GraphModule) -> None:
        self.convention, self._tokens = native.convention, Tokens()
        self._token = self._tokens.of(vars(self.codegen))

    def take_edits(self, native: _native.GraphModule, edits: Edits) -> None:
        if Tokens().of(vars(self.codegen)) != self._token:
            native.convention = convention.read(self.codegen, _native.Encoder())
            self._note_agreement(native)


def codegen_of(native: _native.GraphModule) -> Any:
    live = part_of(native, LiveCodegen)
    if live is None or not live.convention.equals(native.convention):
        live = LiveCodegen(native, convention.build(native, Builder(native)))
    return live.codegen


def set_codegen(native: _native.GraphModule, codegen: Any) -> None:
    expect(fx.CodeGen, "a torch.fx.CodeGen", codegen=codegen)
    native.convention = convention.read(codegen, _native.Encoder())
    LiveCodegen(native, codegen)
