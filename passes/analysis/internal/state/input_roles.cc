// The naming schemes of torch.compile and torch.export.

#include "fxir/passes/analysis/internal/state/input_roles.h"

#include <cstddef>
#include <string>
#include <string_view>

#include "fxir/ir/graph.h"

namespace fxir::internal {
namespace {

// Dynamo writes `l_self_parameters_weight_`, and for a model's own input `l_camera_parameters_`.
bool NamesMemberOf(std::string_view name, std::string_view members) {
  const size_t place = name.find(members);
  return place != std::string_view::npos && place + members.size() < name.size() &&
         name.ends_with('_');
}

// Export writes `p_fc_weight`, but a model's own input may be called `p_mask`. A parameter also
// wants a gradient or, if it is frozen or has no recorded value, has one of the usual names.
bool IsExportedParameter(std::string_view name, const Value& value) {
  if (!name.starts_with("p_")) return false;
  return (value.is_tensor() && value.tensor().requires_grad) || name.ends_with("_weight") ||
         name.ends_with("_bias");
}

}  // namespace

bool IsLiftedParameter(const Node* node) {
  if (node->op() != Op::kPlaceholder) return false;
  const std::string& name = node->target().str();
  return IsExportedParameter(name, node->value()) || NamesMemberOf(name, "_parameters_");
}

bool IsLiftedWeight(const Node* node) {
  if (node->op() != Op::kPlaceholder) return false;
  const std::string& name = node->target().str();
  if (IsLiftedParameter(node) || NamesMemberOf(name, "_buffers_")) return true;
  // Export puts parameters first, and buffers and constants right after them.
  const Node* first = *node->graph().nodes().begin();
  return (name.starts_with("b_") || name.starts_with("c_")) && IsLiftedParameter(first);
}

}  // namespace fxir::internal
