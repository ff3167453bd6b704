// Walking a graph while editing it.
//
// The contract, in either direction:
//   - A node that is inserted ahead of the loop is visited; one inserted behind it is not.
//   - A node that is erased before the loop reaches it is not visited.
//   - If the current node is erased or moved, the loop goes on from the place that it left, and
//     does not visit it again.

#ifndef FXIR_IR_NODE_RANGE_H_
#define FXIR_IR_NODE_RANGE_H_

#include <cstddef>
#include <iterator>
#include <memory>
#include <unordered_set>
#include <vector>

#include "fxir/ir/node.h"

namespace fxir {

namespace internal {

// Where a node was before it moved. A graph logs these for the loops that may be running.
struct Move {
  const Node* node;
  Node* prev;
  Node* next;
};

}  // namespace internal

class NodeIterator {
 public:
  using iterator_category = std::forward_iterator_tag;
  using value_type = Node*;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = Node*;

  NodeIterator() = default;

  Node* operator*() const { return node_; }

  NodeIterator& operator++() {
    if (moves_->size() == moves_seen_ && !node_->erased_ && !moved_on_) {
      node_ = reversed_ ? node_->prev_ : node_->next_;
    } else {
      AdvanceAfterEdits();
    }
    return *this;
  }
  NodeIterator operator++(int) {
    NodeIterator before = *this;
    ++*this;
    return before;
  }

  friend bool operator==(const NodeIterator& a, const NodeIterator& b) {
    return a.node_ == b.node_;
  }

 private:
  friend class NodeRange;

  NodeIterator(Node* node, const std::vector<internal::Move>* moves, bool reversed)
      : node_(node), moves_(moves), moves_seen_(moves->size()), reversed_(reversed) {}

  void AdvanceAfterEdits();

  Node* node_ = nullptr;
  const std::vector<internal::Move>* moves_ = nullptr;
  size_t moves_seen_ = 0;
  bool reversed_ = false;
  std::shared_ptr<std::unordered_set<const Node*>> moved_on_;  // Moved while they were current.
};

// A live view: `for (Node* node : graph.nodes().reversed())`.
class NodeRange {
 public:
  using value_type = Node*;
  using const_iterator = NodeIterator;

  NodeIterator begin() const { return ++end(); }
  NodeIterator end() const { return {end_, moves_, reversed_}; }
  NodeIterator rbegin() const { return reversed().begin(); }
  NodeIterator rend() const { return reversed().end(); }
  NodeRange reversed() const { return {end_, moves_, !reversed_}; }

 private:
  friend class Graph;

  NodeRange(Node* end, const std::vector<internal::Move>* moves, bool reversed)
      : end_(end), moves_(moves), reversed_(reversed) {}

  Node* end_;
  const std::vector<internal::Move>* moves_;
  bool reversed_;
};

}  // namespace fxir

#endif  // FXIR_IR_NODE_RANGE_H_
