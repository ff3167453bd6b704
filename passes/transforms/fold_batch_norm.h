// Folds batch norm into the weights of the layer before it.

#ifndef FXIR_PASSES_TRANSFORMS_FOLD_BATCH_NORM_H_
#define FXIR_PASSES_TRANSFORMS_FOLD_BATCH_NORM_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Removes each batch norm in eval mode that is the only user of a convolution or linear layer, as
// layers, functions or ATen operators. The new weights are computed in double precision, and
// results differ by rounding. They take the place of the old ones, unless something else uses
// those; the batch norms' own stay in the table for RemoveUnusedState.
//
// It leaves alone weights that are inputs, have no data or may be written, and a batch norm whose
// channels are not provably the layer's: after Linear or Conv1d that takes a known rank. Where
// only the recorded examples show that rank, it adds an assert.
//
// Counts the batch norms removed. O(size + weights), with nested graphs.
PassResult FoldBatchNorm(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_FOLD_BATCH_NORM_H_
