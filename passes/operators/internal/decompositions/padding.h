// Decompositions of padding, and of its gradient.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_PADDING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_PADDING_H_

#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

Arg Pad(Context& call);
Arg ReplicateLine(Context& call);
// `mode` is that of `F.pad`.
BuiltinDecomposition PadBackward(std::string_view mode);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_PADDING_H_
