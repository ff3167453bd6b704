// The public faces of shape inference: a side table, values written into nodes, and one node.

#include "fxir/passes/analysis/shapes.h"

#include <utility>

#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir {
namespace {

using namespace internal::inference;  // NOLINT(google-build-using-namespace)

void ListUnknown(const Run& run, std::vector<UnknownNode>& unknown) {
  for (const Step& step : run.steps) {
    const std::string reason = step.value.is_known() ? "" : WhyUnknown(step);
    if (!reason.empty()) {
      unknown.push_back({internal::JoinPath(run.path, step.node()->name()), reason});
    }
    for (const Run& nested : step.nested) ListUnknown(nested, unknown);
  }
}

}  // namespace

Shapes InferShapes(const GraphModule& module, const ShapeOptions& options) {
  Inference inference = Infer(module, options);
  Shapes shapes{NodeMap<Value>(module.graph()), NodeMap<const Node*>(module.graph()),
                std::move(inference.symbols)};
  for (const Step& step : inference.run.steps) {
    shapes.values[step.node()] = Published(step.value);
    shapes.view_of[step.node()] = step.view_of;
  }
  ListUnknown(inference.run, shapes.unknown);
  return shapes;
}

size_t RecordShapes(GraphModule& module, const ShapeOptions& options) {
  ShapeOptions settings = options;
  settings.keep_symbols |= options.dims.empty() && options.inputs.empty();
  return internal::RecordValues(module, ResolveInputs(module, settings));
}

Value InferValue(const Node* node) {
  if (node == nullptr || node->is_erased()) {
    throw Error(ErrorCode::kInvalidArgument, "cannot infer the shape of a null or erased node");
  }
  if (node->op() == Op::kPlaceholder) return node->value();
  return Published(InferUpTo(node));
}

}  // namespace fxir
