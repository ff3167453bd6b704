// What the contexts of one graph share: each node's value, and the nodes that hold sizes.
//
//   const AssumedValues values(module);
//   Emitter emitter(graph, [&](const Node* node) { return values.Of(node); });
//   Context call(emitter, node);
//   const Arg result = call.Materialize(rule(call));  // May throw inference::Undetermined.
//   call.Commit();
//
// These values are for proofs, and are not recorded on the nodes: UpdateValues does that.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_EMITTER_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_EMITTER_H_

#include <functional>
#include <memory>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/operators/call.h"

namespace fxir::internal::lowering {

class Emitter {
 public:
  // `known` gives the value of a node that was not emitted here, and may give an unknown one.
  // Emitting is O(1) a node if the contexts are opened in the graph's order.
  Emitter(Graph& graph, std::function<Value(const Node*)> known);
  ~Emitter();

  Value ValueOf(const Node* node) const;
  // In place of what was known or inferred.
  void SetValue(Node* node, Value value);

  // Valid while the emitter lives, until the node is edited.
  Call CallOf(const Node* node);

  // Defined in emitter_state.h.
  class State;
  State& state() const { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_EMITTER_H_
