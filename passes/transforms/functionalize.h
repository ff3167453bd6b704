// Removes writes from a graph. See docs/lowering.md.

#ifndef FXIR_PASSES_TRANSFORMS_FUNCTIONALIZE_H_
#define FXIR_PASSES_TRANSFORMS_FUNCTIONALIZE_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Replaces each call that is known to write by calls of ATen that do not, in nested graphs too.
// What was written to an input or a weight is copied there just before the output.
//
//   y = x * 2; y[0].relu_(); x.add_(y)
//   -->   y = x * 2; y2 = select_scatter(y, relu(y[0]), 0, 0); copy_(x, add(x, y2))
//
// An input that is written must share no memory with another input or a weight. Counts the calls
// that it replaced. O(size of the result). Throws kUnsupported, naming the node, for a write that
// it cannot remove, and then changes nothing.
PassResult Functionalize(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_FUNCTIONALIZE_H_
