// Decompositions of sums, extremes, sorts, norms and distances.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_REDUCTIONS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_REDUCTIONS_H_

#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg WholeSum(Context& call);
Arg NanSum(Context& call);
Arg NanMean(Context& call);
Arg SumToSize(Context& call);
Arg Trace(Context& call);
Arg CountNonzero(Context& call);
Arg All(Context& call);
Arg LogSumExp(Context& call);
Arg Variance(Context& call);
Arg Deviation(Context& call);
// A tuple of what `spread` gives, and of the mean.
BuiltinDecomposition WithMean(const BuiltinDecomposition& spread);
// For `max` and `min`, given the operators that take two operands and one.
BuiltinDecomposition Extreme(std::string_view of_two, std::string_view of_one);
Arg MinAndMax(Context& call);
// For a reduction of prims, which reduces nothing if it is given no dimension.
BuiltinDecomposition Primitive(std::string_view reduction);

Arg Sort(Context& call);
Arg SortedIndices(Context& call);
Arg SortedRows(Context& call);
Arg Difference(Context& call);

// ---- In norms.cc.

Arg Norm(Context& call);
Arg VectorOrMatrixNorm(Context& call);
Arg VectorNorm(Context& call);
Arg MatrixNorm(Context& call);
Arg SumOfPowers(Context& call);
Arg CosineSimilarity(Context& call);
Arg PairwiseDistance(Context& call);
Arg Distance(Context& call);
Arg CrossDistances(Context& call);
Arg EuclideanDistances(Context& call);
Arg InnerDistances(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_REDUCTIONS_H_
