// A call that writes, taken apart into calls that compute and the assignments that remain:
//
//   r = x.add_(y)   -->   v = add(x, y);  x <- v;  r is x

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FUNCTIONAL_FORM_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FUNCTIONAL_FORM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/context.h"

namespace fxir::internal::lowering {

// What is promised of a value that is assigned. But for the first, it is a new tensor.
enum class Fit : uint8_t {
  kBroadcasts,  // Any tensor that `copy_` takes.
  kResizes,     // The target takes its sizes, as `out=` does.
  kSizes,       // It has the target's sizes.
  kType,        // And its dtype and device.
  kLayout,      // And its strides.
};

struct FunctionalForm {
  struct Assignment {
    Term target;
    Term value;
    Fit fit;
  };

  Term result;  // What stands for the call's, once the assignments are made.
  std::vector<Assignment> assignments{};
  // A new call that no rule knows, and the value to record on it.
  Node* opaque_call = nullptr;
  Value opaque_value{};
};

// Emits the calls that compute. For one that reshapes in place, `result` is the new view. Gives up
// if there is no way.
FunctionalForm FunctionalFormOf(Context& call);

// For Python's `a += b` where `a` is no tensor, and so is not written: `a + b`.
FunctionalForm RebindingFormOf(Context& call);

// For the few operators whose form does not follow from torch's schemas, in irregular_writes.cc.
std::optional<FunctionalForm> IrregularFormOf(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FUNCTIONAL_FORM_H_
