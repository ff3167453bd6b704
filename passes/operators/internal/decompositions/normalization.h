// Decompositions of the normalisation layers, and of their gradients.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_NORMALIZATION_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_NORMALIZATION_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// For the forms that update no running statistics.
Arg BatchNorm(Context& call);
Arg BatchNormBackward(Context& call);
// Whether the call is of a layer of instance norm, on a sample without the batch that ATen needs.
bool LacksBatch(const Context& call);
Arg InstanceNorm(Context& call);

Arg LayerNorm(Context& call);
Arg GroupNorm(Context& call);
Arg RmsNorm(Context& call);

Arg Normalize(Context& call);
Arg LocalResponseNorm(Context& call);
Arg Renormalize(Context& call);
Arg WeightNorm(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_NORMALIZATION_H_
