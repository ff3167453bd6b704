// Telling in-place calls without the operator table, which the IR cannot see.

#ifndef FXIR_IR_INTERNAL_RESHAPES_H_
#define FXIR_IR_INTERNAL_RESHAPES_H_

#include "fxir/ir/node.h"

namespace fxir::internal {

// Whether the call is named as torch names those that write their first operand: `t_`, or
// `torch.ops.aten.t_.default`. This proves nothing, but rules out most calls quickly.
bool HasInPlaceName(const Node* call);

// Whether the records show that a call such as `x.t_()` or `f(out=x)` gave `x` another layout.
bool ReshapesAnOperand(const Node* node);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_RESHAPES_H_
