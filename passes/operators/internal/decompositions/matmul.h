// Decompositions of products into `mm`, `bmm` and `addmm`.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MATMUL_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MATMUL_H_

#include <vector>

#include "fxir/passes/operators/internal/decompositions/context.h"
#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Matmul(Context& call);
Arg Linear(Context& call);
Arg LinearBackward(Context& call);
Arg MatrixTimesVector(Context& call);
BuiltinDecomposition Dot(bool conjugates);
// `beta * self + alpha * product`, of `addmv`, `addr`, `baddbmm` and `addbmm`.
Arg AddProductOfMatrices(Context& call);
Arg AddmmAndActivation(Context& call);
Arg MatrixPower(Context& call);
Arg MatrixChain(Context& call);

Arg Outer(Context& call);
Arg Kronecker(Context& call);
Arg Cross(Context& call);

// ---- In contractions.cc.

// A name for each dimension of a tensor.
using Labels = std::vector<int>;

// What `einsum` gives for operands and a result with these labels.
Term Contract(Terms operands, const std::vector<Labels>& inputs, const Labels& output);
// What `tensordot` gives for the call's first two arguments.
Arg ContractPairs(Context& call, const Ints& left_dims, const Ints& right_dims);
Arg Bilinear(Context& call);
Arg Trilinear(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MATMUL_H_
