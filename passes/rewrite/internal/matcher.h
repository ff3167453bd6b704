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
#include "absl/functional/function_ref.h"
#include "fxir/passes/internal/edit/proved_facts.h"
#include "fxir/passes/rewrite/internal/layer_calls.h"
#include "fxir/passes/rewrite/internal/plan.h"
#include "fxir/passes/rewrite/internal/reason.h"

namespace fxir::internal {

// Null if there is none.
const Node* FirstNodeIn(const Arg& arg);

// Whether two arguments of the graph are one value, however they are written.
bool IsSameValue(const Arg& a, const Arg& b);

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
  // Sizes and idle casts that the match only reads. They stay as long as something uses them.
  std::vector<Node*> shared{};
  std::vector<Node*> passed{};  // The idle casts, among these and `nodes`, that the pattern lacks.
  std::vector<Node*> checks{};  // Asserts on the metadata of values inside the match.

  const Arg& ValueOf(const Node* pattern_node) const { return *bound[pattern_node].value; }
  bool Contains(const Node* node) const;  // O(log nodes).
};

// Says whether a tensor of the table may be written while the model runs.
using IsWritten = std::function<bool(const Tensor&)>;

// Matches one rule in one sweep over one graph.
class Matcher {
 public:
  using Accept = std::function<bool(const Candidate&)>;

  Matcher(const Plan& plan, SweepState& sweep, ProvedFacts& facts, LayerCalls& layers,
          IsWritten is_written);

  // Whether `node` calls the operator or layer at which the pattern ends. O(1).
  bool CouldEndAt(const Node* node) {
    const Node* last = plan_.steps().front().node;
    return Resembles(last, node) || MayEndWithoutCast(last, node);
  }

  // Offers each way to match at `anchor` to `accept`, until that returns true. No node but an
  // output is used outside a candidate. A pattern with several ends may match in many ways; only
  // a bounded number are tried, the nearest first, which keeps a sweep linear.
  bool Search(Node* anchor, Reason& reason, const Accept& accept);

  // How many of the calls that lead to the pattern's end have a like call that leads to `anchor`,
  // whatever their arguments. It ranks the near misses.
  size_t CountLikeCalls(const Node* anchor);

 private:
  using Options = std::map<uint32_t, Node*>;  // By rank.
  struct Mark {
    size_t bindings, nodes, in_place, shared, passed;
  };
  // A call of the pattern that is yet to be compared, and the graph's node that led to it.
  struct Pending {
    const Node* wanted;
    Node* user;
    std::optional<Cast> cast{};  // For a cast, what the graph has in its place.
  };

  bool Resembles(const Node* wanted, const Node* node);
  bool SameSpelling(const Node* wanted, const Node* node) const;

  bool CouldBeInside(const Node* wanted, const Node* node);

  // ---- The search (matcher.cc).
  bool TryStep(size_t step, Node* node);
  bool ChooseFor(size_t step);
  Options& OptionsFor(size_t step);
  bool Finish();
  bool ClaimReadersOfMatch(Candidate& candidate);
  bool CheckUsers(Candidate& candidate);
  Mark MarkHere() const;
  void Backtrack(const Mark& mark);

  // ---- One node (matcher_nodes.cc). Arguments that are calls go to `pending_`.
  bool MatchNode(const Node* wanted, Node* node, Node* user);
  bool MatchCall(const Node* wanted, Node* node);
  bool JoinsSequences(const Node* wanted, const Node* node);
  bool MatchByName(const Node* wanted, Node* node);
  bool MatchAsWritten(const Node* wanted, Node* node);
  bool MatchLayer(const Node* wanted, Node* node);
  bool MatchLayerByScope(const Node* wanted, Node* node);
  bool MatchIndex(const Node* wanted, Node* node);
  bool IsFullSlice(const Node* node);
  bool MatchInPlace(const Node* wanted, Node* node);
  bool MatchArg(const Arg& wanted, const Arg& given, Node* user, std::string_view name);
  bool MatchWeight(const Node* wanted, const Arg& given);
  bool Bind(const Node* wanted, const Arg& given, Node* user);
  bool Claim(Node* node);
  bool Share(Node* node);

  // ---- Casts, sizes and axes (matcher_metadata.cc). What needs bound tensors goes to `deferred_`.
  Node* PassIdleCast(Node* node);  // Gives its input, or null if it is none.
  bool AreSameButForCasts(const Arg& bound, const Arg& given);
  bool MayEndWithoutCast(const Node* wanted, const Node* node);
  bool MatchCast(const Node* wanted, Node* node, const Cast& cast);
  bool MatchAbsentCast(const Node* wanted, Node* node, Node* user);
  bool MatchCastTarget(const Node* wanted, const Cast& given, Node* user);
  bool IsOnDeviceOf(const Node* value, const Node* source, size_t& budget);
  bool MatchAnyTarget(const Node* target, const Cast& given, Node* user);
  bool MatchQuery(const Node* wanted, Node* user);
  bool MatchSameQuery(const Query& wanted, const Query& given, Node* node);
  Value EvaluateQuery(const Node* wanted, const Node* user);
  std::optional<std::vector<Node*>> FindSizeArithmetic(const Arg& given);
  bool IsSameAxis(const Arg& wanted, const Arg& given,
                  absl::FunctionRef<std::optional<size_t>()> rank);
  bool NamesSameAxes(const Arg& wanted, const Arg& given, const Node* node,
                     std::string_view parameter);

  const Plan& plan_;
  SweepState& sweep_;
  ProvedFacts& facts_;
  LayerCalls& layers_;
  IsWritten is_written_;
  std::map<std::pair<size_t, uint32_t>, Options> options_;  // By step and the id of `via`.

  // Of the present search.
  Node* anchor_ = nullptr;
  Reason* reason_ = nullptr;
  const Accept* accept_ = nullptr;
  size_t tries_left_ = 0;
  bool has_met_input_cast_ = false;  // Of the pattern, and matched with one of the graph.
  bool skips_input_casts_ = false;   // Those then count as absent.
  NodeMap<Bound> bound_;
  std::vector<const Node*> bindings_;
  std::vector<Pending> pending_;
  std::vector<Pending> deferred_;
  std::vector<Node*> nodes_;
  absl::flat_hash_set<const Node*> claimed_;
  std::vector<Node*> in_place_;
  std::vector<Node*> shared_;
  std::vector<Node*> passed_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_MATCHER_H_
