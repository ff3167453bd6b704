// Autocast casts a call's operands before the operator sees them.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_AUTOCAST_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_AUTOCAST_H_

#include <span>

#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

// Replaces each by what the step's operator gets under the step's modes. Throws Undetermined where
// the operator's definition does not say.
void CastOperands(const Step& step, std::span<Value> operands);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_AUTOCAST_H_
