// Kahn's algorithm over the data flow and the effects, which prefers the present order.

#include "fxir/passes/transforms/topological_sort.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"

namespace fxir {
namespace {

constexpr size_t kMostNamed = 8;  // Of a cycle's nodes.

bool IsSorted(const Graph& graph) {
  return std::ranges::all_of(graph.nodes(), [](const Node* node) {
    for (size_t i = 0; i < node->num_operands(); ++i) {
      if (!node->operand(i)->IsBefore(node)) return false;
    }
    return node->op() != Op::kOutput || node->next() == nullptr;
  });
}

// Walks the nodes in their present order. One that must wait is set aside, and goes as soon as it
// may, the earliest first.
class Sorter {
 public:
  explicit Sorter(const Graph& graph) : states_(graph) {
    for (Node* node : graph.nodes()) {
      if (node->op() != Op::kOutput) nodes_.push_back(node);
    }
    for (Node* output : graph.FindNodes(Op::kOutput)) nodes_.push_back(output);
    for (uint32_t i = 0; i < nodes_.size(); ++i) {
      states_[nodes_[i]].position = i;
      states_[nodes_[i]].missing_inputs = static_cast<uint32_t>(nodes_[i]->inputs().size());
    }
    for (const Dependency& dependency : EffectAnalysis(graph).Dependencies()) {
      ++states_[dependency.after].missing_effects;
      states_[dependency.before].followers.push_back(dependency.after);
    }
    FindFirstNeeds();
  }

  std::vector<Node*> Run() {
    for (Node* node : nodes_) {
      if (node->op() == Op::kOutput) GiveWayToData();
      states_[node].is_reached = true;
      Offer(node);
      Drain();
      if (!states_[node].is_placed) ++num_waited_;
    }
    GiveWayToData();
    if (order_.size() < nodes_.size()) RefuseCycle();
    return std::move(order_);
  }

  // An output that is not last counts too.
  size_t num_waited() const { return std::max<size_t>(num_waited_, 1); }

 private:
  struct State {
    uint32_t position = 0;
    // The position of the first node that is this one or depends on its value.
    uint32_t first_need = UINT32_MAX;
    uint32_t missing_inputs = 0;
    uint32_t missing_effects = 0;
    bool is_reached = false;
    bool is_placed = false;
    std::vector<Node*> followers;
  };
  using Entry = std::pair<uint32_t, uint32_t>;  // A rank, and the node's position.
  using Queue = std::priority_queue<Entry, std::vector<Entry>, std::greater<>>;

  void FindFirstNeeds() {
    std::vector<const Node*> pending;
    for (uint32_t i = 0; i < nodes_.size(); ++i) {
      for (pending = {nodes_[i]}; !pending.empty();) {
        const Node* node = pending.back();
        pending.pop_back();
        if (states_[node].first_need <= i) continue;
        states_[node].first_need = i;
        for (const Node* input : node->inputs()) pending.push_back(input);
      }
    }
  }

  void Offer(const Node* node) {
    const State& state = states_[node];
    if (!state.is_reached || state.is_placed || state.missing_inputs > 0) return;
    if (state.missing_effects == 0) {
      ready_.emplace(state.position, state.position);
    } else {
      held_by_effects_.emplace(state.first_need, state.position);
    }
  }

  void Drain() {
    while (!ready_.empty()) Place(Pop(ready_));
  }

  // What still waits is in a cycle. Where an effect closes it, the data flow wins: the node
  // that is needed first goes ahead of its effects. The nodes that it held up keep their order.
  void GiveWayToData() {
    while (!held_by_effects_.empty()) {
      Place(Pop(held_by_effects_));
      Drain();
    }
  }

  Node* Pop(Queue& queue) {
    Node* node = nodes_[queue.top().second];
    queue.pop();
    return node;
  }

  void Place(Node* node) {
    if (std::exchange(states_[node].is_placed, true)) return;
    order_.push_back(node);
    for (const Node* user : node->users()) {
      if (--states_[user].missing_inputs == 0) Offer(user);
    }
    for (const Node* follower : states_[node].followers) {
      if (--states_[follower].missing_effects == 0) Offer(follower);
    }
  }

  // Each node that is left has an input that is left, so following those ends in a cycle.
  [[noreturn]] void RefuseCycle() {
    const auto is_left = [&](const Node* node) { return !states_[node].is_placed; };
    const auto next = [&](const Node* node) {
      const NodeList inputs = node->inputs();
      return *std::ranges::find_if(inputs, is_left);
    };
    const Node* start = *std::ranges::find_if(nodes_, is_left);
    for (NodeMap<bool> is_seen; !std::exchange(is_seen[start], true);) start = next(start);

    std::string cycle = internal::Cat("'", start->name(), "'");
    const Node* node = next(start);
    for (size_t named = 1; node != start && named < kMostNamed; node = next(node), ++named) {
      internal::Append(cycle, " uses '", node->name(), "', which");
    }
    internal::Append(cycle, node == start ? " uses '" : " depends on '", start->name(), "'");
    throw Error(
        ErrorCode::kInvalidGraph,
        internal::Cat("cannot sort a graph with a cycle: ", cycle, "; replace one of these uses"),
        start->name());
  }

  std::vector<Node*> nodes_;  // In their present order, but with the output last.
  NodeMap<State> states_;
  Queue ready_;
  Queue held_by_effects_;
  std::vector<Node*> order_;
  size_t num_waited_ = 0;
};

// Moves only the nodes that fell behind one that they were ahead of. The others are in place.
void Rearrange(const std::vector<Node*>& order) {
  Node* previous = nullptr;
  for (Node* node : order) {
    if (previous != nullptr && node->IsBefore(previous)) previous->Append(node);
    previous = node;
  }
}

}  // namespace

PassResult SortTopologically(GraphModule& module) {
  PassResult result;
  std::vector<std::vector<Node*>> orders;
  module.ForEachGraph([&](const std::string&, GraphModule& nested) {
    if (IsSorted(nested.graph())) return;
    Sorter sorter(nested.graph());
    orders.push_back(sorter.Run());
    result.changes += sorter.num_waited();
  });
  for (const std::vector<Node*>& order : orders) Rearrange(order);
  return result;
}

}  // namespace fxir
