// Decompositions of pooling, interpolation and sampling. `dimensions` counts those of the image.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_POOLING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_POOLING_H_

#include <cstddef>
#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

BuiltinDecomposition MaxPool(size_t dimensions);
BuiltinDecomposition PowerPool(size_t dimensions);
BuiltinDecomposition AdaptiveAveragePool(size_t dimensions);
BuiltinDecomposition AdaptiveMaxPool(size_t dimensions);
BuiltinDecomposition MaxUnpool(size_t dimensions);

// ---- In interpolation.cc.

// `F.interpolate`, which picks one of ATen's operators.
Arg Interpolate(Context& call);
// `mode` is that of `F.interpolate`, with "linear" for any number of dimensions.
BuiltinDecomposition Upsample(std::string_view mode);
BuiltinDecomposition UpsampleBackward(std::string_view mode);
// Only to the overload that has a kernel: core ATen cannot do its work.
Arg UpsampleWithAntialiasing(Context& call);

Arg GridSample(Context& call);
Arg AffineGrid(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_POOLING_H_
