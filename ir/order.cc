// The order of nodes: a ring, and labels that ascend along it, so that comparing two nodes is
// comparing two integers. Where no label is left between neighbours, a window around them is
// spread out (Dietz and Sleator's scheme), at an amortised cost of O(log size).

#include <algorithm>
#include <cstdint>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace internal {

void Access::Relabel(GraphState& state, Node* node) {
  // The window lies strictly between `low` and `high`. It doubles until its labels would be
  // further apart than it is long, with a margin, which the whole ring always satisfies.
  Node* low = node->prev_;
  Node* high = node->next_;
  uint64_t count = 1;
  uint64_t step = 0;
  while (true) {
    step = (high->order_ - 1 - low->order_) / (count + 1);
    if (step >= count * kRunShare || count >= state.size()) break;
    for (uint64_t grow = count; grow > 0; --grow) {
      if (!low->is_end_) low = low->prev_, ++count;
      if (!high->is_end_) high = high->next_, ++count;
    }
  }
  for (Node* inside = low->next_; inside != high; inside = inside->next_) {
    // Room at the graph's end is best left there, where most nodes are added.
    inside->order_ = inside->prev_->order_ + (high->is_end_ ? std::min(step, kWidestStep) : step);
  }
}

void Access::MoveAfter(Node* node, Node* prev) {
  if (node == prev || node == prev->next_) return;
  const auto count_uses_before_def = [node] {
    size_t count = 0;
    for (const Use& use : OperandsOf(node)) count += IsBeforeDef(use);
    for (const Use* use = node->first_use_; use != nullptr; use = use->next)
      count += IsBeforeDef(*use);
    return count;
  };
  GraphState& state = State(node);
  state.moves.push_back({node, node->prev_, node->next_});
  state.uses_before_def -= count_uses_before_def();
  RemoveFromRing(node);
  Place(state, node, prev);
  state.uses_before_def += count_uses_before_def();
}

}  // namespace internal

using internal::Access;

void Node::Prepend(Node* node) {
  Access::CheckLive(&graph(), this, "move a node before");
  Access::CheckLive(&graph(), node, "move");
  if (node != this) Access::MoveAfter(node, prev_);
}

void Node::Append(Node* node) {
  Access::CheckLive(&graph(), this, "move a node after");
  Access::CheckLive(&graph(), node, "move");
  Access::MoveAfter(node, this);
}

void Node::RefuseComparison(const Node* other) const {
  Access::ThrowNotLive(erased_ ? this : other, "tell the position of");
}

// Follows the current node's place through what happened to it: a node that was moved or erased
// hands the place to the neighbour that it had then, which may since have left as well.
NodeIterator::Place NodeIterator::AdvanceAfterMoves(Place place,
                                                    const std::vector<internal::Move>& moves,
                                                    bool reversed) {
  auto& [at, time, moved_on] = place;
  bool handed_on = false;
  while (true) {
    const auto move =
        std::find_if(moves.begin() + static_cast<ptrdiff_t>(time), moves.end(),
                     [&place](const internal::Move& entry) { return entry.node == place.node; });
    if (move != moves.end()) {
      if (!handed_on) {
        if (!moved_on) moved_on = std::make_shared<std::unordered_set<const Node*>>();
        moved_on->insert(at);
      }
      at = reversed ? move->prev : move->next;
      time = move - moves.begin() + 1;
    } else if (!handed_on || at->erased_ || (moved_on && moved_on->contains(at))) {
      time = at->erased_ ? at->order_ : moves.size();
      at = reversed ? at->prev_ : at->next_;
    } else {
      break;
    }
    handed_on = true;
  }
  time = moves.size();
  return place;
}

}  // namespace fxir
