// Decompositions of the operators that filter or look up elements.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_COUNTING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_COUNTING_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Nonzero(Context& call);
Arg NonzeroColumns(Context& call);
Arg MaskedSelect(Context& call);
Arg IsIn(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_COUNTING_H_
