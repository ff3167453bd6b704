// Where a replacement goes. All of it runs at one point, so in effect every matched node moves
// there, and must do the same there as where it was.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_PLACEMENT_H_
#define FXIR_PASSES_REWRITE_INTERNAL_PLACEMENT_H_

#include <optional>
#include <vector>

#include "fxir/passes/rewrite/internal/instance.h"

namespace fxir::internal {

// The matched node before which the replacement goes: the last one that precedes every outside
// user of an output. Null if a matched node cannot move there.
Node* FindPoint(const Candidate& candidate, SweepState& sweep, Reason& reason);

// With several outputs, an input may be computed after `point`. These are the nodes, in order,
// that must move up before it. Nothing if one cannot.
std::optional<std::vector<Node*>> FindHoists(const Candidate& candidate, const Instance& instance,
                                             const Node* point, SweepState& sweep, Reason& reason);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_PLACEMENT_H_
