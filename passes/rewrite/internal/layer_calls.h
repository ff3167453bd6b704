// The calls of a class of layer in graphs where only the module scope still knows of them.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_LAYER_CALLS_H_
#define FXIR_PASSES_REWRITE_INTERNAL_LAYER_CALLS_H_

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/scope.h"
#include "fxir/passes/internal/edit/sweep_state.h"

namespace fxir::internal {

// In the open metadata of a node that has a matched node's scope: the rule that made it. Such a
// node is no longer what its scope says, so it is never matched by class.
inline constexpr std::string_view kRewrittenKey = "rewritten_by";

struct LayerCall {
  std::string path;
  std::vector<Node*> nodes;  // In graph order, and without asserts on metadata.
  Node* result = nullptr;    // The last one that is used outside, or else the last.
};

class LayerCalls {
 public:
  explicit LayerCalls(SweepState& sweep) : sweep_(sweep) {}

  // The innermost call of a layer of class `type` that `node` is part of, or null. The first
  // question about a class takes O(size).
  const LayerCall* Around(const Node* node, const std::string& type);

  // What the call uses of the rest of the graph, in order, but for weights and sizes.
  std::vector<Node*> InputsOf(const LayerCall& call);

 private:
  using Index = absl::flat_hash_map<const Node*, const LayerCall*>;

  Index Find(const std::string& type);

  SweepState& sweep_;
  std::optional<ModuleCalls> scopes_;
  std::deque<LayerCall> calls_;
  std::map<std::string, Index> by_type_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_LAYER_CALLS_H_
