// Finds the tensors that a module shares with torch, and swaps in their present forms.

#include "fxir/interop/python/native/weights.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/graph_module.h"

namespace fxir::python {
namespace {

// By Tensor::identity.
using Replacements = absl::flat_hash_map<const void*, Arg>;

uint64_t refreshes = 0;  // Python's lock guards it.

void FindUnshared(const Arg& value, std::vector<Tensor>& found) {
  if (value.kind() == Arg::Kind::kTensor) {
    const Tensor& tensor = value.as_tensor();
    if (tensor.has_data() && !Held(tensor.origin())) found.push_back(tensor);
  }
  for (const Arg& item : value) FindUnshared(item, found);
}

template <typename Visit>
void ForEachSharedIn(const Arg& value, const Visit& visit) {
  if (value.kind() == Arg::Kind::kTensor && Held(value.as_tensor().origin()))
    visit(value.as_tensor());
  for (const Arg& item : value) ForEachSharedIn(item, visit);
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

// Calls `visit(path, name, tensor)`, where `name` is that of a table's entry or of a node.
template <typename Visit>
void ForEachSharedTensor(const Module& root, const Visit& visit) {
  if (!SharesAnyStorage()) return;
  root.ForEachModule([&](const std::string& path, const Module& module) {
    for (const Attributes* table : {&module.parameters(), &module.buffers(), &module.settings()}) {
      for (const auto& entry : *table) {
        ForEachSharedIn(entry.second,
                        [&](const Tensor& tensor) { visit(path, entry.first, tensor); });
      }
    }
    const GraphModule* owner = module.as_graph_module();
    if (owner == nullptr) return;
    std::vector<bool> is_seen;  // Nodes with the same constants share a skeleton.
    for (const Node* node : owner->graph().nodes()) {
      const internal::Skeleton& skeleton = Private().SkeletonOf(node);
      if (skeleton.id >= is_seen.size()) is_seen.resize(skeleton.id + 1);
      if (is_seen[skeleton.id]) continue;
      is_seen[skeleton.id] = true;
      for (const Arg& item : skeleton.items) {
        ForEachSharedIn(item, [&](const Tensor& tensor) { visit(path, node->name(), tensor); });
      }
    }
  });
}

bool Equals(nb::handle integer, int64_t value) {
  int64_t read = 0;
  return nb::try_cast(integer, read, /*convert=*/false) && read == value;
}

bool Equals(const nb::object& integers, const std::vector<int64_t>& values) {
  const auto tuple = nb::cast<nb::tuple>(integers);
  size_t index = 0;
  return tuple.size() == values.size() &&
         std::ranges::all_of(values, [&](int64_t value) { return Equals(tuple[index++], value); });
}

// Whether a tensor still describes its Python object. Every call from Python asks this of every
// weight, which is why it is not left to the Python half.
class FreshnessCheck {
 public:
  bool IsCurrent(const Tensor& tensor) {
    static const Key kStorage("untyped_storage"), kBytes("nbytes"), kDType("dtype"),
        kShape("shape"), kStride("stride"), kOffset("storage_offset"),
        kRequiresGrad("requires_grad"), kIsConj("is_conj"), kIsNeg("is_neg");
    const nb::handle live = Held(tensor.origin());
    const Tensor::Layout& layout = tensor.layout();
    try {
      const nb::object storage = kStorage.CallOn(live);
      return storage.is(HeldStorage(*tensor.storage())) &&
             Equals(kBytes.CallOn(storage), static_cast<int64_t>(tensor.storage()->size())) &&
             IsDType(kDType.Of(live), layout.dtype) && Equals(kShape.Of(live), layout.sizes) &&
             Equals(kStride.CallOn(live), layout.strides) &&
             Equals(kOffset.CallOn(live), layout.offset) &&
             kRequiresGrad.Of(live).is(nb::bool_(layout.requires_grad)) &&
             kIsConj.CallOn(live).ptr() == Py_False && kIsNeg.CallOn(live).ptr() == Py_False;
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return false;  // It has become sparse, say, and has no storage.
    }
  }

 private:
  bool IsDType(const nb::object& object, DType dtype) {
    std::optional<DType>& known = dtypes_[object.ptr()];
    if (!known) known = ParseDType(View(Hook("bare_name")(object)));
    return known == dtype;
  }

  absl::flat_hash_map<PyObject*, std::optional<DType>> dtypes_;  // torch never frees a dtype.
};

}  // namespace

std::vector<std::pair<std::string, Tensor>> SharedTensors(const Module& root) {
  std::vector<std::pair<std::string, Tensor>> found;
  ForEachSharedTensor(root,
                      [&](const std::string& path, const std::string& name, const Tensor& tensor) {
                        found.emplace_back(path.empty() ? name : path + "." + name, tensor);
                      });
  return found;
}

std::vector<Tensor> UnsharedTensors(const Module& root) {
  std::vector<Tensor> found;
  root.ForEachModule([&found](const std::string&, const Module& module) {
    for (const Attributes* table : {&module.parameters(), &module.buffers(), &module.settings()}) {
      for (const auto& [name, value] : *table) FindUnshared(value, found);
    }
  });
  return found;
}

void ReplaceTensors(Module& root, const std::vector<std::pair<Tensor, Arg>>& pairs) {
  Replacements replacements;
  for (const auto& [tensor, replacement] : pairs) replacements[tensor.identity()] = replacement;
  root.ForEachModule([&](const std::string&, Module& module) { ReplaceIn(module, replacements); });
}

std::vector<std::shared_ptr<Module>> LinkedModules(Module& root) {
  std::vector<std::shared_ptr<Module>> linked;
  if (!LinksAnyModule()) return linked;
  root.ForEachModule([&linked](const std::string&, Module& module) {
    if (LinkOf(module)) linked.push_back(module.shared_from_this());
  });
  return linked;
}

void TakeEdits(Module& root) {
  const std::vector<std::shared_ptr<Module>> linked = LinkedModules(root);
  if (!linked.empty()) Hook("take_edits")(root.shared_from_this(), linked);
}

void TakeEditsAlong(Module& root, std::string_view path) {
  if (LinksAnyModule()) Hook("take_edits_along")(root.shared_from_this(), path);
}

// A callback sees the tables while the native call around it is still changing them.
std::pair<uint64_t, int> TableEpoch() { return {refreshes, activity.calls}; }

void RefreshWeights(Module& root) {
  ++refreshes;
  TakeEdits(root);
  RefreshScopes(root);

  // Collected first, since the check runs Python code.
  std::vector<Tensor> tensors;
  ForEachSharedTensor(
      root, [&](const auto&, const auto&, const Tensor& tensor) { tensors.push_back(tensor); });
  FreshnessCheck check;
  const auto stale = std::partition(tensors.begin(), tensors.end(),
                                    [&](const Tensor& tensor) { return check.IsCurrent(tensor); });
  if (stale == tensors.end()) return;

  // The current ones come first. So one object stays one tensor, also if a nested graph that holds
  // it was refreshed earlier.
  absl::flat_hash_map<const void*, Arg> by_object;
  Replacements replacements;
  for (auto tensor = tensors.begin(); tensor != tensors.end(); ++tensor) {
    const auto [form, is_new] = by_object.try_emplace(tensor->origin()->identity(), *tensor);
    if (tensor < stale) continue;
    if (is_new)
      form->second = nb::cast<Arg>(Hook("present_form")(nb::cast(*tensor, nb::rv_policy::copy)));
    replacements.emplace(tensor->identity(), form->second);
  }
  root.ForEachModule([&](const std::string&, Module& module) { ReplaceIn(module, replacements); });
}

}  // namespace fxir::python
