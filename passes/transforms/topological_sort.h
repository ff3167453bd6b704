// Putting a graph back in order after edits that left a node ahead of its inputs.

#ifndef FXIR_PASSES_TRANSFORMS_TOPOLOGICAL_SORT_H_
#define FXIR_PASSES_TRANSFORMS_TOPOLOGICAL_SORT_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Moves each node that is ahead of an input to just behind it, and the output to the end, here and
// in nested graphs. Counts the nodes that had to wait. It is stable: a graph in order stays as it
// is, and effects keep their order unless the data flow itself says otherwise.
//
//   b = g(a); c = h(x); a = f(x)   -->   c = h(x); a = f(x); b = g(a)
//
// O(size) for a graph in order, else O(size log size). On a cycle it throws kInvalidGraph, naming
// its nodes, and changes nothing.
PassResult SortTopologically(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_TOPOLOGICAL_SORT_H_
