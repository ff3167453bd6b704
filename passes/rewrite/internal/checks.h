// What becomes of an assert on a value inside a match, which goes when the match is replaced.
//
// The model must refuse the same inputs afterwards. So the assert is dropped only as far as it is
// proved to hold, and the rest of it moves to a value that stays and has the same dtype or device:
//
//   s = sigmoid(x); assert(s, device=cpu); y = x * s   -->   assert(x, device=cpu); y = silu(x)

#ifndef FXIR_PASSES_REWRITE_INTERNAL_CHECKS_H_
#define FXIR_PASSES_REWRITE_INTERNAL_CHECKS_H_

#include <optional>
#include <vector>

#include "fxir/passes/rewrite/internal/matcher.h"

namespace fxir::internal {

struct MovedCheck {
  Node* check;
  Node* subject;  // An input or an output of the match.
  std::vector<Kwarg> conditions;
};

// Nothing if some condition can neither go nor move. The replacement is to go before `point`.
std::optional<std::vector<MovedCheck>> FindMovedChecks(const Candidate& candidate,
                                                       const Node* point, SweepState& sweep,
                                                       ProvedFacts& facts, Reason& reason);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_CHECKS_H_
