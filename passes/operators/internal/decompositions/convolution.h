// Decompositions of convolutions into ATen's general one, and of taking patches.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_CONVOLUTION_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_CONVOLUTION_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Convolve(Context& call);
Arg ImageToColumns(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_CONVOLUTION_H_
