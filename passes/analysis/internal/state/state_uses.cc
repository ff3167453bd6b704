// One walk along the path of each get_attr, call_module and lifted input.

#include "fxir/passes/analysis/internal/state/state_uses.h"

#include <algorithm>
#include <cstddef>

#include "absl/container/inlined_vector.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/passes/analysis/internal/state/nested_graphs.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {

void StateUses::AddGraph(const GraphModule& graph,
                         const std::function<void(const GraphModule&)>& prepare) {
  ++modules_[&graph].runs;
  pending_.push_back(&graph);
  while (!pending_.empty()) {
    const GraphModule& next = *pending_.back();
    pending_.pop_back();
    if (std::exchange(modules_[&next].is_scanned, true)) continue;
    if (prepare) prepare(next);
    for (const Node* node : next.graph().nodes()) Add(node);
  }
}

void StateUses::Count(const Node* node, int64_t change) {
  const std::string whole_path = PathOf(node);
  if (whole_path.empty() && node->op() != Op::kGetAttr) return;
  const Module* module = node->graph().owner();
  for (std::string_view path = whole_path; module != nullptr;) {
    const size_t dot = path.find('.');
    const std::string_view name = path.substr(0, dot);
    const Module* member = name.empty() ? nullptr : module->FindSubmodule(name);
    Uses& uses = modules_[module];
    if (std::exchange(uses.inside, uses.inside + change) == 0) traversed_.push_back(module);
    if (member != nullptr) {
      children_[{module, member}] += change;
    } else {
      uses.lacks_member |= !module->Contains(name);
      attributes_[{module, std::string(name)}] += change;
    }
    module = member;
    if (dot == std::string_view::npos) break;
    path.remove_prefix(dot + 1);
  }
  if (module == nullptr) return;

  const GraphModule* graph = module->as_graph_module();
  const auto runs_graphs = [](const Node* user) { return FindHigherOrder(user).has_value(); };
  const bool only_runs =
      graph != nullptr && !graph->has_custom_call() &&
      (node->op() == Op::kCallModule || std::ranges::all_of(node->users(), runs_graphs));
  if (!only_runs) return CountWhole(*module, change);
  modules_[graph].runs += change;
  pending_.push_back(graph);
}

// As with a reference count, only the first use and the last are passed on to the children.
void StateUses::CountWhole(const Module& module, int64_t change) {
  absl::InlinedVector<const Module*, 8> stack = {&module};
  while (!stack.empty()) {
    const Module& next = *stack.back();
    stack.pop_back();
    const int64_t count = modules_[&next].whole += change;
    if (count != (change > 0 ? 1 : 0)) continue;
    if (const GraphModule* graph = next.as_graph_module()) pending_.push_back(graph);
    for (const auto& [name, child] : next.children()) {
      if (child != nullptr) stack.push_back(child.get());
    }
  }
}

StateUses::Uses StateUses::Of(const Module& module) const {
  const auto found = modules_.find(&module);
  return found != modules_.end() ? found->second : Uses();
}

bool StateUses::IsNamed(const Module& parent, std::string_view name) const {
  const auto is_counted = [](const auto& counts, const auto& key) {
    const auto found = counts.find(key);
    return found != counts.end() && found->second > 0;
  };
  const Module* child = name.empty() ? nullptr : parent.FindSubmodule(name);
  return child != nullptr ? is_counted(children_, std::pair(&parent, child))
                          : is_counted(attributes_, std::pair(&parent, std::string(name)));
}

bool StateUses::IsUsed(const GraphModule& owner, std::string_view path) const {
  if (const Module* module = owner.FindSubmodule(path)) {
    const Uses uses = Of(*module);
    return uses.whole + uses.runs + uses.inside > 0;
  }
  const auto [parent_path, name] = SplitLastName(path);
  const Module* parent = owner.FindSubmodule(parent_path);
  return parent != nullptr && (IsNamed(*parent, name) || Of(*parent).whole > 0);
}

}  // namespace fxir::internal
