// The facts behind EffectAnalysis. Each value belongs to one set of values that may share memory,
// found by union-find in one walk; each set then gets the sorted positions at which it is written.
//
// All inputs are one set, and so is whatever an unknown call touches. Each layer's weights are
// another. Those do not overlap each other, but each may overlap the inputs' set.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_ALIAS_SETS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_ALIAS_SETS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "fxir/ir/graph.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal {

class AliasSets {
 public:
  using Set = uint32_t;
  using Position = uint32_t;

  static constexpr Set kNoSet = UINT32_MAX;
  static constexpr Position kEnd = UINT32_MAX;

  struct Operand {
    Node* value;
    Role role;
  };

  // Of one node.
  struct SweepState {
    const Binding* binding = nullptr;  // Null for a node that was not there.
    Position position = 0;
    uint32_t first_operand = 0;
    uint32_t num_operands = 0;
    Set state = kNoSet;  // The weights that a call reads.
    Structure structure = Structure::kAnything;
    bool is_returned = false;
  };

  // Of one set.
  struct Reach {
    bool has_input : 1 = false;
    bool has_state : 1 = false;
    bool is_returned : 1 = false;

    bool is_external() const { return has_input || has_state; }
    void Add(Reach other);
  };

  explicit AliasSets(const Graph& graph, std::shared_ptr<ResolverContext> context = nullptr);

  const Graph& graph() const { return resolver_.graph(); }
  size_t num_sets() const { return parents_.size(); }
  Set inputs() const { return parents_[inputs_]; }

  bool Covers(const Node* node) const {
    return &node->graph() == &graph() && node->id() < facts_.size() && facts_[node->id()].binding;
  }

  // These take a covered node.
  const SweepState& operator[](const Node* node) const { return facts_[node->id()]; }
  std::span<const Operand> OperandsOf(const Node* node) const {
    return {operands_.data() + (*this)[node].first_operand, (*this)[node].num_operands};
  }
  Set SetOf(const Node* node) const { return parents_[node->id()]; }
  Set StateOf(const Node* node) const {
    return (*this)[node].state == kNoSet ? kNoSet : parents_[(*this)[node].state];
  }

  // The nodes that are not pure, in order.
  std::span<Node* const> impure() const { return impure_; }

  // Calls `visit` with each set that `node` writes, perhaps more than once.
  template <typename Visit>
  void ForEachWritten(const Node* node, Visit visit) const {
    const Binding& binding = *(*this)[node].binding;
    if (binding.effects.unknown) return visit(inputs());
    if (binding.writes_state) visit(StateOf(node));
    for (const Operand& operand : OperandsOf(node)) {
      if (operand.role.is_written) visit(SetOf(operand.value));
    }
  }

  // Each looks strictly between two positions, given in order.
  bool IsWritten(Set set, Position after, Position before) const;
  bool ModesChange(Position after, Position before) const;
  bool HasEffects(Position after, Position before) const;
  bool HasUnknown(Position after, Position before) const;
  bool ReadsChange(const Node* node, Position after, Position before) const;

  // A replacement joins two sets into one group. Their writes stay apart: none is yet to come.
  Set GroupOf(Set set) const;
  Reach ReachOf(Set set) const { return reach_[GroupOf(set)]; }
  void NoteReplacement(const Node* replaced, const Node* kept);

  // Marks `value`, and what it may be a view of. O(1) amortised.
  void MarkReturned(const Node* value);

 private:
  friend class AliasSetBuilder;

  Resolver resolver_;
  std::vector<SweepState> facts_;  // By node id.
  std::vector<Operand> operands_;
  std::vector<Node*> impure_;

  // The elements are the node ids, then `inputs_`, then weights. Once built, each names its root,
  // which is the least element of its set.
  std::vector<Set> parents_;
  Set inputs_;
  std::vector<Reach> reach_;

  struct Group {
    Set parent = kNoSet;
    uint32_t size = 1;
  };
  std::vector<Group> groups_;  // Empty until the first replacement.

  // The writes to set `s` are writes_[write_starts_[s]] up to writes_[write_starts_[s + 1]].
  std::vector<uint32_t> write_starts_;  // Empty if nothing is written.
  std::vector<Position> writes_;
  std::vector<Position> external_writes_;
  std::vector<Position> mode_changes_;
  std::vector<Position> unknown_calls_;
  std::vector<Position> effects_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_ALIAS_SETS_H_
