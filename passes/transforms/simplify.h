// Removes calls that do nothing.

#ifndef FXIR_PASSES_TRANSFORMS_SIMPLIFY_H_
#define FXIR_PASSES_TRANSFORMS_SIMPLIFY_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Removes dropout in eval mode, identity layers, views of a whole tensor and transposes that
// cancel, and copies that nothing, the backward pass included, can tell from their source. Where
// the contract proves that they change nothing, it also removes reshapes, slices, conversions and
// `x * 1`. The table stays as it is.
//
// Counts the nodes removed. O(size), with nested graphs.
PassResult Simplify(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_SIMPLIFY_H_
