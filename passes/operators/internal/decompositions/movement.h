// Decompositions of conversions, repeats and rearrangements.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MOVEMENT_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MOVEMENT_H_

#include <string_view>

#include "fxir/passes/analysis/internal/shapes/arguments.h"
#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// Whether a call of `to` or its like is given a device, in any of the ways that torch takes one.
bool NamesDevice(const inference::Arguments& call);
// Whether a tensor on `device` stays where it is if it is sent to `wanted`. "cuda" means the
// current GPU, which is taken to be the first.
bool IsAlreadyOn(std::string_view device, std::string_view wanted);

Arg Clone(Context& call);
Arg MakeContiguous(Context& call);
Arg Convert(Context& call);

Arg Tile(Context& call);
Arg RepeatInterleave(Context& call);

BuiltinDecomposition FlipAxis(int dim);
Arg Roll(Context& call);
Arg Rotate(Context& call);
Arg ChannelShuffle(Context& call);
Arg PixelShuffle(Context& call);
Arg PixelUnshuffle(Context& call);
Arg Diag(Context& call);
Arg DiagonalMatrix(Context& call);
Arg FlatDiagonal(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MOVEMENT_H_
