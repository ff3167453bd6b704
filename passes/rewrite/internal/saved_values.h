// Which values the backward pass needs. A write to one of them makes that pass fail, though no
// later call of the graph reads it.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_SAVED_VALUES_H_
#define FXIR_PASSES_REWRITE_INTERNAL_SAVED_VALUES_H_

#include <vector>

#include "fxir/passes/rewrite/internal/matcher.h"

namespace fxir::internal {

// A call outside the match that may save `value`, a view of it, or what it is a view of. Null if
// there is none. It looks at a bounded number of nodes, and gives `value` beyond that.
const Node* FindSaver(const Node* value, const Candidate& candidate, SweepState& sweep);

// Whether a matched call may save `value`, which is an input or an output of the match.
bool IsSavedWithin(const Node* value, const Candidate& candidate, SweepState& sweep);

// Whether a known call after `point` writes to `value` itself.
bool IsOverwritten(const Node* value, const Node* point, SweepState& sweep);

// The values of a replacement that one of its calls is known to save.
std::vector<const Node*> FindSavedValues(SweepState& body);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_SAVED_VALUES_H_
