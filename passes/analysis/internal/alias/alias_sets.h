// The data behind EffectAnalysis. Each value belongs to one alias set: the values that may share
// memory, found by union-find in one walk. Each set then gets the sorted positions at which it is
// written, so "is it written between these two nodes?" is a binary search.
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
#include "fxir/ir/internal/id_map.h"
#include "fxir/passes/analysis/internal/alias/value_kinds.h"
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
    OperandUse use;
  };

  struct NodeInfo {
    const Binding* binding = nullptr;  // Null for a node that was not there.
    Position position = 0;
    Set element = kNoSet;  // Its own in the union-find.
    uint32_t first_operand = 0;
    uint32_t num_operands = 0;
    Set state = kNoSet;        // The weights that a call reads.
    bool is_returned = false;  // As for EffectAnalysis::IsReturned.
  };

  // A node that runs a nested graph, by calling it or as a higher-order operator.
  struct GraphCall {
    const Node* node;
    const GraphModule* callee;
  };

  // What a set holds that can be reached from outside the graph.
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
    return &node->graph() == &graph() && nodes_[node->id()].binding != nullptr;
  }

  // These take a covered node.
  const NodeInfo& operator[](const Node* node) const { return nodes_[node->id()]; }
  std::span<const Operand> OperandsOf(const Node* node) const {
    const NodeInfo& info = nodes_[node->id()];
    return {operands_.data() + info.first_operand, info.num_operands};
  }
  Call CallOf(const Node* node) { return resolver_.CallOf(node); }
  ValueKind KindOf(const Node* node) const { return kinds_[node]; }
  Structure StructureOf(const Node* node) const { return kinds_[node].structure; }
  Set SetOf(const Node* node) const { return parents_[nodes_[node->id()].element]; }
  Set StateOf(const Node* node) const {
    return (*this)[node].state == kNoSet ? kNoSet : parents_[(*this)[node].state];
  }

  // The nodes that are not pure, in order.
  std::span<Node* const> impure() const { return impure_; }
  std::span<const GraphCall> graph_calls() const { return graph_calls_; }

  // Calls `visit` with each set that `node` writes, perhaps more than once.
  template <typename Visit>
  void ForEachWritten(const Node* node, Visit visit) const {
    const Binding& binding = *(*this)[node].binding;
    if (binding.effects.unknown) return visit(inputs());
    if (binding.writes_state) visit(StateOf(node));
    for (const Operand& operand : OperandsOf(node)) {
      if (operand.use.is_written) visit(SetOf(operand.value));
    }
  }

  // Each looks strictly between two positions, given in order.
  bool IsWritten(Set set, Position after, Position before) const;
  bool ModesChange(Position after, Position before) const;
  bool HasEffects(Position after, Position before) const;
  bool HasUnknown(Position after, Position before) const;
  bool ReadsChange(const Node* node, Position after, Position before) const;

  // When a pass replaces one value by another, their sets join a group, in a second union-find. The
  // lists of writes are not merged, since neither set may be written after a replacement.
  Set GroupOf(Set set) const;
  Reach ReachOf(Set set) const { return reach_[GroupOf(set)]; }
  void NoteReplacement(const Node* replaced, const Node* kept);

  // Marks `value`, and what it may be a view of. O(1) amortised.
  void MarkReturned(const Node* value);

 private:
  friend class AliasSetBuilder;

  Resolver resolver_;
  ValueKinds kinds_;
  IdMap<NodeInfo> nodes_;  // By node id.
  std::vector<Operand> operands_;
  std::vector<Node*> impure_;
  std::vector<GraphCall> graph_calls_;

  // The elements are the nodes, then `inputs_`, then weights. Once built, each names its root,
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

// What a call of `graph` does, as its caller sees it.
Summary SummarizeGraph(const Graph& graph, std::shared_ptr<ResolverContext> context);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_ALIAS_ALIAS_SETS_H_
