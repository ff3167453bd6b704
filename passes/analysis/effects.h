// Which values may share memory, when they are written, and so which nodes must keep their order.
// Every pass that moves, merges or drops a node asks this one analysis.

#ifndef FXIR_PASSES_ANALYSIS_EFFECTS_H_
#define FXIR_PASSES_ANALYSIS_EFFECTS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "fxir/ir/graph.h"
#include "fxir/passes/operators/call.h"

namespace fxir {

namespace internal {
class AliasSets;
}

// `after` must run after `before`, whether or not it uses its result.
struct Dependency {
  enum class Kind : uint8_t {
    kReadAfterWrite,   // `after` may see what `before` wrote. The output sees inputs and state.
    kWriteAfterRead,   // `after` may overwrite what `before` read.
    kWriteAfterWrite,  // Both may write to the same memory.
    kRandom,           // Both draw from the random stream.
    kCheck,            // One is a check; the other is too, or writes to inputs or weights.
    kModeSet,          // `after` runs in the modes that `before` set.
    kModeLeft,         // `after` changes the modes that `before` ran in.
  };

  Node* before;
  Node* after;
  Kind kind;
};

// The answers err towards "may". Inputs may share memory with each other and with any weight;
// weights do where they share a Storage; a container shares with its items. An unknown call may
// write to the inputs, the weights, and all that was ever handed to or returned by such a call.
//
// It describes the graph as it was when this was built, in O(size). Nodes may be erased and added
// later: erased ones keep their answers and positions, and asking about a newer one throws.
// "After" and "between" never include the nodes at the ends, which may come in either order.
class EffectAnalysis {
 public:
  explicit EffectAnalysis(const Graph& graph);
  EffectAnalysis(EffectAnalysis&&) noexcept;
  EffectAnalysis& operator=(EffectAnalysis&&) noexcept;
  ~EffectAnalysis();

  // Whether `node` was in the graph then.
  bool Covers(const Node* node) const;

  // ---- One node.

  const Effects& EffectsOf(const Node* node) const;
  // The inputs that it may write to, and those that its result may share memory with.
  NodeList WrittenInputs(const Node* node) const;
  NodeList AliasedInputs(const Node* node) const;

  // ---- Values. O(1), or O(log size) after NoteReplacement.

  bool MayAlias(const Node* a, const Node* b) const;
  // Equal for values that may share memory because one is made from the other, and below
  // Graph::id_bound(). It does not tell that an input may be a weight; MayAlias does.
  uint32_t AliasSetOf(const Node* value) const;
  // Whether the memory may be that of an input or a weight.
  bool IsExternal(const Node* value) const;
  // Whether the caller may see the memory: it is external, or something in it is returned.
  bool Escapes(const Node* value) const;
  // Whether this very value, or a view made from it, may be returned. An operand of control flow
  // such as `cond` counts too: torch, like the caller, can tell if two of them share memory.
  bool IsReturned(const Node* value) const;
  bool IsWrittenAfter(const Node* value, const Node* position) const;

  // ---- Stretches of the graph. O(log writes) for each value.

  bool IsWrittenBetween(const Node* value, const Node* a, const Node* b) const;
  bool ModesChangeBetween(const Node* a, const Node* b) const;
  // Whether a node between them is not pure.
  bool HasEffectsBetween(const Node* a, const Node* b) const;
  // Whether `node` could give another result at `a` than at `b`: an input or a weight of its
  // layer may be written, or a mode changed, between them.
  bool ReadsChangeBetween(const Node* node, const Node* a, const Node* b) const;

  // Any order of the nodes that respects these and the data flow does the same as the present
  // one. They are sorted by `after`, and there are O(size) of them: what follows from others is
  // mostly left out. Placeholders have none, nor has a get_attr unless a call is unknown.
  std::vector<Dependency> Dependencies() const;

  // Records that the users of `replaced` now get `kept`, for MayAlias, IsExternal, Escapes
  // and IsReturned. Neither may be written after `replaced`. O(log size).
  void NoteReplacement(const Node* replaced, const Node* kept);

 private:
  std::unique_ptr<internal::AliasSets> sets_;
};

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_EFFECTS_H_
