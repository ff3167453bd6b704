// Which values are sure to share memory, and how. A *chain* is a base, which has the memory, with
// the views that are made from it:
//
//   y = x * 2          base
//   row = y[0]         view of y
//   r = row.relu_()    the same as row
//   z = y.reshape(n)   view of y where the strides prove it; else a base that may share with y
//
// Whatever the alias sets allow and no chain accounts for is kept as such a doubt, so a base
// without one shares with nothing that came before it. Inputs count as apart from each other.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_VIEW_CHAINS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_VIEW_CHAINS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal {

// A node's place in its chain.
struct Link {
  enum class Kind : uint8_t {
    kBase,
    kSame,  // The very tensor that `parent` is.
    kView,  // A view of `parent`, or a list of views.
    kItem,  // One of the list of views that `parent` is.
  };
  // Whose a base's memory is.
  enum class Owner : uint8_t {
    kGraph,
    kCaller,   // It is an input or a weight.
    kUnknown,  // It may be a weight that no node fetches.
  };

  Kind kind = Kind::kBase;
  Owner owner = Owner::kGraph;  // That of its base.
  bool is_tensor = false;       // False where there is no telling.
  bool is_sequence = false;
  bool is_immutable = false;  // A number, or a tuple of them.
  Node* parent = nullptr;
  size_t operand = 0;            // The place of a view's parent among its operands.
  std::optional<size_t> item{};  // Which one it takes from the tuple or list that is its operand.
  Node* base = nullptr;
  Node* holder = nullptr;                     // The first node that gave this very tensor.
  absl::InlinedVector<Node*, 1> may_share{};  // For a base, the operands that are in doubt.
};

// Describes the graph as it is when this is made, in O(size).
class ViewChains {
 public:
  // Gives what inference has found for a node, or null. Most views need no such proof.
  using StepOf = absl::FunctionRef<const inference::Step*(const Node*)>;

  ViewChains(const Graph& graph, StepOf step_of, std::shared_ptr<ResolverContext> context = {});

  // For a newer node, `base` and `holder` are null.
  const Link& operator[](const Node* node) const { return links_[node]; }

 private:
  NodeMap<Link> links_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_VIEW_CHAINS_H_
