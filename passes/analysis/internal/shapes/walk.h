// Shape inference proper: one walk over a graph and those nested in it, in order.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_WALK_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_WALK_H_

#include <optional>
#include <string>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/inputs.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

struct Inference {
  Run run;
  std::vector<SymbolValue> symbols;  // Those that were given a number.
};

// Throws as InferShapes does.
Inference Infer(const GraphModule& module, const Inputs& inputs);
inline Inference Infer(const GraphModule& module, const ShapeOptions& options) {
  return Infer(module, ResolveInputs(module, options));
}

// A run of one step: `node`, with the values that are recorded on its inputs. It has no `places`.
Run InferStep(const Node* node, bool uses_hints);

// What a get_attr node fetches. Unknown for a module.
Value AttributeValue(const Node* node);

// Why a step has no value. Empty if that is because one of its inputs has none.
std::string WhyUnknown(const Step& step);

// What users are shown of an inferred value: strides only together with their offset.
Value Published(const Value& value);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_WALK_H_
