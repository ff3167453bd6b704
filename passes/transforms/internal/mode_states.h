// Grad mode, autocast and inference mode as a state at each call, rather than as calls that switch
// them. A graph that is made of some of those calls can then enter just the modes that they need.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_MODE_STATES_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_MODE_STATES_H_

#include <deque>
#include <optional>
#include <vector>

#include "fxir/ir/graph.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {

struct ModeState {
  struct Region {
    const Node* enter;
    bool is_inference;  // Or else autocast.

    friend bool operator==(const Region&, const Region&) = default;
  };

  std::vector<Region> regions{};  // Outermost first.
  // Absent where it is the caller's, or that of the innermost region of inference mode.
  std::optional<bool> grad{};
};

// Of a graph as it is when this is made. If a switch depends on data, or regions overlap, the graph
// counts as having no switches, so that they stay calls like any other.
class ModeStates {
 public:
  explicit ModeStates(const Graph& graph);  // O(size).

  bool IsSwitch(const Node* node) const { return entries_[node].is_switch; }
  // Null for a switch and for a newer node, which need no mode.
  const ModeState* Of(const Node* node) const { return entries_[node].state; }

 private:
  struct Entry {
    const ModeState* state = nullptr;
    bool is_switch = false;
  };

  bool Read(const Graph& graph);

  std::deque<ModeState> states_;
  NodeMap<Entry> entries_;
};

// Adds switches to a graph, where its new nodes go. It starts in the caller's modes.
class ModeWriter {
 public:
  explicit ModeWriter(Graph& graph) : graph_(graph) {}

  std::optional<bool> grad() const { return grad_.value; }
  void SwitchTo(const ModeState& state);
  // Erases what was only there for going back.
  void Finish();

 private:
  struct Grad {
    std::optional<bool> value;
    Node* saved = nullptr;  // What it was while it had no value.
  };
  struct OpenRegion {
    ModeState::Region region;
    Node* token;
    Grad outer_grad;
  };

  Graph& graph_;
  std::vector<OpenRegion> open_;
  Grad grad_;
  std::vector<Node*> saved_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_MODE_STATES_H_
