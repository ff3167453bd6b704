// Who can still see a write: the later readers of a chain, and of what may share its memory.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_READERS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_READERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "fxir/passes/analysis/internal/memory/view_chains.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir::internal::functionalize {

// Throws kUnsupported: "cannot functionalize 'NAME': REASON".
[[noreturn]] void Refuse(const std::string& node, const std::string& reason);

// For one walk over the nodes that `chains` describes, in order. "Later" is after the node that was
// last entered. The caller reads inputs and weights after all nodes. Each question is nearly O(1).
class Readers {
 public:
  // What counts as reading a tensor.
  enum class Of : uint8_t { kElements, kElementsOrSizes };

  Readers(Resolver& resolver, const ViewChains& chains, Of what);

  void Enter(const Node* node);

  // Whether a node that is no view of `tensor`, nor that tensor, reads its chain later.
  bool IsChainReadAround(const Node* tensor) const { return Get(tensor).last_around > now_; }
  // Whether a view that an earlier node made from `tensor` is read later.
  bool HasViewsInUse(const Node* tensor) const;

  // The same node for all of one chain, and of the chains that may share memory with it.
  const Node* GroupOf(const Node* tensor);
  // Refuses `writer` if the memory of `tensor` may be that of another chain which is read later.
  void RequireNoDoubt(const Node* tensor, const std::string& writer);

 private:
  using Time = size_t;

  // The two latest of some times, each with the node whose it is.
  struct Latest {
    std::array<std::pair<Time, const Node*>, 2> entries{};

    void Add(Time time, const Node* node);
    const std::pair<Time, const Node*>& Without(const Node* node) const {
      return entries[entries[0].second == node ? 1 : 0];
    }
  };

  // Of the first holder of a tensor.
  struct State {
    Time last = 0;         // The last read of this very tensor.
    Latest views{};        // For each view of it, the last read of that or of a view of that.
    Time last_around = 0;  // The last read of any other part of its chain.
    Time last_of_entered_views = 0;
    // For a base: a union-find of those that may share memory, and at a root their last reads.
    const Node* group = nullptr;
    Latest members{};
    const Node* doubtful_call = nullptr;
  };

  const State& Get(const Node* tensor) const { return states_[chains_[tensor].holder]; }
  void Unite(const Node* a, const Node* b);
  void UniteTiedWeights(const Graph& graph);

  const ViewChains& chains_;
  NodeMap<State> states_;
  const Node* entered_ = nullptr;
  Time now_ = 0;
};

}  // namespace fxir::internal::functionalize

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_READERS_H_
