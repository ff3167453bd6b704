// The values of `--dim` and `--input`, for the `fxir` command and for `python -m fxir`.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZE_FLAGS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZE_FLAGS_H_

#include <string>

#include "fxir/ir/expr.h"
#include "fxir/passes/analysis/shapes.h"

namespace fxir::internal {

// Both throw kInvalidArgument for text that is malformed.
void ReadDimFlag(const std::string& flag, Bindings& dims);  // s0=32
InputShape ReadInputFlag(const std::string& flag);          // x=1x3x224x224:float16

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SIZE_FLAGS_H_
