// What is known of a graph during one sweep over it.
//
// EffectAnalysis is not rebuilt during a sweep, which would be quadratic. Instead each new node
// maps to two original ones: the node that it was inserted before, for questions of order, and the
// node that it replaced, for questions of aliasing.

#ifndef FXIR_PASSES_INTERNAL_EDIT_SWEEP_STATE_H_
#define FXIR_PASSES_INTERNAL_EDIT_SWEEP_STATE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/alias/value_kinds.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal {

// Whether a call always returns its input or a view of it, as `reshape` does not.
bool AlwaysShares(const Call& call);

class SweepState {
 public:
  explicit SweepState(const Graph& graph);

  const Graph& graph() const { return graph_; }
  Call Resolve(const Node* node) { return resolver_.CallOf(node); }
  const Binding& BindingOf(const Node* node) { return resolver_.BindingOf(node); }

  // The nodes that the sweep began with, and the index of one of them.
  std::span<Node* const> originals() const { return originals_; }
  uint32_t RankOf(const Node* original) const { return notes_[original].rank; }

  // Built on first use, which must come before the first edit.
  EffectAnalysis& effects();

  // Whether a node may still become part of a match.
  bool IsAvailable(const Node* node) const;

  // The original nodes that stand for `node` in questions of order, and of aliasing.
  const Node* PositionProxy(const Node* node) const;
  const Node* AliasProxy(const Node* node) const;
  // What the users of `node` use now.
  Node* Current(Node* node) const;

  // The first call takes O(size).
  ValueKind KindOf(const Node* value);

  // Whether the result of `node` surely shares no memory with its inputs.
  bool IsFreshlyAllocated(const Node* node);

  // Whether either may be written after `point`.
  bool EitherIsWritten(const Node* a, const Node* b, const Node* point);
  // Whether the caller would notice if `result` shared memory with `source`.
  bool BothAreSeen(const Node* result, const Node* source);
  // Whether nothing could tell from `point` on if they share memory.
  bool SharingIsUnseen(const Node* result, const Node* source, const Node* point) {
    return !EitherIsWritten(result, source, point) && !BothAreSeen(result, source);
  }
  // Whether any call may change a tensor's own sizes or flags, as `t_` does. Only then does a
  // tensor differ from a view of all of it.
  bool HasInPlaceViews();
  // Whether such a call may reach `value` before `user` reads it. Both are original nodes.
  bool IsReshapedBefore(const Node* value, const Node* user);
  // Whether the caller may get `view` itself, and would get a tensor that it can reach in another
  // way if `source` took its place. Reshaping the result in place would then change both.
  bool CallerTellsViewFrom(const Node* view, const Node* source);

  // Whether the memory of `value` is dead from `point` on, but for the users that `is_own`.
  // It looks at a bounded number of nodes, and says no beyond that.
  bool DiesAt(const Node* value, const Node* point, const std::function<bool(const Node*)>& is_own);

  // ---- Keeping up with edits.

  void NoteTaken(const Node* node) { notes_[node].is_taken = true; }
  void NoteMoved(const Node* node, const Node* point) {
    notes_[node].position_proxy = PositionProxy(point);
  }
  void NoteNew(const Node* node, const Node* point, bool is_fresh);
  void NoteReplaced(const Node* old, Node* successor);
  // `result` has come to share memory with `source`, or with a weight.
  void NoteShared(const Node* result, const Node* source);
  void NoteVisible(const Node* result);
  // A new write hits `value`, of which DiesAt said yes. Its earlier readers must now stay put.
  void NoteOverwritten(const Node* value);

 private:
  struct Notes {
    const Node* position_proxy = nullptr;
    const Node* alias_proxy = nullptr;
    Node* successor = nullptr;
    uint32_t rank = 0;
    bool is_original = false;
    bool is_taken = false;
    bool is_fresh = false;  // Of a new node.
  };

  // The one input whose memory an original node may share, or null.
  const Node* SourceOf(const Node* node);
  // Whether the output may hold the tensor object of `value`, other than by way of `except`.
  bool IsReturnedItself(const Node* value, const Node* except);

  const Graph& graph_;
  Resolver resolver_;
  std::vector<Node*> originals_;
  NodeMap<Notes> notes_;
  std::optional<EffectAnalysis> effects_;
  absl::flat_hash_set<uint32_t> visible_sets_;
  std::optional<bool> has_in_place_views_;
  std::optional<ValueKinds> kinds_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_SWEEP_STATE_H_
