#include "fxir/passes/analysis/internal/state/table_uses.h"

#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {

TableUses::TableUses(const GraphModule& root) {
  root.ForEachGraph([this](const std::string&, const GraphModule& each) {
    for (const Node* node : each.graph().nodes()) Add(node);
  });
}

void TableUses::Count(const Node* node, int64_t change) {
  if (node->op() != Op::kGetAttr && node->op() != Op::kCallModule) return;
  const GraphModule& owner = *node->graph().owner();
  auto [parent, name] = SplitLastName(node->target());
  if (const Module* layer = LayerOf(node); layer == nullptr) {
    attributes_[{owner.FindSubmodule(parent), std::string(name)}] += change;
  } else if (layer->as_graph_module() != nullptr || layer->children().empty()) {
    modules_[layer].whole += change;  // A graph's nodes say what it uses.
  } else {
    layer->ForEachModule(
        [&](const std::string&, const Module& each) { modules_[&each].whole += change; });
  }
  for (; !parent.empty(); parent = SplitLastName(parent).first) {
    modules_[owner.FindSubmodule(parent)].inside += change;
  }
}

TableUses::Uses TableUses::UsesOf(const Module* module) const {
  const auto found = modules_.find(module);
  return found != modules_.end() ? found->second : Uses();
}

bool TableUses::IsUsed(const GraphModule& owner, std::string_view path) const {
  if (const Module* module = owner.FindSubmodule(path)) {
    return UsesOf(module).whole + UsesOf(module).inside > 0;
  }
  const auto [parent_path, name] = SplitLastName(path);
  const Module* parent = owner.FindSubmodule(parent_path);
  if (parent == nullptr) return false;
  const auto found = attributes_.find(std::pair(parent, std::string(name)));
  return (found != attributes_.end() && found->second > 0) ||
         (parent->as_graph_module() == nullptr && UsesOf(parent).whole > 0);
}

}  // namespace fxir::internal
