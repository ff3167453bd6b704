// How much activation memory is alive at each step of a run.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_LIVENESS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_LIVENESS_H_

#include <vector>

#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

struct Liveness {
  // For each step. Weights and nested graphs' buffers are left out.
  std::vector<Int> bytes;
  // The size of each value that is a weight or a view of one; 0 for the others.
  NodeMap<Int> weight_bytes;
};

// The inputs of the outermost graph live throughout; those of a nested one are its caller's.
Liveness LivenessOf(const Run& run, bool is_outermost);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_LIVENESS_H_
