// Decompositions of the operators that join tensors, and of those that cut one into pieces.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_JOINING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_JOINING_H_

#include <optional>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Stack(Context& call);
// Joins in `dim` tensors that are first given at least `rank` dimensions.
BuiltinDecomposition StackWithRank(size_t rank, int dim);
Arg StackColumns(Context& call);
Arg BlockDiagonal(Context& call);
Arg CartesianProduct(Context& call);
Arg JoinChunks(Context& call);

Arg Split(Context& call);
// For `tensor_split`, and with a `dim` for `hsplit` and its like.
BuiltinDecomposition SplitAt(std::optional<int> dim = {});
Arg Unbind(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_JOINING_H_
