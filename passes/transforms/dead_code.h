// Dead code elimination that keeps every effect.

#ifndef FXIR_PASSES_TRANSFORMS_DEAD_CODE_H_
#define FXIR_PASSES_TRANSFORMS_DEAD_CODE_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Erases the nodes that nothing observes, here and in nested graphs, and counts them.
//
//   a = x.cos(); a.mul_(2); x[0].zero_(); return x   -->   x[0].zero_(); return x
//
// Placeholders stay, and so do random draws, checks, changes of mode, unknown calls, and each write
// that a later node or the caller may see. The module table is left alone. O(size).
PassResult EliminateDeadCode(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_DEAD_CODE_H_
