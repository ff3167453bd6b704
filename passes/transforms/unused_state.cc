#include "fxir/passes/transforms/unused_state.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/passes/operators/call.h"

namespace fxir {
namespace {

// Usage is kept for each module and not for each path, since a module may have several parents.
struct Usage {
  bool is_whole = false;
  bool is_run = false;  // Its graph is, so what that names is used.
  absl::flat_hash_set<std::string> members;
};

bool IsPlainContainer(const Module& module) {
  return module.as_graph_module() != nullptr || module.type().str() == "torch.nn.Module";
}

// A module that is built by its constructor would get new weights for the missing ones.
bool CanLoseMembers(const Module& module) {
  return IsPlainContainer(module) || module.is_snapshot();
}

class UsageFinder {
 public:
  absl::flat_hash_map<const Module*, Usage> Run(const GraphModule& root) {
    UseByCalling(root);
    while (!graphs_.empty()) {
      const GraphModule* graph = graphs_.back();
      graphs_.pop_back();
      VisitGraph(*graph);
    }
    KeepOtherPaths(root);
    return std::move(usage_);
  }

 private:
  // A layer that is called by one path keeps its others, as after a split, so that the names in a
  // state_dict stay. Returns whether `module` has a member left.
  bool KeepOtherPaths(const Module& module) {
    if (!searched_.insert(&module).second) return !usage_[&module].members.empty();
    for (const auto& [name, child] : module.children()) {
      if (child == nullptr || child->as_graph_module() != nullptr) continue;
      if (usage_[child.get()].is_whole || KeepOtherPaths(*child))
        usage_[&module].members.insert(name);
    }
    return !usage_[&module].members.empty();
  }

  void VisitGraph(const GraphModule& owner) {
    CallResolver resolver(owner.graph());
    const auto is_higher_order = [&](const Node* user) {
      return resolver.Resolve(user).name().starts_with("higher_order::");
    };
    for (const Node* node : owner.graph().nodes()) {
      if (node->op() != Op::kGetAttr && node->op() != Op::kCallModule) continue;
      const Module* module = UsePath(owner, node->target());
      if (module == nullptr) continue;
      if (node->op() == Op::kCallModule || std::ranges::all_of(node->users(), is_higher_order)) {
        UseByCalling(*module);
      } else {
        UseWhole(*module);
      }
    }
  }

  // Returns the module at `path`, if it is one.
  const Module* UsePath(const Module& owner, std::string_view path) {
    const Module* module = &owner;
    while (true) {
      const size_t dot = path.find('.');
      const std::string_view name = path.substr(0, dot);
      // A name that the table lacks may be a property, made from any of the rest.
      if (!module->Contains(name) || !CanLoseMembers(*module)) UseWhole(*module);
      // A graph that stays only for its weights' sake must still lint.
      if (module != &owner && module->as_graph_module() != nullptr) UseByCalling(*module);
      usage_[module].members.emplace(name);
      module = name.empty() ? nullptr : module->FindSubmodule(name);
      if (module == nullptr || dot == std::string_view::npos) return module;
      path.remove_prefix(dot + 1);
    }
  }

  void UseByCalling(const Module& module) {
    const GraphModule* graph = module.as_graph_module();
    if (graph == nullptr || module.has_custom_call()) return UseWhole(module);
    if (!std::exchange(usage_[&module].is_run, true)) graphs_.push_back(graph);
  }

  void UseWhole(const Module& top) {
    std::vector<const Module*> pending = {&top};
    while (!pending.empty()) {
      const Module* module = pending.back();
      pending.pop_back();
      if (std::exchange(usage_[module].is_whole, true)) continue;
      for (const auto& [name, child] : module->children()) {
        if (child != nullptr) pending.push_back(child.get());
      }
    }
  }

  absl::flat_hash_map<const Module*, Usage> usage_;
  std::vector<const GraphModule*> graphs_;
  absl::flat_hash_set<const Module*> searched_;
};

template <typename Table, typename Filter>
std::vector<std::string> UnusedNames(const Table& table, const Usage& usage, Filter counts) {
  std::vector<std::string> names;
  for (const auto& [name, entry] : table) {
    if (!usage.members.contains(name) && counts(entry)) names.push_back(name);
  }
  return names;
}

size_t RemoveMembers(Module& module, const Usage& usage) {
  const auto is_weight = [](const Arg& entry) { return !entry.is_none(); };
  const auto is_tensor = [](const Arg& entry) { return entry.kind() == Arg::Kind::kTensor; };
  const auto is_child = [](const std::shared_ptr<Module>& entry) { return entry != nullptr; };
  size_t removed = 0;
  // A layer's own code, such as its repr, expects each of its weights to be there, if only as None.
  const bool leaves_none = !IsPlainContainer(module);
  for (const std::string& name : UnusedNames(module.parameters(), usage, is_weight)) {
    removed += module.Delete(name);
    if (leaves_none) module.AddParameter(name, Arg());
  }
  for (const std::string& name : UnusedNames(module.buffers(), usage, is_weight)) {
    removed += module.Delete(name);
    if (leaves_none) module.AddBuffer(name, Arg());
  }
  for (const std::string& name : UnusedNames(module.settings(), usage, is_tensor))
    removed += module.Delete(name);
  for (const std::string& name : UnusedNames(module.children(), usage, is_child))
    removed += module.Delete(name);
  return removed;
}

}  // namespace

PassResult RemoveUnusedState(GraphModule& module) {
  module.ForEachModule([](const std::string&, Module&) {});  // Refuses a table that is too deep.
  auto usage = UsageFinder().Run(module);
  PassResult result;
  module.ForEachModule([&](const std::string&, Module& member) {
    const Usage& own = usage[&member];
    if (!own.is_whole) result.changes += RemoveMembers(member, own);
  });
  return result;
}

}  // namespace fxir
