// Autocast casts a call's operands before the operator sees them.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_AUTOCAST_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_AUTOCAST_H_

#include <optional>
#include <span>
#include <string_view>

#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

// Whether autocast may touch a call's operands on any device.
inline bool MayBeCast(const AutocastPolicy& policy) {
  return policy.on_cpu != Autocast::kNone || policy.on_gpu != Autocast::kNone;
}

// The dtype of the innermost region for that device. Nothing where autocast is off.
std::optional<DType> AutocastDType(const Modes& modes, std::string_view device);
// Whether any of the regions switches it on. `modes` may be null.
bool IsAutocastOn(const Modes* modes);

// Replaces each operand by what the step's operator gets under the step's modes. Throws
// Undetermined where the operator's definition does not say.
void CastOperands(const Step& step, std::span<Value> operands);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_AUTOCAST_H_
