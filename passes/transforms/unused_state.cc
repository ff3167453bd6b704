// Finds what the running graphs use, adds what must stay for its sake, and deletes the rest.

#include "fxir/passes/transforms/unused_state.h"

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/state/state_uses.h"

namespace fxir {
namespace {

using internal::StateUses;

bool IsPlainContainer(const Module& module) {
  return module.as_graph_module() != nullptr || module.type().str() == "torch.nn.Module";
}

// A module that is built by its constructor would get new weights for the missing ones.
bool CanLoseMembers(const Module& module) {
  return IsPlainContainer(module) || module.is_snapshot();
}

StateUses FindUses(const GraphModule& root) {
  StateUses uses;
  uses.AddGraph(root);
  // A graph that stays only for its weights' sake must still lint. This may add to the list.
  for (size_t i = 0; i < uses.traversed().size(); ++i) {
    if (const GraphModule* graph = uses.traversed()[i]->as_graph_module()) uses.AddGraph(*graph);
  }
  // A name that a module lacks may be a property, made from any of its members.
  for (const Module* module : uses.traversed()) {
    if (uses.Of(*module).lacks_member || !CanLoseMembers(*module)) uses.AddWhole(*module);
  }
  return uses;
}

using Kept = absl::flat_hash_map<const Module*, bool>;

// A layer that is called by one path keeps its others, as after a split, so that the names in a
// state_dict stay. Enters in `kept` which of the plain modules below `module` are needed for that.
bool KeepOtherPaths(const Module& module, const StateUses& uses, Kept& kept) {
  if (const auto known = kept.find(&module); known != kept.end()) return known->second;
  const StateUses::Uses own = uses.Of(module);
  bool is_kept = own.whole + own.inside > 0;
  for (const auto& [name, child] : module.children()) {
    if (child != nullptr && child->as_graph_module() == nullptr) {
      is_kept |= KeepOtherPaths(*child, uses, kept);
    }
  }
  return kept[&module] = is_kept;
}

size_t RemoveMembers(Module& module, const StateUses& uses, const Kept& kept) {
  const auto unused = [&](const auto& members, const auto& can_go) {
    std::vector<std::string> names;
    for (const auto& [name, member] : members) {
      if (!uses.IsNamed(module, name) && can_go(member)) names.push_back(name);
    }
    return names;
  };
  const auto is_weight = [](const Arg& entry) { return !entry.is_none(); };
  const auto is_tensor = [](const Arg& entry) { return entry.kind() == Arg::Kind::kTensor; };
  const auto is_spare_child = [&](const std::shared_ptr<Module>& entry) {
    const auto found = kept.find(entry.get());
    return entry != nullptr && !(kept.contains(&module) && found != kept.end() && found->second);
  };
  size_t removed = 0;
  // A layer's own code, such as its repr, expects each of its weights to be there, if only as None.
  const bool leaves_none = !IsPlainContainer(module);
  for (const std::string& name : unused(module.parameters(), is_weight)) {
    removed += module.Delete(name);
    if (leaves_none) module.AddParameter(name, Arg());
  }
  for (const std::string& name : unused(module.buffers(), is_weight)) {
    removed += module.Delete(name);
    if (leaves_none) module.AddBuffer(name, Arg());
  }
  for (const std::string& name : unused(module.settings(), is_tensor))
    removed += module.Delete(name);
  for (const std::string& name : unused(module.children(), is_spare_child))
    removed += module.Delete(name);
  return removed;
}

// Only those with a path: the signature then tells callers what is left.
size_t RemoveUnusedLiftedInputs(GraphModule& module) {
  absl::flat_hash_set<std::string> targets;
  for (const OutputSpec& spec : module.output_specs()) targets.insert(spec.target);
  size_t removed = 0;
  for (const auto& [node, spec] : module.signature().inputs) {
    if (spec.path.empty() || node->has_users() || targets.contains(spec.path)) continue;
    module.graph().EraseNode(node);
    ++removed;
  }
  return removed;
}

}  // namespace

PassResult RemoveUnusedState(GraphModule& module) {
  module.ForEachModule([](const std::string&, Module&) {});  // Refuses a table that is too deep.
  if (module.has_custom_call()) return {};
  internal::ClearLapsedContracts(module);
  PassResult result{RemoveUnusedLiftedInputs(module)};
  const StateUses uses = FindUses(module);
  Kept kept;
  KeepOtherPaths(module, uses, kept);
  module.ForEachModule([&](const std::string&, Module& member) {
    if (uses.Of(member).whole == 0) result.changes += RemoveMembers(member, uses, kept);
  });
  return result;
}

}  // namespace fxir
