// The values that lowering relies on. They follow from the contract as those of proved.h do, but a
// lowered graph is for its weights as they are, on their device, and with no autocast around it.
// A recorded value counts where no rule gives one and it rests on just these inputs.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ASSUMED_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ASSUMED_H_

#include <memory>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/shapes/step.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal {

// It describes the module as it is when this is made.
class AssumedValues {
 public:
  // Throws as InferShapes does.
  explicit AssumedValues(const GraphModule& root);
  // From these contracts, one for each placeholder, instead of those in force.
  AssumedValues(const GraphModule& root, std::span<const InputContract> contracts);

  // False for a graph that may run in a way that inference does not follow.
  bool Covers(const Graph& graph) const { return graphs_.contains(&graph); }

  // What holds at every call of the node's graph. Unknown for a node that was made since.
  Value Of(const Node* node) const;
  // What inference found for a node. Null unless its graph runs exactly once.
  const inference::Step* StepOf(const Node* node) const { return EntryOf(node).step; }
  // Whether a later call changes the sizes or strides of that very tensor, as `t_` does.
  bool IsReshapedLater(const Node* node) const { return EntryOf(node).is_reshaped_later; }
  // The regions that a call lies in. Null if they are not known, or differ from call to call.
  const std::shared_ptr<const inference::Modes>& ModesOf(const Node* node) const {
    return EntryOf(node).modes;
  }

 private:
  struct Entry {
    Value value;
    std::shared_ptr<const inference::Modes> modes;
    bool is_reshaped_later = false;
    const inference::Step* step = nullptr;
  };

  const Entry& EntryOf(const Node* node) const;
  void Add(const inference::Run& run, bool is_in_loop);
  void AddUnfollowed(const inference::Step& step);
  void Exclude(const Module& module);

  std::unique_ptr<const inference::Run> outermost_;
  absl::flat_hash_map<const Graph*, NodeMap<Entry>> graphs_;
  absl::flat_hash_set<const Graph*> excluded_;  // They may also run in ways that are not followed.
  inference::Substitution symbols_;             // The contract's, for the recorded ones.
  bool has_recorded_inputs_ = true;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ASSUMED_H_
