// Finding all the records that follow from an edit.

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/basis.h"
#include "fxir/ir/internal/records.h"

namespace fxir::internal {

std::vector<Switch> DisplacedSwitches(const Graph& graph) {
  const GraphState& state = Access::State(graph);
  const bool has_moved = state.records.moves != state.moves.size();
  std::vector<Switch> displaced;
  for (const Switch& each : state.records.switches) {
    if (has_moved || each.node == nullptr || each.node->is_erased()) displaced.push_back(each);
  }
  return displaced;
}

std::vector<const GraphModule*> GraphsCalledBy(const Node* node) {
  std::vector<const GraphModule*> graphs;
  if (!node->is_call()) return graphs;
  if (const GraphModule* own = GraphNamedBy(node)) graphs.push_back(own);
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const Node* operand = node->operand(i);
    const GraphModule* handed = operand->op() == Op::kGetAttr ? GraphNamedBy(operand) : nullptr;
    if (handed != nullptr) graphs.push_back(handed);
  }
  return graphs;
}

StaleRecords::StaleRecords(const GraphModule& module) {
  if (!HasValues(module)) return;
  RecordChecker checker;
  absl::flat_hash_set<const GraphModule*> with_new_inputs;
  module.ForEachGraph([&](const std::string&, const GraphModule& each) {
    const Graph& graph = each.graph();
    NodeMap<bool>& stale = stale_.try_emplace(&graph, graph).first->second;
    const std::vector<Switch> displaced = DisplacedSwitches(graph);
    is_up_to_date_ &= displaced.empty();
    const bool has_lost_reshape = std::ranges::any_of(displaced, &Switch::is_reshape);
    const bool has_new_inputs = with_new_inputs.contains(&each);
    for (const Node* node : graph.nodes()) {
      const RecordState state = RecordChecker::StateOf(node);
      const Basis* basis = FindBasis(node);
      bool has_new_arguments = RecordChecker::HasOtherCall(node) || HasOtherOperands(node);
      bool has_new_graph = false;
      for (size_t i = 0; i < node->num_operands(); ++i) {
        const Node* operand = node->operand(i);
        if (!stale[operand]) continue;
        (GraphNamedBy(operand) != nullptr && !operand->is_call() ? has_new_graph
                                                                 : has_new_arguments) = true;
      }
      // What rests on an outdated node was set after the edit, so the doubt ends with that node.
      stale[node] = has_new_arguments || has_new_graph || checker.NamesAnother(node) ||
                    state == RecordState::kProvisional || (has_lost_reshape && node->is_call()) ||
                    (has_new_inputs && node->op() == Op::kPlaceholder);
      if (has_new_arguments && basis != nullptr) {
        for (const GraphModule* called : GraphsCalledBy(node)) with_new_inputs.insert(called);
      }
      is_up_to_date_ &= !stale[node] && state == RecordState::kAccepted &&
                        (basis == nullptr || basis->old_duplicates == 0);
    }
  });
}

bool StaleRecords::Contains(const Node* node) const {
  if (is_up_to_date_) return false;
  const auto found = stale_.find(&node->graph());
  return found != stale_.end() &&
         (found->second[node] || RecordChecker::StateOf(node) == RecordState::kOutdated);
}

std::shared_ptr<const Meta> StaleRecords::MetaOf(const Node* node) const {
  const std::shared_ptr<const Meta>& meta = SharedMetaOf(node);
  if (is_up_to_date_ || meta == nullptr) return meta;
  if (Contains(node) && HasRecord(*meta)) return std::make_shared<const Meta>(WithValue(*meta, {}));
  return WithoutOldDuplicates(node);
}

}  // namespace fxir::internal
