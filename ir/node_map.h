// A side table: one T for each node of one graph, in a vector indexed by the node's id.

#ifndef FXIR_IR_NODE_MAP_H_
#define FXIR_IR_NODE_MAP_H_

#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/node.h"

namespace fxir {

// Every node has an entry, at first `T()`, and so have nodes that are made later. Asking about a
// null node, or one of another graph (a nested graph or a clone, too), throws kInvalidArgument.
template <typename T>
class NodeMap {
 public:
  // For the graph of the first node that is entered.
  NodeMap() = default;
  explicit NodeMap(const Graph& graph) : graph_(&graph), slots_(graph.id_bound()) {}

  // Grows the table for a node that is newer than it, which invalidates earlier references.
  T& operator[](const Node* node) {
    if (!HasSlot(node)) [[unlikely]]
      Grow(node);
    return slots_[node->id()].value;
  }

  const T& operator[](const Node* node) const {
    if (HasSlot(node)) [[likely]]
      return slots_[node->id()].value;
    Check(node);
    return absent_.value;
  }

 private:
  struct Slot {  // Keeps std::vector<bool> away.
    T value{};
  };

  bool HasSlot(const Node* node) const {
    return node != nullptr && &node->graph() == graph_ && node->id() < slots_.size();
  }

  [[gnu::noinline]] void Check(const Node* node) const {
    if (node == nullptr) throw Error(ErrorCode::kInvalidArgument, "cannot look up a null node");
    if (graph_ == nullptr || graph_ == &node->graph()) return;
    throw Error(ErrorCode::kInvalidArgument,
                "cannot look up '" + node->name() + "' in a table that is about another graph",
                node->name());
  }

  [[gnu::noinline]] void Grow(const Node* node) {
    Check(node);
    graph_ = &node->graph();
    slots_.resize(graph_->id_bound());
  }

  const Graph* graph_ = nullptr;
  std::vector<Slot> slots_;
  Slot absent_;
};

}  // namespace fxir

#endif  // FXIR_IR_NODE_MAP_H_
