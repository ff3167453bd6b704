// Shapes for a pass that can do without them, and seldom asks.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INFERRED_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INFERRED_H_

#include <optional>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/passes/analysis/shapes.h"

namespace fxir::internal {

class InferredTypes {
 public:
  explicit InferredTypes(const GraphModule& module) : module_(module) {}

  // Null unless `node` is known to be a tensor. The first call infers the whole graph; if its
  // shapes do not fit together, none is known.
  const TensorType* Of(const Node* node) {
    if (!shapes_) {
      try {
        shapes_ = InferShapes(module_);
      } catch (const Error&) {
        shapes_.emplace();
      }
    }
    const Value& value = std::as_const(shapes_->values)[node];
    return value.is_tensor() ? &value.tensor() : nullptr;
  }

 private:
  const GraphModule& module_;
  std::optional<Shapes> shapes_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INFERRED_H_
