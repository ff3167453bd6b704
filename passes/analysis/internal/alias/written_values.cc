#include "fxir/passes/analysis/internal/alias/written_values.h"

namespace fxir::internal {

NodeMap<bool> FindWrittenValues(const Graph& graph, const EffectAnalysis& effects) {
  NodeMap<bool> is_written(graph);
  for (const Node* node : graph.nodes().reversed()) {
    if (!effects.EffectsOf(node).writes && !is_written[node]) continue;
    for (const Node* input : effects.WrittenInputs(node)) is_written[input] = true;
    for (const Node* input : effects.AliasedInputs(node)) is_written[input] = true;
  }
  return is_written;
}

}  // namespace fxir::internal
