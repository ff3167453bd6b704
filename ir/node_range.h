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
#include <cstdint>
#include <iterator>
#include <memory>
#include <unordered_set>
#include <utility>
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

// Nodes mostly lie in memory in the graph's order. A walk along their links cannot know its next
// address in advance, so it asks for the memory some nodes further on.
inline void PrefetchAhead(const void* address, bool reversed = false) {
  constexpr uintptr_t kDistance = 2048;
  const auto here = reinterpret_cast<uintptr_t>(address);
  const uintptr_t ahead = reversed ? here - kDistance : here + kDistance;
  __builtin_prefetch(reinterpret_cast<const void*>(ahead));
}

}  // namespace internal

class NodeIterator {
 public:
  using iterator_category = std::forward_iterator_tag;
  using value_type = Node*;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = Node*;

  NodeIterator() = default;

  Node* operator*() const { return place_.node; }

  NodeIterator& operator++() {
    if (moves_->size() == place_.moves_seen && !place_.moved_on) [[likely]] {
      // A tombstone leads to the neighbour that it had, which may have been erased since.
      Node* node = place_.node;
      do {
        node = reversed_ ? node->prev_ : node->next_;
      } while (node->erased_);
      place_.node = node;
      internal::PrefetchAhead(node, reversed_);
    } else {
      place_ = AdvanceAfterMoves(std::move(place_), *moves_, reversed_);
    }
    return *this;
  }
  NodeIterator operator++(int) {
    NodeIterator before = *this;
    ++*this;
    return before;
  }

  friend bool operator==(const NodeIterator& a, const NodeIterator& b) {
    return a.place_.node == b.place_.node;
  }

 private:
  friend class NodeRange;

  struct Place {
    Node* node = nullptr;
    size_t moves_seen = 0;
    std::shared_ptr<std::unordered_set<const Node*>> moved_on{};  // Moved while they were current.
  };

  NodeIterator(Node* node, const std::vector<internal::Move>* moves, bool reversed)
      : place_{node, moves->size()}, moves_(moves), reversed_(reversed) {}

  // By value, so that a loop can keep its iterator in registers.
  static Place AdvanceAfterMoves(Place place, const std::vector<internal::Move>& moves,
                                 bool reversed);

  Place place_;
  const std::vector<internal::Move>* moves_ = nullptr;
  bool reversed_ = false;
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
