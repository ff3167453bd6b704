// Where an inference starts: the placeholders' values and the symbols', from a user's options.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INPUTS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INPUTS_H_

#include <vector>

#include "fxir/passes/analysis/shapes.h"

namespace fxir::internal::inference {

struct Inputs {
  std::vector<Value> values;  // One for each placeholder.
  Bindings bindings;          // With the symbols that new input sizes determine.
};

// Throws as InferShapes does for options that do not fit the graph.
Inputs ResolveInputs(const GraphModule& module, const ShapeOptions& options);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INPUTS_H_
