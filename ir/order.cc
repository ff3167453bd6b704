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
namespace {

constexpr uint64_t kLastLabel = UINT64_MAX;  // The sentinel's, seen from before; else it is 0.
constexpr uint64_t kWidestStep = uint64_t{1} << 38;

// Passes insert again and again at one spot. Beside the node placed last, a new one takes this
// share of the gap and not half, so that the gap lasts for thousands of nodes and not for 38.
constexpr uint64_t kRunShare = 1024;

}  // namespace

void Access::Place(GraphState& state, Node* node, Node* prev) {
  Node* next = prev->next_;
  node->prev_ = prev;
  node->next_ = next;
  prev->next_ = node;
  next->prev_ = node;

  const uint64_t high = next->is_end_ ? kLastLabel : next->order_;
  const uint64_t gap = high - prev->order_;
  const uint64_t short_step = std::clamp<uint64_t>(gap / kRunShare, 1, kWidestStep);
  if (gap < 2) {
    Respace(state, node);
  } else if (prev == state.newest || next->is_end_) {
    node->order_ = prev->order_ + short_step;
  } else if (next == state.newest) {
    node->order_ = high - short_step;
  } else {
    node->order_ = prev->order_ + gap / 2;
  }
  state.newest = node;
}

void Access::Respace(GraphState& state, Node* node) {
  // The window lies strictly between `low` and `high`. It doubles until its labels would be
  // further apart than it is long, with a margin, which the whole ring always satisfies.
  Node* low = node->prev_;
  Node* high = node->next_;
  uint64_t count = 1;
  uint64_t step = 0;
  while (true) {
    step = ((high->is_end_ ? kLastLabel : high->order_) - low->order_) / (count + 1);
    if (step >= count * kRunShare || count >= state.size) break;
    for (uint64_t grow = count; grow > 0; --grow) {
      if (!low->is_end_) low = low->prev_, ++count;
      if (!high->is_end_) high = high->next_, ++count;
    }
  }
  for (Node* inside = low->next_; inside != high; inside = inside->next_) {
    inside->order_ = inside->prev_->order_ + step;
  }
}

void Access::MoveAfter(Node* node, Node* prev) {
  if (node == prev || node == prev->next_) return;
  const auto count_early_uses = [node] {
    size_t count = 0;
    for (const Use& use : std::span(node->operands_, node->num_operands_)) count += IsEarly(use);
    for (const Use* use = node->first_use_; use != nullptr; use = use->next) count += IsEarly(*use);
    return count;
  };
  GraphState& state = State(node);
  state.moves.push_back({node, node->prev_, node->next_});
  state.early_uses -= count_early_uses();
  Displace(node);
  Place(state, node, prev);
  state.early_uses += count_early_uses();
}

}  // namespace internal

using internal::Access;

void Node::Prepend(Node* node) {
  Access::CheckLive(graph_, this, "move a node before");
  Access::CheckLive(graph_, node, "move");
  if (node != this) Access::MoveAfter(node, prev_);
}

void Node::Append(Node* node) {
  Access::CheckLive(graph_, this, "move a node after");
  Access::CheckLive(graph_, node, "move");
  Access::MoveAfter(node, this);
}

void Node::RefuseComparison(const Node* other) const {
  Access::RefuseDead(erased_ ? this : other, "tell the position of");
}

// Follows the current node's place through what happened to it: a node that was moved or erased
// hands the place to the neighbour that it had then, which may since have left as well.
void NodeIterator::AdvanceAfterEdits() {
  const std::vector<internal::Move>& moves = *moves_;
  Node* at = node_;
  bool handed_on = false;
  size_t time = moves_seen_;
  while (true) {
    const auto move = std::find_if(moves.begin() + static_cast<ptrdiff_t>(time), moves.end(),
                                   [at](const internal::Move& entry) { return entry.node == at; });
    if (move != moves.end()) {
      if (!handed_on) {
        if (!moved_on_) moved_on_ = std::make_shared<std::unordered_set<const Node*>>();
        moved_on_->insert(at);
      }
      at = reversed_ ? move->prev : move->next;
      time = move - moves.begin() + 1;
    } else if (!handed_on || at->erased_ || (moved_on_ && moved_on_->contains(at))) {
      time = at->erased_ ? at->order_ : moves.size();
      at = reversed_ ? at->prev_ : at->next_;
    } else {
      break;
    }
    handed_on = true;
  }
  node_ = at;
  moves_seen_ = moves.size();
}

}  // namespace fxir
