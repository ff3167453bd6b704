// Computes what depends on no input once, and keeps it as weights. See docs/lowering.md.

#ifndef FXIR_PASSES_TRANSFORMS_FOLD_CONSTANTS_H_
#define FXIR_PASSES_TRANSFORMS_FOLD_CONSTANTS_H_

#include <cstddef>
#include <memory>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"
#include "fxir/passes/transforms/evaluator.h"

namespace fxir {

struct FoldConstantsOptions {
  // By how much one result may grow the model. The weights that it makes unused count against its
  // size, and a view of a weight has none.
  size_t max_bytes = size_t{1} << 20;
  // Leaves alone what depends on a weight that requires a gradient. Otherwise such a weight is
  // taken as fixed, and gets no gradient through the calls that were folded.
  bool keep_gradients = false;
  std::shared_ptr<Evaluator> evaluator{};  // If null, the default one.
};

// Replaces each constant result that the rest of a graph uses by a new buffer or a number, and
// erases the calls that only served to compute it. The old weights stay, for RemoveUnusedState.
//
//   w = get_attr[fc.weight]; t = w.t(); mm(x, t)   -->   t = get_attr[folded_t]; mm(x, t)
//
// It leaves random draws, uninitialised tensors, and what is written or returned. Counts the calls
// that went, and notes those that it could not compute or that are too large. O(size), beside the
// arithmetic. If a weight cannot be read it throws, and changes nothing.
PassResult FoldConstants(GraphModule& module, const FoldConstantsOptions& options = {});

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_FOLD_CONSTANTS_H_
