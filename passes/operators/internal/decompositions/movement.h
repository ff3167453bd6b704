// Decompositions of conversions, repeats and rearrangements.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MOVEMENT_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_MOVEMENT_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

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
