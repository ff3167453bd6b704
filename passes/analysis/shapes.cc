// The public faces of shape inference: a side table, values written into nodes, and one node.

#include "fxir/passes/analysis/shapes.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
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

// A nested graph that is called with different shapes has none of its own.
void CollectValues(const Run& run, absl::flat_hash_map<const Node*, Value>& values) {
  for (const Step& step : run.steps) {
    const auto [entry, is_new] = values.emplace(step.node(), step.value);
    Value& value = entry->second;
    if (!is_new && value != step.value) {
      value = SameShapes(value, step.value) ? WithoutStrides(value) : Value();
    }
    for (const Run& nested : step.nested) CollectValues(nested, values);
  }
}

struct ValueHash {
  size_t operator()(const Value& value) const { return value.Hash(); }
};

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
  absl::flat_hash_map<const Node*, Value> values;
  CollectValues(Infer(module, settings).run, values);

  // A value that is right stays as the front end wrote it.
  absl::flat_hash_map<Value, Value, ValueHash> canonical;
  const auto is_right = [&](const Value& old, const Value& inferred) {
    const auto [entry, is_new] = canonical.try_emplace(old);
    if (is_new) entry->second = Substituted(old, {});
    return Compare(inferred, entry->second) == RecordedMatch::kSameStrides;
  };
  size_t changes = 0;
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    for (Node* node : each.graph().nodes()) {
      const auto found = values.find(node);
      if (found == values.end()) continue;  // In a graph that no rule runs.
      const Value& old = node->value();
      if (is_right(old, found->second)) continue;
      if (!old.is_known() && (node->op() == Op::kOutput || IsNone(found->second))) continue;
      node->SetValue(Published(found->second));
      ++changes;
    }
  });
  return changes;
}

Value InferValue(const Node* node) {
  if (node == nullptr || node->is_erased()) {
    throw Error(ErrorCode::kInvalidArgument, "cannot infer the shape of a null or erased node");
  }
  if (node->op() == Op::kPlaceholder) return node->value();
  return Published(InferStep(node, /*uses_hints=*/false).steps[0].value);
}

}  // namespace fxir
