// A stricter lint, which also knows the operators.

#ifndef FXIR_PASSES_ANALYSIS_VERIFY_H_
#define FXIR_PASSES_ANALYSIS_VERIFY_H_

#include "fxir/ir/graph_module.h"

namespace fxir {

// Lints `module`, and checks in it and its nested graphs that
//   - each operator of `torch.ops.aten` or `torch.ops.prims` exists, with the overload that is
//   named;
//   - the arguments of each known operator and layer fit one of its signatures;
//   - the shapes fit together, as far as they are known.
// A function that fxir does not know is no fault. Throws kInvalidGraph, naming the node. O(size).
void Verify(const GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_VERIFY_H_
