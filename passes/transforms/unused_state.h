// Clearing the module table of what no node names.

#ifndef FXIR_PASSES_TRANSFORMS_UNUSED_STATE_H_
#define FXIR_PASSES_TRANSFORMS_UNUSED_STATE_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Deletes the submodules, nested graphs, parameters, buffers and plain tensors that no node
// reaches, and counts them. Run EliminateDeadCode first: a dead node still keeps what it names.
//
// A layer that is called stays whole, and so does a graph module whose hooks may read its weights.
// A layer of which only some weights are read keeps None for the others. O(nodes + table).
PassResult RemoveUnusedState(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_UNUSED_STATE_H_
