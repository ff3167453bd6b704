// One group of calls as a nested graph that can run on its own.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_PARTITION_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_PARTITION_H_

#include <memory>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/transforms/internal/mode_states.h"

namespace fxir::internal {

// In terms of the outer graph's nodes.
struct Partition {
  std::vector<Node*> nodes{};  // Without the switches of modes.
  std::vector<Node*> inputs{};
  std::vector<Node*> results{};
};

// It enters the modes of each of its calls, and leaves the caller's as they were. A get_attr that
// is not among the inputs is copied, and what it names is shared under the same path.
std::shared_ptr<GraphModule> BuildPartition(const GraphModule& outer, const Partition& partition,
                                            const ModeStates& modes);

// The metadata for a node that only hands on the value of `node`.
Meta MetaOfCarrier(const Node* node);

// For a module that takes other inputs than the program that it comes from: drops that program's
// example inputs, and its notes on how it was called.
void ForgetCaller(GraphModule& module);

// The value of the one node, or else of their tuple.
Value ValueOfAll(const std::vector<Node*>& nodes);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_PARTITION_H_
