// A search from the outermost graph along the paths that nodes name.

#include "fxir/passes/transforms/internal/live_graphs.h"

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace fxir::internal {
namespace {

using ModuleSet = absl::flat_hash_set<const Module*>;

// What the graphs that remain do with the table.
struct Usage {
  ModuleSet named;      // Called or fetched, or within such a module that is no graph.
  ModuleSet traversed;  // Some node's path leads through them.
  std::vector<GraphModule*> pending;

  void Name(Module& module) {
    if (!named.insert(&module).second) return;
    if (GraphModule* graph = module.as_graph_module()) {
      pending.push_back(graph);
      return;
    }
    for (const auto& [name, child] : module.children()) Name(*child);
  }

  void NotePath(Module& owner, std::string_view path) {
    Module* module = &owner;
    while (module != nullptr) {
      traversed.insert(module);
      const size_t dot = path.find('.');
      module = module->FindSubmodule(path.substr(0, dot));
      if (dot == path.npos) break;
      path.remove_prefix(dot + 1);
    }
    if (module != nullptr) Name(*module);
  }
};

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

Usage FindUsage(GraphModule& root, const std::function<void(GraphModule&)>& visit) {
  Usage usage;
  usage.Name(root);
  while (!usage.pending.empty()) {
    GraphModule& current = *usage.pending.back();
    usage.pending.pop_back();
    visit(current);
    for (const Node* node : current.graph().nodes()) {
      if (node->op() == Op::kCallModule || node->op() == Op::kGetAttr) {
        usage.NotePath(current, node->target());
      }
    }
  }
  return usage;
}

}  // namespace

void ForEachLiveGraph(GraphModule& root, const std::function<void(GraphModule&)>& visit) {
  FindUsage(root, visit);
}

void RetireGraphs(GraphModule& root, const std::vector<const Module*>& callees) {
  if (callees.empty()) return;
  const ModuleSet inlined(callees.begin(), callees.end());
  const Usage usage = FindUsage(root, [](GraphModule&) {});
  // Holding the old module too keeps its address from being used again.
  absl::flat_hash_map<std::shared_ptr<Module>, std::shared_ptr<Module>> plain;
  root.ForEachModule([&](const std::string&, Module& parent) {
    const OrderedMap<std::shared_ptr<Module>> children = parent.children();
    for (const auto& [name, child] : children) {
      if (!inlined.contains(child.get()) || usage.named.contains(child.get())) continue;
      std::shared_ptr<Module>& replacement = plain[child];
      ModuleSet seen;
      if (!usage.traversed.contains(child.get()) && OnlyRepeats(*child, &parent, seen)) {
        parent.Delete(name);
        continue;
      }
      if (replacement == nullptr) replacement = WithoutGraph(*child);
      parent.AddSubmodule(name, replacement);
    }
  });
}

}  // namespace fxir::internal
