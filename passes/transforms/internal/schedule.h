// The order in which groups of nodes can run, if each group is to run in one go.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_SCHEDULE_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_SCHEDULE_H_

#include <optional>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"

namespace fxir::internal {

// `after` must follow `before`.
struct Precedence {
  Node* before;
  Node* after;
  std::optional<Dependency::Kind> effect;  // Absent if `after` uses the result of `before`.
};

// All that orders the nodes of a graph. Placeholders, the output and nearly all get_attr nodes
// take no part: they are right where they are, whatever order the others take.
struct Constraints {
  explicit Constraints(const GraphModule& module);

  std::vector<Node*> nodes;       // In graph order.
  std::vector<Precedence> edges;  // Sorted by `after`.
};

// The nodes with one label, or a single node that has none.
struct Group {
  std::string label;
  std::vector<Node*> nodes;
};

// The groups in an order that meets the constraints, and is the graph's own if that does. O(size).
// Throws kInvalidArgument, naming the nodes of a cycle, if there is no such order.
std::vector<Group> Schedule(const Constraints& constraints, const NodeMap<std::string>& labels);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_SCHEDULE_H_
