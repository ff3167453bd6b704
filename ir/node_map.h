// A side table: one T for each node of one graph, indexed by the node's id.

#ifndef FXIR_IR_NODE_MAP_H_
#define FXIR_IR_NODE_MAP_H_

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/node.h"

namespace fxir {

// Every node has an entry, at first `T()`, and so have nodes that are made later. Asking about a
// null node, or one of another graph (a nested graph or a clone, too), throws kInvalidArgument.
//
// It is a vector, or a hash table if nearly all of the graph's nodes have been erased, so that
// making one is always O(size).
template <typename T>
class NodeMap {
 public:
  // For the graph of the first node that is entered.
  NodeMap() = default;
  explicit NodeMap(const Graph& graph) { Attach(graph); }

  // Grows the table for a node that is newer than it, which invalidates earlier references.
  T& operator[](const Node* node) {
    if (HasSlot(node)) [[likely]]
      return slots_[node->id()].value;
    return Enter(node);
  }

  const T& operator[](const Node* node) const {
    if (HasSlot(node)) [[likely]]
      return slots_[node->id()].value;
    return Find(node);
  }

 private:
  struct Slot {  // Keeps std::vector<bool> away.
    T value{};
  };

  // Clearing this many slots takes about as long as hashing one node.
  static constexpr size_t kMostSlotsPerNode = 16;

  void Attach(const Graph& graph) {
    graph_ = &graph;
    is_sparse_ = graph.id_bound() > kMostSlotsPerNode * (graph.size() + 1);
    if (!is_sparse_) slots_.resize(graph.id_bound());
  }

  bool HasSlot(const Node* node) const {
    return node != nullptr && &node->graph() == graph_ && node->id() < slots_.size();
  }

  void Check(const Node* node) const {
    if (node == nullptr) throw Error(ErrorCode::kInvalidArgument, "cannot look up a null node");
    if (graph_ == nullptr || graph_ == &node->graph()) return;
    throw Error(ErrorCode::kInvalidArgument,
                "cannot look up '" + node->name() + "' in a table that is about another graph",
                node->name());
  }

  [[gnu::noinline]] const T& Find(const Node* node) const {
    Check(node);
    const auto found = sparse_.find(node->id());
    return (found != sparse_.end() ? found->second : absent_).value;
  }

  [[gnu::noinline]] T& Enter(const Node* node) {
    Check(node);
    if (graph_ == nullptr) Attach(node->graph());
    if (is_sparse_) return sparse_[node->id()].value;
    slots_.resize(graph_->id_bound());
    return slots_[node->id()].value;
  }

  const Graph* graph_ = nullptr;
  std::vector<Slot> slots_;
  std::unordered_map<uint32_t, Slot> sparse_;  // Its entries never move.
  bool is_sparse_ = false;
  Slot absent_;
};

}  // namespace fxir

#endif  // FXIR_IR_NODE_MAP_H_
