// Decompositions of slices, gathers, scatters and embeddings.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INDEXING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INDEXING_H_

#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg NarrowToSlice(Context& call);

Arg MaskedIndex(Context& call);
Arg Take(Context& call);
Arg TakeAlongDim(Context& call);
Arg OneHot(Context& call);
Arg EmbeddingBag(Context& call);

Arg MaskedIndexPut(Context& call);
Arg Put(Context& call);
Arg IndexAdd(Context& call);
Arg IndexCopy(Context& call);
Arg IndexFill(Context& call);
Arg IndexReduce(Context& call);
Arg ScatterWithReduction(Context& call);
Arg DiagonalScatter(Context& call);

// The gradient of a view, given the operator that scatters through that view.
BuiltinDecomposition ViewBackward(std::string_view scatter);
Arg UnfoldBackward(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INDEXING_H_
