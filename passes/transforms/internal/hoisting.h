// In an exported program, a graph that a higher-order operator runs has no weights of its own. So
// those that a pass gives it must move out to the caller, and come back in as operands.
//
//   cond(p, true_graph, false_graph, (x,))   -->   w = get_attr; cond(p, ..., (x, w))

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_HOISTING_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_HOISTING_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal {

class WeightHoister {
 public:
  // Adds a weight to the module of `user`, and returns a node ahead of `user` that reads it.
  using AddWeight = std::function<Node*(Node* user, const Node* former_read, const Tensor& weight)>;

  // Notes which graphs have no weights now. O(size).
  explicit WeightHoister(GraphModule& root);

  // The graphs that may run, each after one that names it.
  const std::vector<GraphModule*>& graphs() const { return graphs_; }

  // False for a graph that should stay without weights, and from which none could be moved out.
  bool MayAddWeightsTo(const GraphModule& graph) const;

  // Moves out all the weights that such graphs have been given since.
  void Hoist(const AddWeight& add_weight);

 private:
  struct Uses {
    size_t count = 0;
    Node* operator_call = nullptr;  // One that is handed the graph.
    bool has_weights = false;
  };

  // Null unless the graph's only user is an operator that can hand it a further operand.
  Node* ExtensibleCallOf(const GraphModule& graph) const;

  std::vector<GraphModule*> graphs_;
  absl::flat_hash_map<const GraphModule*, Uses> uses_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_HOISTING_H_
