// Assigns nodes to layers. Then it carries forward, through the operators between them, which
// layers each value comes from, and backward which it goes to.

#include "fxir/passes/analysis/layers.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/passes/analysis/internal/layers/layer_flow.h"
#include "fxir/passes/analysis/internal/layers/layer_sets.h"
#include "fxir/passes/internal/edit/nodes.h"

namespace fxir {
namespace {

using internal::LayerSets;

// For each layer, the set of those that it reads and the set of those that read it.
struct Links {
  explicit Links(uint32_t layers) : sets(layers), inputs(layers), outputs(layers) {}

  LayerSets sets;
  std::vector<LayerSets::Set> inputs;
  std::vector<LayerSets::Set> outputs;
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

  std::pair<std::vector<Layer>, Links> Run() {
    AssignNodes();
    Links links = Link();
    for (uint32_t index = 0; index < layers_.size(); ++index) Describe(index);
    return {std::move(layers_), std::move(links)};
  }

 private:
  void AssignNodes() {
    CallResolver resolver(graph_);
    const internal::EnclosingLayers enclosing(graph_, calls_);
    std::vector<std::optional<uint32_t>> by_call(calls_.all().size());
    for (Node* node : graph_.nodes()) {
      if (!node->is_call() || !flow_.IsData(node)) continue;
      if (const auto* call = enclosing.Of(node, options_.depth, options_.expand)) {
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

  Links Link() {
    Links links(layers_.size());
    // Adds to the set of `to`, or of its layer, the layers that `from` stands for.
    const auto pass_on = [&](const Node* from, const Node* to, NodeMap<LayerSets::Set>& by_node,
                             std::vector<LayerSets::Set>& by_layer) {
      const std::optional<uint32_t> source = layer_of_[from];
      const std::optional<uint32_t> target = layer_of_[to];
      if (source && source == target) return;
      LayerSets::Set& set = target ? by_layer[*target] : by_node[to];
      set = links.sets.Union(set, source ? LayerSets::Single(*source) : by_node[from]);
    };
    NodeMap<LayerSets::Set> comes_from(graph_);
    for (const Node* node : graph_.nodes()) {
      if (node->op() == Op::kOutput) continue;
      for (const Node* source : flow_.SourcesOf(node))
        pass_on(source, node, comes_from, links.inputs);
    }
    NodeMap<LayerSets::Set> goes_to(graph_);
    for (const Node* node : graph_.nodes().reversed()) {
      for (const Node* source : flow_.SourcesOf(node)) {
        if (source->is_call()) pass_on(node, source, goes_to, links.outputs);
      }
    }
    return links;
  }

  // Fills in the values, and turns `nodes` into the original graph's.
  void Describe(uint32_t index) {
    Layer& layer = layers_[index];
    const auto is_inside = [&](const Node* node) { return layer_of_[node] == index; };
    absl::flat_hash_set<const Node*> seen;
    absl::flat_hash_set<std::pair<const Node*, int64_t>> seen_items;
    for (const Node* node : layer.nodes) {
      for (const Node* input : node->inputs()) {
        if (!flow_.IsData(input) || is_inside(input)) continue;
        // Of a tuple, which may have an item for each time step, only the part that is taken.
        const bool takes_part =
            values_[input].is_sequence() && internal::CallsFunction(node, "operator.getitem");
        const Node* argument = takes_part ? node : input;
        const bool is_new = takes_part && internal::TakesItem(node)
                                ? seen_items.emplace(input, node->arg(1).as_int()).second
                                : seen.insert(argument).second;
        if (is_new) AddLeaves(values_[argument], layer.arguments);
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

struct LayerGraph::State {
  std::vector<Layer> layers;
  Links links;

  uint32_t Checked(size_t index) const {
    if (index < layers.size()) return static_cast<uint32_t>(index);
    throw Error(ErrorCode::kInvalidArgument,
                internal::Cat("there are ", layers.size(), " layers, so none at ", index));
  }
};

LayerGraph::LayerGraph(const GraphModule& module, const LayerOptions& options) {
  if (options.depth < 0) {
    throw Error(ErrorCode::kInvalidArgument, internal::Cat("the depth is ", options.depth,
                                                           "; give 1 or more, or 0 for no limit"));
  }
  auto [layers, links] = LayerFinder(module, options).Run();
  state_ = std::make_shared<State>(State{std::move(layers), std::move(links)});
}

std::span<const Layer> LayerGraph::layers() const { return state_->layers; }

std::vector<size_t> LayerGraph::InputsOf(size_t index, size_t most) const {
  const uint32_t layer = state_->Checked(index);
  return state_->links.sets.Members(state_->links.inputs[layer], layer, most);
}

std::vector<size_t> LayerGraph::OutputsOf(size_t index) const {
  const uint32_t layer = state_->Checked(index);
  return state_->links.sets.Members(state_->links.outputs[layer], layer, SIZE_MAX);
}

size_t LayerGraph::NumInputs(size_t index) const {
  const uint32_t layer = state_->Checked(index);
  return state_->links.sets.Count(state_->links.inputs[layer], layer);
}

std::vector<Layer> FindLayers(const GraphModule& module, const LayerOptions& options) {
  const LayerGraph graph(module, options);
  std::vector<Layer>& layers = graph.state_->layers;
  size_t links = 0;
  for (size_t index = 0; index < layers.size(); ++index) links += graph.NumInputs(index);
  if (links > kMaxNodes) {
    throw Error(ErrorCode::kLimitExceeded,
                internal::Cat("the layers have more than ", kMaxNodes,
                              " links; list the operators between them, or limit the depth"));
  }
  for (size_t index = 0; index < layers.size(); ++index) {
    for (const size_t source : graph.InputsOf(index)) {
      layers[index].inputs.push_back(layers[source].id);
      layers[source].outputs.push_back(layers[index].id);
    }
  }
  return std::move(layers);
}

}  // namespace fxir
