// Copies the nodes of nested graphs into the one graph that calls them.

#ifndef FXIR_PASSES_INTERNAL_EDIT_INLINER_H_
#define FXIR_PASSES_INTERNAL_EDIT_INLINER_H_

#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/internal/edit/call_site.h"

namespace fxir::internal {

struct Inlined {
  std::vector<const Module*> callees;  // One for each call, at any depth.
  NodeMap<const Node*> made_for;       // For a new node, the erased call that it is part of.
};

// Edits the graph of `module`, which must lint, and leaves its table alone: the copies reach their
// layers and weights through the nested graphs' paths. Changes nothing if it throws.
Inlined InlineCalls(GraphModule& module, Regions regions);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_INLINER_H_
