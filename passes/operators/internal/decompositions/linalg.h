// Decompositions of linear algebra into ATen's kernels for it, which are not of core ATen.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_LINALG_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_LINALG_H_

#include <cstddef>
#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// The first `count` results of `kernel`, which takes the call's arguments. Its parameter `flag` is
// set to `value`: it says whether to check for errors, or to compute what is not returned.
BuiltinDecomposition LeadingResults(std::string_view kernel, size_t count,
                                    std::string_view flag = {}, bool value = true);
Arg SingularValues(Context& call);
Arg LogDeterminant(Context& call);
Arg SolveWithErrors(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_LINALG_H_
