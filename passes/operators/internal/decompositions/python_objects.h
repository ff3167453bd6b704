// Decompositions of Python's work on tensors and tuples, of checks, and of switches of modes.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_PYTHON_OBJECTS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_PYTHON_OBJECTS_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg GetItem(Context& call);
Arg GetAttribute(Context& call);
// `tuple(x)` and `list(x)`.
Arg CollectItems(Context& call);

Arg Item(Context& call);
Arg IsNonzero(Context& call);
Arg AreEqual(Context& call);
Arg AreClose(Context& call);

Arg AssertTruth(Context& call);
// For a call that has no bearing on a lowered graph.
Arg Nothing(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_PYTHON_OBJECTS_H_
