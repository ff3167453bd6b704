// Shape inference proper: one walk over a graph and those nested in it, in order.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_WALK_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_WALK_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/shapes/inputs.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

struct Inference {
  Run run;
  std::vector<SymbolValue> symbols;  // Those that were given a number.
};

// For a walk whose results are to replace the recorded values.
struct Review {
  // Whether a record that no edit has touched is taken as it is, the inputs' too. Such a walk
  // refuses no call: where the arguments do not fit together, the value is unknown.
  bool keeps_valid_records = false;
  bool has_new_inputs = false;    // Then the outermost placeholders' records do not count.
  const Node* subject = nullptr;  // One that is inferred, and refused, whatever its record says.

  // What the walk finds: the nodes whose call or operands are not those of their record, and the
  // graphs that such a node may run with other inputs than before.
  absl::flat_hash_set<const Node*> doubted{};
  absl::flat_hash_set<const GraphModule*> with_new_inputs{};
};

// Throws as InferShapes does.
Inference Infer(const GraphModule& module, const Inputs& inputs, Review* review = nullptr);
inline Inference Infer(const GraphModule& module, const ShapeOptions& options) {
  return Infer(module, ResolveInputs(module, options));
}

// A run of one step: `node`, with the values that are recorded on its inputs. It has no `places`.
Run InferStep(const Node* node, bool uses_hints);

// The value of `node` after a walk up to it, which keeps the records that still hold.
Value InferUpTo(const Node* node);

// What a get_attr node fetches. Unknown for a module.
Value AttributeValue(const Node* node);

// Why a step has no value. Empty if that is because one of its inputs has none.
std::string WhyUnknown(const Step& step);

// What users are shown of an inferred value: strides only together with their offset.
Value Published(const Value& value);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_WALK_H_
