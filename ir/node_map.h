// A side table: one T for each node of one graph, in a vector indexed by the node's id.

#ifndef FXIR_IR_NODE_MAP_H_
#define FXIR_IR_NODE_MAP_H_

#include <vector>

#include "fxir/ir/graph.h"
#include "fxir/ir/node.h"

namespace fxir {

// Every node has an entry, at first `T()`, and so have nodes that are made later.
template <typename T>
class NodeMap {
 public:
  NodeMap() = default;
  explicit NodeMap(const Graph& graph) : slots_(graph.id_bound()) {}

  // Grows the table for a node that is newer than it, which invalidates earlier references.
  T& operator[](const Node* node) {
    if (node->id() >= slots_.size()) slots_.resize(node->graph().id_bound());
    return slots_[node->id()].value;
  }

  const T& operator[](const Node* node) const {
    return node->id() < slots_.size() ? slots_[node->id()].value : absent_.value;
  }

 private:
  struct Slot {  // Keeps std::vector<bool> away.
    T value{};
  };

  std::vector<Slot> slots_;
  Slot absent_;
};

}  // namespace fxir

#endif  // FXIR_IR_NODE_MAP_H_
