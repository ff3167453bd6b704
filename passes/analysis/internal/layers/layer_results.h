// What a module call returned, in the structure that a forward hook would see.
//
// A front end that looks inside a module records only the calls in it. `fxir.capture` also marks
// the nodes that the module returned, unless that was one tensor and its nodes hand on no other.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_RESULTS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_RESULTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/layers/layer_flow.h"

namespace fxir::internal {

struct LayerResult {
  Arg structure;  // With `...` for each of `nodes`.
  std::vector<Node*> nodes;

  Arg Assemble() const;
};

class LayerResults {
 public:
  LayerResults(const Graph& graph, const ModuleCalls& calls, const DataFlow& flow);  // O(size).

  // `nodes` are the call's own that are data, in order. Without marks, and unless the call is of
  // one of torch.nn's layers with several results, it is what the rest of the graph reads of them:
  // one node, or a flat tuple.
  LayerResult Of(const ModuleCall* call, std::span<Node* const> nodes) const;

 private:
  struct Marks {
    Arg structure;
    std::map<int64_t, Node*> nodes;
  };

  std::optional<LayerResult> Marked(const ModuleCall& call) const;
  std::optional<LayerResult> OfTorchLayer(const ModuleCall& call,
                                          std::span<Node* const> nodes) const;

  const ModuleCalls& calls_;
  const DataFlow& flow_;
  absl::flat_hash_map<std::string, Marks> marks_;  // By recorded id.
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_RESULTS_H_
