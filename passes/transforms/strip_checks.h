// Removes the checks that a backend cannot run, and that its caller is trusted to have met.

#ifndef FXIR_PASSES_TRANSFORMS_STRIP_CHECKS_H_
#define FXIR_PASSES_TRANSFORMS_STRIP_CHECKS_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Erases export's guards, the asserts on sizes, dtypes and ranges, and the calls that only fed
// them, in nested graphs too. An assert on a tensor's elements stays. Counts what it removed.
// O(size).
//
// The contract stays as it is, and later passes rely on it, but nothing enforces it any more.
PassResult StripChecks(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_STRIP_CHECKS_H_
