// Replaces one call by what its rules emit, and those calls in turn, until all are core ATen.
//
// A decomposition may lay its result out in another way than the call did. So values are inferred
// again as the lowering goes along, and each rule sees the strides that the lowered graph has.

#ifndef FXIR_PASSES_INTERNAL_LOWERING_EXPANDER_H_
#define FXIR_PASSES_INTERNAL_LOWERING_EXPANDER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/passes/internal/lowering/driver.h"
#include "fxir/passes/operators/internal/decompositions/context.h"
#include "fxir/passes/operators/internal/decompositions/emitter_state.h"

namespace fxir::internal::lowering {

// A replaced node stays in the graph, with its uses, until its users are visited.
class Expander {
 public:
  using Modes = std::shared_ptr<const inference::Modes>;

  struct NodeState {
    std::optional<Arg> stand_in{};  // What replaces it.
    bool has_other_layout = false;  // Its strides may differ from those of what it stands for.
    bool has_other_sizes = false;   // Than inference first gave it.
    bool makes_symbol = false;      // It is the first to have a size that depends on data.
    bool is_proved_view = false;
    bool is_its_operand = false;  // The very tensor.
    std::string reason{};         // Why it is left, unless it is lowered or meant to stay.
    Modes needed_autocast{};      // What must be entered for it, if it is left.
  };

  Expander(Graph& graph, std::function<Value(const Node*)> known, const Options& options)
      : emitter_(graph, std::move(known)), options_(options), nodes_(graph) {}

  Emitter& emitter() { return emitter_; }
  NodeState& StateOf(const Node* node) { return nodes_[node]; }
  Value ValueOf(const Arg& arg) const;

  // The two steps of a visit, which goes through the nodes in order. The first gives the node its
  // operands' stand-ins, and infers its value. The second returns what stands for it, if anything.
  void Prepare(Node* node, const Modes& modes);
  std::optional<Arg> Expand(Node* node, const Modes& modes);
  // For a node that stays. `reason` is empty if it is meant to.
  void Leave(Node* node, std::string reason, const Modes& modes);

  // Whether a rule has copied for want of a proof since this was last asked.
  bool TakeUnprovedCopy() { return std::exchange(has_unproved_copy_, false); }

 private:
  struct Step {
    std::optional<Arg> result{};
    std::vector<Node*> made{};
    Modes modes{};  // That the new nodes lie in.
  };

  void Substitute(Node* node);
  Arg Resolved(const Arg& arg) const;
  void Refresh(Node* node, const Modes& modes);
  bool IsKept(const Call& call) const;
  bool IsFinal(const Call& call) const;
  // Runs `rule` at `node`, and keeps what it emits if it gives a result. Throws Undetermined.
  std::optional<Arg> Apply(Node* node, const std::function<std::optional<Arg>(Context&)>& rule,
                           std::vector<Node*>& made);
  Step TakeStep(Node* node, const Modes& modes);
  std::optional<Arg> ViewOfCopy(Context& call);
  void EraseUnused(std::vector<Node*>& made, const Arg& result);
  void NoteLayouts(const Node* node, const Arg& result, const Value& expected, uint32_t first_new,
                   bool may_differ);
  bool KeepsLayout(const Node* node, const std::vector<Node*>& made);

  Emitter emitter_;
  const Options& options_;
  NodeMap<NodeState> nodes_;
  std::vector<std::string_view> ancestors_;  // The operators whose expansions are being visited.
  bool has_unproved_copy_ = false;
};

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_INTERNAL_LOWERING_EXPANDER_H_
