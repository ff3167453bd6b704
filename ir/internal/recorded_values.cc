// The keys of a node's metadata that describe its result: reading them, and dropping old ones.

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/basis.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/records.h"

namespace fxir::internal {
namespace {

constexpr std::string_view kTensorMeta = "tensor_meta";
// The keys that describe a result beside Meta::value.
constexpr std::string_view kDuplicateKeys[] = {kTensorMeta, "example_value", "unbacked_bindings"};

// ShapeProp's named tuple starts with the shape and the dtype.
Value ReadTensorMeta(const Arg& meta) {
  if (meta.kind() == Arg::Kind::kTuple || meta.kind() == Arg::Kind::kList) {
    std::vector<Value> items;
    for (const Arg& item : meta) items.push_back(ReadTensorMeta(item));
    const bool is_whole = !items.empty() && std::ranges::all_of(items, &Value::is_known);
    return is_whole ? Value::Tuple(std::move(items)) : Value();
  }
  if (meta.kind() != Arg::Kind::kNamedTuple || meta.size() < 2) return {};
  const Arg sizes = meta[0];
  if (!sizes.is_sequence() || meta[1].kind() != Arg::Kind::kDType) return {};
  TensorType type{.dtype = meta[1].as_dtype()};
  for (const Arg& size : sizes) {
    if (!size.is_int() || size.as_int() < 0) return {};
    type.sizes.emplace_back(size.as_int());
  }
  return type;
}

bool HasOwnValues(const Module& module) {
  const GraphModule* owner = module.as_graph_module();
  return owner != nullptr && !Access::State(owner->graph()).metas.empty() &&
         std::ranges::any_of(owner->graph().nodes(),
                             [](const Node* node) { return HasRecord(node->meta()); });
}

}  // namespace

bool HasRecord(const Meta& meta) {
  return meta.value.is_known() || meta.extra.Contains(kTensorMeta);
}

bool HasValues(const Module& module) {
  bool has_values = HasOwnValues(module);
  if (has_values) return true;
  module.ForEachModule([&](const std::string&, const Module& each) {
    has_values = has_values || (&each != &module && HasOwnValues(each));
  });
  return has_values;
}

Value RecordedValue(const Meta& meta) {
  const Arg* tensor_meta = meta.value.is_known() ? nullptr : meta.extra.Find(kTensorMeta);
  if (tensor_meta == nullptr) return meta.value;
  try {
    const bool is_handle = tensor_meta->kind() == Arg::Kind::kOpaque;
    return ReadTensorMeta(is_handle ? tensor_meta->as_opaque()->Portable() : *tensor_meta);
  } catch (const Error&) {
    return {};
  }
}

Meta WithValue(Meta meta, Value value) {
  meta.value = std::move(value);
  for (const std::string_view key : kDuplicateKeys) meta.extra.Erase(key);
  return meta;
}

bool SameRecord(const Meta& a, const Meta& b) {
  if (a.value.is_known() || b.value.is_known()) return a.value == b.value;
  return a.extra.Get(kTensorMeta) == b.extra.Get(kTensorMeta);
}

void NoteDuplicates(Basis& basis, const Meta& before, const Meta& after) {
  const bool has_changed =
      before.value.is_known() && after.value.is_known() && (before.value != after.value);
  for (size_t i = 0; i < std::size(kDuplicateKeys); ++i) {
    const Arg* now = after.extra.Find(kDuplicateKeys[i]);
    // When `val` joins `example_value`, that moves to the open map.
    const bool stays = now != nullptr && (*now == before.extra.Get(kDuplicateKeys[i]) ||
                                          before.value_key != after.value_key);
    if (!stays) basis.old_duplicates &= ~(1U << i);
    if (stays && has_changed) basis.old_duplicates |= 1U << i;
  }
}

std::shared_ptr<const Meta> WithoutOldDuplicates(const Node* node) {
  const Basis* basis = FindBasis(node);
  if (basis == nullptr || basis->old_duplicates == 0) return SharedMetaOf(node);
  Meta meta = node->meta();
  for (size_t i = 0; i < std::size(kDuplicateKeys); ++i) {
    if ((basis->old_duplicates >> i & 1) != 0) meta.extra.Erase(kDuplicateKeys[i]);
  }
  return std::make_shared<const Meta>(std::move(meta));
}

}  // namespace fxir::internal
