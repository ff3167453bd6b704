// Decompositions of the `_foreach_` operators into one call for each tensor.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FOREACH_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FOREACH_H_

#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// `name` takes the same arguments in the same order, with an item in place of each list.
BuiltinDecomposition ForEach(std::string_view name);
Arg NormOfEach(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FOREACH_H_
