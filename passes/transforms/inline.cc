// Inlines into each graph that can still run, then takes the inlined graphs out of the table.

#include "fxir/passes/transforms/inline.h"

#include <vector>

#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/internal/edit/inliner.h"
#include "fxir/passes/transforms/internal/live_graphs.h"

namespace fxir {

PassResult InlineGraphs(GraphModule& module) {
  module.Lint();
  std::vector<const Module*> callees;
  internal::ForEachLiveGraph(module, [&](GraphModule& graph) {
    const internal::Inlined inlined = internal::InlineCalls(graph, internal::Regions::kKeep);
    callees.insert(callees.end(), inlined.callees.begin(), inlined.callees.end());
  });
  internal::RetireGraphs(module, callees);
  internal::UpdateValues(module);
  return {.changes = callees.size()};
}

}  // namespace fxir
