// Making a device profile from measured modules.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_CALIBRATION_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_CALIBRATION_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// The JSON of the profile that best predicts the seconds that each module took.
std::string Calibrate(std::string name,
                      const std::vector<std::pair<std::shared_ptr<GraphModule>, double>>& timed);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_CALIBRATION_H_
