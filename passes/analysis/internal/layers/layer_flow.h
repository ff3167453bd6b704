// What the layer graph, its picture and extraction share: one flat graph, the layer that each node
// is in, and where activations flow.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_FLOW_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_FLOW_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/alias/value_kinds.h"
#include "fxir/passes/analysis/scope.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/operators/call.h"

namespace fxir::internal {

// A module with its nested graphs and regions inlined, and with no stale value. It is a copy only
// if the original has any of those.
class FlatModule {
 public:
  explicit FlatModule(const GraphModule& module);

  const GraphModule& get() const { return copy_ ? *copy_ : original_; }

  // The node of the original that `node` is, or runs within.
  Node* Original(Node* node) const { return copy_ ? originals_[node] : node; }

 private:
  const GraphModule& original_;
  std::shared_ptr<GraphModule> copy_;
  NodeMap<Node*> originals_;
};

// Which call counts as the layer of each node, as LayerOptions describes.
class EnclosingLayers {
 public:
  EnclosingLayers(const Graph& graph, const ModuleCalls& calls);  // O(size).

  // Null between layers.
  const ModuleCall* Of(const Node* node, int depth, bool expand) const;

 private:
  // What a call does, as far as it decides whether the call is one layer.
  struct Contents {
    bool computes = false;         // Has nodes of its own, beside those of its children.
    bool uses_weights = false;     // In those.
    bool has_real_child = false;   // One that is no Identity, which only symbolic_trace records.
    bool has_heavy_child = false;  // One with weights or children.
  };

  const ModuleCalls& calls_;
  std::vector<Contents> contents_;  // By call.
};

// Whether `inner` is `outer`, or is made within it. Either may be null, and then it is not.
bool IsWithin(const ModuleCall* inner, const ModuleCall* outer);

// Whether `error` only says that a graph's own shapes are wrong, and the user asked for no others.
// Such a graph still has layers and a picture.
bool OnlyShapesAreLost(const Error& error, const ShapeOptions& options);

// Where activations flow, leaving out weights, size arithmetic and checks.
class DataFlow {
 public:
  enum class Category : uint8_t {
    kData,     // An activation, or the output.
    kWeight,   // Fetched, or lifted to an input.
    kSize,     // Made only from sizes, dtypes and devices.
    kControl,  // A check, or a change of mode.
  };

  DataFlow(const Graph& graph, const ModuleCalls& calls);  // O(size).

  Category CategoryOf(const Node* node) const { return categories_[node]; }
  bool IsData(const Node* node) const { return categories_[node] == Category::kData; }

  // The activations whose elements `node` reads. In place of one that was overwritten since it was
  // made, this has the call that wrote last.
  const NodeList& SourcesOf(const Node* node) const { return sources_[node]; }

  // Those of `nodes`, which are data and in order, that the rest of the graph reads; or else the
  // last one.
  std::vector<Node*> ResultsOf(std::span<Node* const> nodes,
                               const std::function<bool(const Node*)>& is_inside) const;

 private:
  Category Classify(const Call& call, const ValueKind& kind) const;
  bool IsNoOpCastOfInput(const Call& call, const ModuleCalls& calls) const;

  NodeMap<Category> categories_;
  NodeMap<NodeList> sources_;
  // For a cast of a module's input to the same dtype and device, that input. Export uses the cast
  // wherever the model goes on using the input, so the module would seem to return it too.
  NodeMap<Node*> noop_cast_source_;
  bool returns_extras_ = false;  // AOTAutograd adds buffer updates and what backward needs.
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_LAYERS_LAYER_FLOW_H_
