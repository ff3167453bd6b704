// Common subexpression elimination that keeps every effect.

#ifndef FXIR_PASSES_TRANSFORMS_COMMON_SUBEXPRESSIONS_H_
#define FXIR_PASSES_TRANSFORMS_COMMON_SUBEXPRESSIONS_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Replaces each pure node by an earlier one with the same target and arguments, here and in nested
// graphs, and counts them.
//
//   a = x.sin(); b = x.sin(); return a + b   -->   a = x.sin(); return a + a
//
// Both stay if what they read may be written or a mode changed between them, if either's result
// may be written later, or if both are tensors that reach the caller or control flow. O(size).
PassResult EliminateCommonSubexpressions(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_COMMON_SUBEXPRESSIONS_H_
