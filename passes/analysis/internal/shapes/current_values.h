// The current value of each node while a graph is walked.
//
// A value is not fixed once it is made: `x.unsqueeze_(0)`, or `out=x` with other sizes, changes the
// tensor x for all that hold it. Nodes that are proved to be that very tensor get the new value.
// Any other that may be it, or may hold it in a tuple, becomes unknown.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CURRENT_VALUES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CURRENT_VALUES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"

namespace fxir::internal::inference {

class CurrentValues {
 public:
  // Unless `sizes_tell_apart`, tensors of one rank may be the same, as inputs of sizes n and m may.
  CurrentValues(const Graph& graph, bool sizes_tell_apart)
      : graph_(graph), sizes_tell_apart_(sizes_tell_apart), entries_(graph) {}

  Value Of(const Node* node) const;

  void Define(const Node* node, Value value) { entries_[node] = {std::move(value), nullptr, now_}; }
  // `node` returns the very tensor that `source` does.
  void DefineAs(const Node* node, const Node* source) { entries_[node].same = FirstHolder(source); }
  // The tensor that `node` returned, or each one in it, was changed in place.
  void Change(const Node* node, Value value);

  // Whether that may have happened to a tensor of the graph's caller.
  bool changes_inputs() const { return changes_inputs_; }

 private:
  struct Entry {
    Value value{};
    const Node* same = nullptr;  // The first node that returned the tensor, unless it is this one.
    size_t since = 0;
  };

  const Node* FirstHolder(const Node* node) const {
    return entries_[node].same != nullptr ? entries_[node].same : node;
  }

  size_t HashOfSizes(const Value& tensor) const;

  const Graph& graph_;
  const bool sizes_tell_apart_;
  NodeMap<Entry> entries_;
  size_t now_ = 0;  // Counts the changes.
  bool changes_inputs_ = false;
  std::optional<EffectAnalysis> effects_;  // From the first change on.
  // When a tensor was last changed, by its alias set and the hash of the value that it had.
  absl::flat_hash_map<std::pair<size_t, size_t>, size_t> changed_at_;
};

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CURRENT_VALUES_H_
