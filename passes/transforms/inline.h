// Replaces each call of a nested graph by that graph's nodes: the inverse of Split.

#ifndef FXIR_PASSES_TRANSFORMS_INLINE_H_
#define FXIR_PASSES_TRANSFORMS_INLINE_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Inlines call_module nodes at every depth, and counts them. O(size of the result).
//
// A call stays if the nested graph has hooks or a calling convention of its own, or the arguments
// do not fit. A graph that is handed to an operator such as cond stays too, but calls within it
// are inlined. Weights keep their paths: an inlined graph stays in the table as a plain module,
// unless it holds nothing that its parent does not.
//
// Throws kLimitExceeded, before it edits a graph, if that graph would pass kMaxNodes.
PassResult InlineGraphs(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_INLINE_H_
