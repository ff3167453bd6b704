// A replacement may compute the pattern's values and still treat memory otherwise: `x * 1` is a
// new tensor and `x` is not. That is allowed only where nothing can tell.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_MEMORY_CHANGES_H_
#define FXIR_PASSES_REWRITE_INTERNAL_MEMORY_CHANGES_H_

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "fxir/passes/rewrite/internal/instance.h"

namespace fxir::internal {

// In terms of the graph's nodes before the replacement.
struct MemoryChanges {
  std::vector<std::pair<const Node*, const Node*>> shared;  // An output, and what it now shares.
  std::vector<const Node*> shared_with_weight;              // Outputs.
  std::vector<const Node*> overwritten;                     // Inputs that only now are.
  bool keeps_layout = true;  // Whether each output has memory of its own, before and after.

  void NoteIn(SweepState& sweep) const;
};

// Nothing if a change could be seen. What an unknown call does to memory is taken to be what the
// other side does, or no custom kernel could ever stand in a rule. `is_nested` is false for the
// outermost graph.
std::optional<MemoryChanges> FindMemoryChanges(const Candidate& candidate, const Instance& instance,
                                               const Node* point, bool is_nested, SweepState& sweep,
                                               Reason& reason);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_MEMORY_CHANGES_H_
