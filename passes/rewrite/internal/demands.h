// What a replacement's calls demand of their arguments.
//
// An input of a pattern captures anything: `a + b` also matches `n + 1`, and `linear(a, w, b)` a
// layer without a bias. `a.add(b)` then needs a tensor where there is a number, and `a @ w + b`
// where there is None.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_DEMANDS_H_
#define FXIR_PASSES_REWRITE_INTERNAL_DEMANDS_H_

#include <vector>

#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir::internal {

// One argument of one call, and the kinds of value that it may be.
struct Demand {
  const Node* call;
  Arg argument;
  bool takes_tensor = true;
  bool takes_number = true;
  bool takes_sequence = true;
  bool takes_none = true;
  // A number will do only beside a tensor: `torch.add(2, n)` is no number, as `2 + n` is.
  bool needs_some_tensor = false;
};

// Those of the calls of `body`, which is the graph of `sweep`, that rule anything out.
std::vector<Demand> DemandsOf(SweepState& body);

// Python's arithmetic among the calls of `body`, in order. From numbers alone it gives a number.
std::vector<const Node*> ArithmeticOf(SweepState& body);

// Whether `value`, a constant or a node of the graph of `sweep`, is not known to fail `demand`.
bool Meets(const Arg& value, const Demand& demand, SweepState& sweep);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_DEMANDS_H_
