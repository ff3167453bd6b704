// The values of `--dim` and `--input`, for the `fxir` command, `python -m fxir` and `specialize`.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZE_FLAGS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZE_FLAGS_H_

#include <string>

#include "fxir/ir/expr.h"
#include "fxir/passes/analysis/shapes.h"

namespace fxir::internal {

// They read "s0=32" and "x=1x3x224x224:float16". Both throw kInvalidArgument for text that is
// malformed, and then call it by the name `option`.
void ReadDimFlag(const std::string& flag, Bindings& dims, const std::string& option = "--dim");
InputShape ReadInputFlag(const std::string& flag, const std::string& option = "--input");

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZE_FLAGS_H_
