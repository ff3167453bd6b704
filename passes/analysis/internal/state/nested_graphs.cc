// Looks the target up among the operators' definitions, without binding its arguments.

#include "fxir/passes/analysis/internal/state/nested_graphs.h"

#include "fxir/passes/operators/internal/table/table.h"

namespace fxir::internal {

std::optional<HigherOrder> FindHigherOrder(const Node* node) {
  if (node->op() != Op::kCallFunction || !node->target().details().callable.is_none()) {
    return std::nullopt;
  }
  const Callees callees = Table::Current()->Find(Spelling::Kind::kFunction, node->target());
  if (callees.empty() || callees.front()->definition->graph_arguments.empty()) return std::nullopt;
  const Definition& definition = *callees.front()->definition;
  return HigherOrder{callees.front()->name, definition.graph_arguments.front(),
                     definition.traits[static_cast<size_t>(Trait::kRegion)]};
}

}  // namespace fxir::internal
