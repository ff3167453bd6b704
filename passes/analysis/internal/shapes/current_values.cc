#include "fxir/passes/analysis/internal/shapes/current_values.h"

#include "fxir/ir/internal/hash.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {
namespace {

// Stands for the hash of a tensor that was unknown, and so may have been any.
constexpr size_t kAnyTensor = 0;

}  // namespace

size_t CurrentValues::HashOfSizes(const Value& tensor) const {
  size_t hash = 1;
  for (const Expr& size : tensor.tensor().sizes)
    hash = Mix(hash, sizes_tell_apart_ ? size.Hash() : 1);
  return hash;
}

Value CurrentValues::Of(const Node* node) const {
  const Node* holder = FirstHolder(node);
  const Entry& entry = entries_[holder];
  if (entry.since == now_) return entry.value;
  return MapTensors(entry.value, [&](const Value& tensor) {
    for (const size_t hash : {HashOfSizes(tensor), kAnyTensor}) {
      const auto changed = changed_at_.find({effects_->AliasSetOf(holder), hash});
      if (changed != changed_at_.end() && changed->second > entry.since) return Value();
    }
    return tensor;
  });
}

void CurrentValues::Change(const Node* node, Value value) {
  const Value old = Of(node);
  if ((old == value && old.is_known()) || (IsComplete(old) && !HasTensor(old))) return;
  if (!effects_) effects_.emplace(graph_);
  const Node* holder = FirstHolder(node);
  changed_at_[{effects_->AliasSetOf(holder), old.is_tensor() ? HashOfSizes(old) : kAnyTensor}] =
      ++now_;
  changes_inputs_ = changes_inputs_ || effects_->IsExternal(holder);
  Define(holder, std::move(value));
}

}  // namespace fxir::internal::inference
