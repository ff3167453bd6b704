// Decompositions of the softmax, its variants and their gradients.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_SOFTMAX_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_SOFTMAX_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Softmax(Context& call);
Arg LogSoftmax(Context& call);
Arg SafeSoftmax(Context& call);
Arg Softmin(Context& call);
Arg SoftmaxBackward(Context& call);
Arg LogSoftmaxBackward(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_SOFTMAX_H_
