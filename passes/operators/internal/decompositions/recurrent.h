// Decompositions of recurrent layers into ATen's operators, and of those into their steps.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_RECURRENT_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_RECURRENT_H_

#include <cstdint>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// kPlain has `tanh` or `relu`, as its operator's name or its layer's settings say.
enum class Cell : uint8_t { kLstm, kGru, kPlain };

BuiltinDecomposition RecurrentLayer(Cell cell);
BuiltinDecomposition CellLayer(Cell cell);
// It unrolls the sequence, whose length must so be fixed.
BuiltinDecomposition Recurrence(Cell cell);
BuiltinDecomposition CellStep(Cell cell);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_RECURRENT_H_
