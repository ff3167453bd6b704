// Which nested graphs can still run, and what becomes of those that were inlined.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_LIVE_GRAPHS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_LIVE_GRAPHS_H_

#include <functional>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Visits `root`, and once each graph that a visited graph names after its visit.
void ForEachLiveGraph(GraphModule& root, const std::function<void(GraphModule&)>& visit);

// Turns each of `callees` that can no longer run into a plain module with the same layers and
// weights, or deletes it if no node reaches into it and its parent has all of those too.
void RetireGraphs(GraphModule& root, const std::vector<const Module*>& callees);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_LIVE_GRAPHS_H_
