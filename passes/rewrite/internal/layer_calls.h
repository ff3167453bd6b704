// The calls of a class of layer in graphs where only the module scope still knows of them.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_LAYER_CALLS_H_
#define FXIR_PASSES_REWRITE_INTERNAL_LAYER_CALLS_H_

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/scope.h"
#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir::internal {

// In the open metadata of a node that has a matched node's scope: the rule that made it. Such a
// node is no longer what its scope says, so it is never matched by class.
inline constexpr std::string_view kRewrittenKey = "rewritten_by";

// The parameters by which ATen's operators take a layer's weights.
inline constexpr std::string_view kWeightParameters[] = {"weight", "bias", "running_mean",
                                                         "running_var"};

struct LayerCall {
  std::string path;
  std::vector<Node*> nodes;  // In graph order, and without asserts on metadata.
  Node* result = nullptr;    // The last one that is used outside, or else the last.
  bool is_whole = true;      // False if some of its work is done elsewhere.
};

// Which graphs of a module have nodes of each call of a layer. A region or a split spreads one call
// over several.
class ScopeIndex {
 public:
  explicit ScopeIndex(const GraphModule& root) : root_(root) {}

  // For a call in `graph`. Empty if the module has no other graph. The first question takes O(size
  // of the module).
  const std::vector<const Graph*>& GraphsOf(const Graph& graph, const ModuleCall& call);

 private:
  // A model, as in `models_`, and a call's class and id within it.
  using Key = std::tuple<const Graph*, std::string, std::string>;

  void Add(const Graph& graph);

  const GraphModule& root_;
  bool is_built_ = false;
  // For each graph, the one at which its scopes start: a submodule that was captured on its own, or
  // null for the outermost.
  absl::flat_hash_map<const Graph*, const Graph*> models_;
  absl::flat_hash_map<Key, std::vector<const Graph*>> graphs_;
};

class LayerCalls {
 public:
  LayerCalls(SweepState& sweep, ScopeIndex& index) : sweep_(sweep), index_(index) {}

  // The innermost call of a layer of class `type` that `node` is part of, or null. The first
  // question about a class takes O(size).
  const LayerCall* Around(const Node* node, const std::string& type);

  // What the call uses of the rest of the graph, in order, but for weights and sizes.
  std::vector<Node*> InputsOf(const LayerCall& call);

 private:
  using Index = absl::flat_hash_map<const Node*, const LayerCall*>;

  Index Find(const std::string& type);
  bool IsWhole(const LayerCall& call, const ModuleCall& scope);

  SweepState& sweep_;
  ScopeIndex& index_;
  std::optional<ModuleCalls> scopes_;
  std::deque<LayerCall> calls_;
  std::map<std::string, Index> by_type_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_LAYER_CALLS_H_
