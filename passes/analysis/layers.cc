// Assigns nodes to layers, then carries forward, through the operators between them, which layers
// each value comes from.

#include "fxir/passes/analysis/layers.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/layers/layer_flow.h"

namespace fxir {
namespace {

// Sets of layers. A residual stream's set grows at each step, so a large union is not copied: it
// points to its parts, and is only spelled out for a layer that reads it.
class LayerSets {
 public:
  using Id = uint32_t;
  static constexpr Id kEmpty = 0;

  Id Single(uint32_t layer) { return Add({.layers = {layer}}); }

  Id Union(Id a, Id b) {
    if (a == kEmpty || a == b) return b;
    if (b == kEmpty) return a;
    if (!IsSmall(a) || !IsSmall(b)) return Add({.parts = {a, b}});
    std::vector<uint32_t> layers;
    std::ranges::set_union(sets_[a].layers, sets_[b].layers, std::back_inserter(layers));
    if (layers.size() == sets_[a].layers.size()) return a;
    if (layers.size() == sets_[b].layers.size()) return b;
    return Add({.layers = std::move(layers)});
  }

  // Sorted. The set keeps the list, so the next search that reaches it stops there.
  const std::vector<uint32_t>& Members(Id id) {
    if (sets_[id].parts.empty()) return sets_[id].layers;
    std::vector<uint32_t> layers;
    std::vector<Id> pending = {id};
    while (!pending.empty()) {
      Set& set = sets_[pending.back()];
      pending.pop_back();
      if (std::exchange(set.searched_for, id) == id) continue;
      layers.insert(layers.end(), set.layers.begin(), set.layers.end());
      pending.insert(pending.end(), set.parts.begin(), set.parts.end());
    }
    std::ranges::sort(layers);
    layers.erase(std::unique(layers.begin(), layers.end()), layers.end());
    sets_[id] = {.layers = std::move(layers)};
    return sets_[id].layers;
  }

 private:
  static constexpr size_t kSmall = 16;

  struct Set {
    std::vector<uint32_t> layers{};
    std::vector<Id> parts{};
    Id searched_for = kEmpty;
  };

  bool IsSmall(Id id) const { return sets_[id].parts.empty() && sets_[id].layers.size() <= kSmall; }

  Id Add(Set set) {
    sets_.push_back(std::move(set));
    return sets_.size() - 1;
  }

  std::vector<Set> sets_{1};
};

NodeMap<Value> ValuesIfAny(const GraphModule& module, const ShapeOptions& options) {
  try {
    return InferShapes(module, options).values;
  } catch (const Error& error) {
    if (!internal::OnlyShapesAreLost(error, options)) throw;
    return {};
  }
}

// An LSTM's `(y, (h, c))` is three results, as it is where the front end looks inside.
void AddLeaves(const Value& value, std::vector<Value>& out) {
  for (const Value& item : value.items()) AddLeaves(item, out);
  if (!value.is_sequence() && !(value.is_scalar() && value.scalar().is_none()))
    out.push_back(value);
}

class LayerFinder {
 public:
  LayerFinder(const GraphModule& module, const LayerOptions& options)
      : options_(options),
        flat_(module),
        graph_(flat_.get().graph()),
        calls_(graph_),
        flow_(graph_, calls_),
        values_(ValuesIfAny(flat_.get(), options.shapes)) {}

  std::vector<Layer> Run() {
    AssignNodes();
    Link();
    for (uint32_t index = 0; index < layers_.size(); ++index) Describe(index);
    return std::move(layers_);
  }

 private:
  void AssignNodes() {
    CallResolver resolver(graph_);
    std::vector<std::optional<uint32_t>> by_call(calls_.all().size());
    for (Node* node : graph_.nodes()) {
      if (!node->is_call() || !flow_.IsData(node)) continue;
      if (const auto* call = internal::LayerOf(node, calls_, options_.depth, options_.expand)) {
        std::optional<uint32_t>& index = by_call[call->index];
        if (!index) index = AddLayer(call->id(), call->type);
        layer_of_[node] = index;
      } else if (options_.operators) {
        layer_of_[node] = AddLayer(internal::Cat("%", node->name()),
                                   internal::OperatorName(resolver.Resolve(node)));
      } else {
        continue;
      }
      layers_[*layer_of_[node]].nodes.push_back(node);
    }
  }

  uint32_t AddLayer(std::string id, std::string type) {
    layers_.push_back({.id = std::move(id), .type = std::move(type)});
    return layers_.size() - 1;
  }

  void Link() {
    LayerSets sets;
    std::vector<LayerSets::Id> own;
    for (uint32_t index = 0; index < layers_.size(); ++index) own.push_back(sets.Single(index));
    std::vector<LayerSets::Id> read(layers_.size(), LayerSets::kEmpty);
    NodeMap<LayerSets::Id> comes_from(graph_);
    for (const Node* node : graph_.nodes()) {
      const std::optional<uint32_t> layer = layer_of_[node];
      LayerSets::Id& set = layer ? read[*layer] : comes_from[node];
      for (const Node* source : flow_.SourcesOf(node)) set = sets.Union(set, comes_from[source]);
      if (layer) comes_from[node] = own[*layer];
    }
    size_t links = 0;
    for (uint32_t index = 0; index < layers_.size(); ++index) {
      const std::vector<uint32_t>& sources = sets.Members(read[index]);
      if ((links += sources.size()) > kMaxNodes) RefuseLinks();
      for (const uint32_t source : sources) {
        if (source == index) continue;
        layers_[index].inputs.push_back(layers_[source].id);
        layers_[source].outputs.push_back(layers_[index].id);
      }
    }
  }

  [[noreturn]] static void RefuseLinks() {
    throw Error(ErrorCode::kLimitExceeded,
                internal::Cat("the layers have more than ", kMaxNodes,
                              " links; list the operators between them, or limit the depth"));
  }

  // Fills in the values, and turns `nodes` into the original graph's.
  void Describe(uint32_t index) {
    Layer& layer = layers_[index];
    const auto is_inside = [&](const Node* node) { return layer_of_[node] == index; };
    absl::flat_hash_set<const Node*> seen;
    for (const Node* node : layer.nodes) {
      for (const Node* input : node->inputs()) {
        if (flow_.IsData(input) && !is_inside(input) && seen.insert(input).second) {
          AddLeaves(values_[input], layer.arguments);
        }
      }
    }
    for (const Node* result : flow_.ResultsOf(layer.nodes, is_inside)) {
      AddLeaves(values_[result], layer.results);
    }
    for (Node*& node : layer.nodes) node = flat_.Original(node);
    layer.nodes.erase(std::unique(layer.nodes.begin(), layer.nodes.end()), layer.nodes.end());
  }

  const LayerOptions& options_;
  const internal::FlatModule flat_;
  const Graph& graph_;
  const ModuleCalls calls_;
  const internal::DataFlow flow_;
  const NodeMap<Value> values_;
  NodeMap<std::optional<uint32_t>> layer_of_;
  std::vector<Layer> layers_;
};

}  // namespace

std::vector<Layer> FindLayers(const GraphModule& module, const LayerOptions& options) {
  if (options.depth < 0) {
    throw Error(ErrorCode::kInvalidArgument, internal::Cat("the depth is ", options.depth,
                                                           "; give 1 or more, or 0 for no limit"));
  }
  return LayerFinder(module, options).Run();
}

}  // namespace fxir
