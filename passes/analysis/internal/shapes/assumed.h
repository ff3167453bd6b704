// The values that lowering relies on. They follow from the contract as those of proved.h do, but a
// lowered graph is for its weights as they are, on their device, and with no autocast around it.
// A recorded value counts where no rule gives one and it rests on just these inputs.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ASSUMED_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ASSUMED_H_

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal {

// It describes the module as it is when this is made.
class AssumedValues {
 public:
  // Throws as InferShapes does.
  explicit AssumedValues(const GraphModule& root);

  // What holds at every call of the node's graph. Unknown for a node that was made since.
  Value Of(const Node* node) const;
  // The regions that the node lies in. Null if they are not known, or differ from call to call.
  const inference::Modes* ModesOf(const Node* node) const;

 private:
  struct Entry {
    Value value;
    std::shared_ptr<const inference::Modes> modes;
  };

  void Add(const inference::Run& run, bool is_in_loop);

  absl::flat_hash_map<const Graph*, NodeMap<Entry>> graphs_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ASSUMED_H_
