// A graph is live if the outermost one uses it, directly or through other live graphs.

#include "fxir/passes/transforms/internal/live_graphs.h"

#include <algorithm>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/state/state_uses.h"

namespace fxir::internal {
namespace {

using ModuleSet = absl::flat_hash_set<const Module*>;

// Whether each weight of `module` is also in `other`, at the same path. `other` may be null.
bool OnlyRepeats(const Module& module, const Module* other, ModuleSet& seen) {
  if (&module == other || !seen.insert(&module).second) return true;
  for (const Attributes* table : {&module.parameters(), &module.buffers()}) {
    for (const auto& [name, weight] : *table) {
      const Arg* same = other == nullptr ? nullptr : other->FindAttribute(name);
      if (same == nullptr || *same != weight) return false;
    }
  }
  return std::ranges::all_of(module.children(), [&](const auto& child) {
    const Module* twin = other == nullptr ? nullptr : other->FindSubmodule(child.first);
    // A partition within a partition has the outer paths too.
    if (twin == nullptr && child.second->as_graph_module() != nullptr) twin = other;
    return OnlyRepeats(*child.second, twin, seen);
  });
}

std::shared_ptr<Module> WithoutGraph(const Module& module) {
  std::shared_ptr<Module> plain = Module::Create();
  plain->set_training(module.training());
  plain->set_is_snapshot(true);
  for (const auto& [name, value] : module.settings()) plain->AddSetting(name, value);
  for (const auto& [name, value] : module.parameters()) plain->AddParameter(name, value);
  for (const auto& [name, value] : module.buffers()) {
    plain->AddBuffer(name, value, module.IsPersistent(name));
  }
  for (const auto& [name, child] : module.children()) plain->AddSubmodule(name, child);
  return plain;
}

}  // namespace

void ForEachLiveGraph(GraphModule& root, const std::function<void(GraphModule&)>& visit) {
  // Each graph is reached from `root`, which is not const.
  StateUses().AddGraph(root,
                       [&](const GraphModule& live) { visit(const_cast<GraphModule&>(live)); });
}

void RetireGraphs(GraphModule& root, const std::vector<const Module*>& callees) {
  if (callees.empty()) return;
  const ModuleSet inlined(callees.begin(), callees.end());
  StateUses all_uses;
  all_uses.AddGraph(root);
  // Holding the old module too keeps its address from being used again.
  absl::flat_hash_map<std::shared_ptr<Module>, std::shared_ptr<Module>> plain;
  root.ForEachModule([&](const std::string&, Module& parent) {
    const OrderedMap<std::shared_ptr<Module>> children = parent.children();
    for (const auto& [name, child] : children) {
      if (!inlined.contains(child.get())) continue;
      const StateUses::Uses uses = all_uses.Of(*child);
      if (uses.whole + uses.runs > 0) continue;
      std::shared_ptr<Module>& replacement = plain[child];
      ModuleSet seen;
      if (uses.inside == 0 && OnlyRepeats(*child, &parent, seen)) {
        parent.Delete(name);
        continue;
      }
      if (replacement == nullptr) replacement = WithoutGraph(*child);
      parent.AddSubmodule(name, replacement);
    }
  });
}

}  // namespace fxir::internal
