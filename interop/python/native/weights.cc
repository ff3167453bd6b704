// Finds the tensors that a module shares with torch, and swaps in their present forms.

#include "fxir/interop/python/native/weights.h"

#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/bulk.h"

namespace fxir::python {
namespace {

// By Tensor::identity.
using Replacements = absl::flat_hash_map<const void*, Arg>;

template <typename Visit>
void ForEachSharedTensor(const Arg& value, const Visit& visit) {
  if (value.kind() == Arg::Kind::kTensor && Held(value.as_tensor().origin()))
    visit(value.as_tensor());
  for (const Arg& item : value) ForEachSharedTensor(item, visit);
}

Arg Replaced(const Arg& value, const Replacements& replacements) {
  if (value.kind() == Arg::Kind::kTensor) {
    const auto found = replacements.find(value.as_tensor().identity());
    return found == replacements.end() ? value : found->second;
  }
  if (!value.is_container()) return value;
  std::vector<Arg> items;
  for (const Arg& item : value) items.push_back(Replaced(item, replacements));
  const bool has_class =
      value.kind() == Arg::Kind::kNamedTuple || value.kind() == Arg::Kind::kObject;
  return Arg::Container(value.kind(), items, has_class ? value.reference() : Reference());
}

void ReplaceIn(Module& module, const Replacements& replacements) {
  // Calls `set(name, value)` for each entry that changes.
  const auto update = [&](const Attributes& table, const auto& set) {
    for (const auto& [name, old] : Attributes(table)) {
      if (const Arg value = Replaced(old, replacements); value != old) set(name, value);
    }
  };
  using Name = const std::string&;
  update(module.parameters(),
         [&](Name name, const Arg& value) { module.AddParameter(name, value); });
  update(module.buffers(), [&](Name name, const Arg& value) {
    module.AddBuffer(name, value, module.IsPersistent(name));
  });
  update(module.settings(),
         [&](Name name, const Arg& value) { module.settings().Set(name, value); });

  GraphModule* owner = module.as_graph_module();
  if (owner == nullptr) return;
  for (Node* node : owner->graph().nodes()) {
    for (size_t i = 0; i < node->num_args(); ++i) {
      const Arg old = node->arg(i);
      if (const Arg value = Replaced(old, replacements); value != old) node->UpdateArg(i, value);
    }
    for (const auto& [key, old] : node->kwargs()) {
      if (const Arg value = Replaced(old, replacements); value != old)
        node->UpdateKwarg(key, value);
    }
  }
}

}  // namespace

std::vector<std::pair<std::string, Tensor>> SharedTensors(const Module& root) {
  std::vector<std::pair<std::string, Tensor>> found;
  if (!SharesAnyStorage()) return found;
  root.ForEachModule([&](const std::string& path, const Module& module) {
    const std::string prefix = path.empty() ? "" : path + ".";
    for (const Attributes* table : {&module.parameters(), &module.buffers(), &module.settings()}) {
      for (const auto& entry : *table) {
        ForEachSharedTensor(entry.second, [&](const Tensor& tensor) {
          found.emplace_back(prefix + entry.first, tensor);
        });
      }
    }
    const GraphModule* owner = module.as_graph_module();
    if (owner == nullptr) return;
    std::vector<bool> is_seen;  // Nodes with the same constants share a skeleton.
    for (const Node* node : owner->graph().nodes()) {
      const internal::Skeleton& skeleton = internal::SkeletonOf(node);
      if (skeleton.id >= is_seen.size()) is_seen.resize(skeleton.id + 1);
      if (is_seen[skeleton.id]) continue;
      is_seen[skeleton.id] = true;
      for (const Arg& item : skeleton.items) {
        ForEachSharedTensor(
            item, [&](const Tensor& tensor) { found.emplace_back(prefix + node->name(), tensor); });
      }
    }
  });
  return found;
}

void RefreshWeights(Module& root) {
  const std::vector<std::pair<std::string, Tensor>> shared = SharedTensors(root);
  if (shared.empty()) return;
  Replacements replacements;
  const nb::object changed = Hook("refreshed")(shared);
  for (const auto& [old, value] : nb::cast<std::vector<std::pair<Tensor, Arg>>>(changed)) {
    replacements.emplace(old.identity(), value);
  }
  if (replacements.empty()) return;
  root.ForEachModule([&](const std::string&, Module& module) { ReplaceIn(module, replacements); });
}

}  // namespace fxir::python
