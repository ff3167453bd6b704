// Decompositions of views, and of the operators that copy only where they must.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_VIEWS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_VIEWS_H_

#include <string_view>

#include "fxir/passes/operators/internal/decompositions/context.h"
#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// A contiguous copy of what the view `name` gives for the same arguments.
BuiltinDecomposition CopyOfView(std::string_view name);

Arg Alias(Context& call);
Arg Conjugate(Context& call);
Arg Resolve(Context& call);
Arg RealPart(Context& call);

// Both take the sizes from the result. The first copies unless a view is proved to exist.
Arg ReshapeToResult(Context& call);
Arg ViewAsResult(Context& call);
Arg Ravel(Context& call);
Arg View(Context& call);
Arg SqueezeAll(Context& call);
// What `torch.atleast_1d` and its like give.
Term WithRank(Term x, size_t rank);
BuiltinDecomposition AtLeast(size_t rank);

// The permutation that undoes `order`.
Axes InverseOrder(const Axes& order);
Arg SwapAxes(Context& call);
BuiltinDecomposition TransposeMatrices(bool conjugates);
BuiltinDecomposition ReverseAxes(bool conjugates);
Arg MoveAxes(Context& call);

Arg ExpandToResult(Context& call);
Arg BroadcastInDim(Context& call);
Arg BroadcastTensors(Context& call);
Arg Meshgrid(Context& call);
// For each of `count` windows, the positions of its elements: a matrix.
Term WindowPositions(const Term& like, const Dim& count, const Dim& size, const Dim& step,
                     const Dim& dilation = 1);
Arg Unfold(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_VIEWS_H_
