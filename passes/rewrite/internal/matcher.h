// Whether a pattern has the structure of the nodes that end at an anchor.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_MATCHER_H_
#define FXIR_PASSES_REWRITE_INTERNAL_MATCHER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/passes/internal/edit/sweep_state.h"
#include "fxir/passes/rewrite/internal/layer_calls.h"
#include "fxir/passes/rewrite/internal/plan.h"
#include "fxir/passes/rewrite/internal/reason.h"

namespace fxir::internal {

// Null if there is none.
const Node* FirstNodeIn(const Arg& arg);

// What a node of the pattern stands for.
struct Bound {
  std::optional<Arg> value;
  const LayerCall* layer = nullptr;  // Where a layer was found by its scope.
};

// The nodes that a pattern was found in.
struct Candidate {
  const Plan& plan;
  const NodeMap<Bound>& bound;    // By the pattern's nodes.
  std::vector<Node*> nodes{};     // In graph order.
  std::vector<Node*> outputs{};   // In the pattern's order.
  std::vector<Node*> in_place{};  // Those that work in place where the pattern does not.

  const Arg& ValueOf(const Node* pattern_node) const { return *bound[pattern_node].value; }
  bool Contains(const Node* node) const;  // O(log nodes).
};

// Says whether a tensor of the table may be written while the model runs.
using IsWritten = std::function<bool(const Tensor&)>;

// Matches one rule in one sweep over one graph.
class Matcher {
 public:
  using Accept = std::function<bool(const Candidate&)>;

  Matcher(const Plan& plan, SweepState& sweep, LayerCalls& layers, IsWritten is_written);

  // Whether `node` calls the operator or layer at which the pattern ends. O(1).
  bool CouldEndAt(const Node* node) { return Resembles(plan_.steps().front().node, node); }

  // Offers each way to match at `anchor` to `accept`, until that returns true. No node but an
  // output is used outside a candidate. A pattern with several ends may match in many ways; only
  // a bounded number are tried, the nearest first, which keeps a sweep linear.
  bool Search(Node* anchor, Reason& reason, const Accept& accept);

 private:
  using Options = std::map<uint32_t, Node*>;  // By rank.
  struct Mark {
    size_t bindings, nodes, in_place;
  };

  bool Resembles(const Node* wanted, const Node* node);
  bool SameSpelling(const Node* wanted, const Node* node) const;

  bool CouldBeInside(const Node* wanted, const Node* node);

  // ---- The search (matcher.cc).
  bool TryStep(size_t step, Node* node);
  bool ChooseFor(size_t step);
  Options& OptionsFor(size_t step);
  bool Finish();
  bool CheckUsers(Candidate& candidate);
  void Backtrack(const Mark& mark);

  // ---- One node (matcher_nodes.cc). Arguments that are calls go to `pending_`.
  bool MatchNode(const Node* wanted, Node* node);
  bool MatchCall(const Node* wanted, Node* node);
  bool JoinsSequences(const Node* wanted, const Node* node);
  bool MatchByName(const Node* wanted, Node* node);
  bool MatchAsWritten(const Node* wanted, Node* node);
  bool MatchLayer(const Node* wanted, Node* node);
  bool MatchLayerByScope(const Node* wanted, Node* node);
  bool MatchInPlace(const Node* wanted, Node* node);
  bool MatchArg(const Arg& wanted, const Arg& given, const Node* user, std::string_view name);
  bool MatchWeight(const Node* wanted, const Arg& given);
  bool Bind(const Node* wanted, const Arg& given, const Node* user);
  bool Claim(Node* node);

  const Plan& plan_;
  SweepState& sweep_;
  LayerCalls& layers_;
  IsWritten is_written_;
  std::map<std::pair<size_t, uint32_t>, Options> options_;  // By step and the id of `via`.

  // Of the present search.
  Node* anchor_ = nullptr;
  Reason* reason_ = nullptr;
  const Accept* accept_ = nullptr;
  size_t tries_left_ = 0;
  NodeMap<Bound> bound_;
  std::vector<const Node*> bindings_;
  std::vector<std::pair<const Node*, Node*>> pending_;
  std::vector<Node*> nodes_;
  absl::flat_hash_set<const Node*> claimed_;
  std::vector<Node*> in_place_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_MATCHER_H_
