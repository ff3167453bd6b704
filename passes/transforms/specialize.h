// Fixes a graph to some sizes of its inputs.

#ifndef FXIR_PASSES_TRANSFORMS_SPECIALIZE_H_
#define FXIR_PASSES_TRANSFORMS_SPECIALIZE_H_

#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// With neither, every input is fixed to its recorded example, with symbols at their hints.
// Otherwise the sizes that they do not determine stay open, and so does one that is given a name.
struct SpecializeOptions {
  Bindings dims{};  // Both as in ShapeOptions.
  std::vector<InputShape> inputs{};
};

// Narrows the contract, and the input checks with it, so that the result refuses other inputs.
// Then replaces the size arithmetic that has become constant, in nested graphs too, drops the
// checks that can no longer fail, and records the new values.
//
// Counts the inputs narrowed and the nodes removed. O(size). Throws as InferShapes does, and
// kInvalidArgument for sizes that the contract or a check refuses; it then changes nothing.
PassResult Specialize(GraphModule& module, const SpecializeOptions& options = {});

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_SPECIALIZE_H_
