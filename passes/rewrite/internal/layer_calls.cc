// One call of a layer may be many nodes: a decomposed Linear is `t` and `addmm`.

#include "fxir/passes/rewrite/internal/layer_calls.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/internal/edit/inlined_scopes.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/internal/edit/partial_layers.h"
#include "fxir/passes/internal/edit/spellings.h"

namespace fxir::internal {
namespace {

Node* ResultOf(const std::vector<Node*>& nodes, SweepState& sweep) {
  const absl::flat_hash_set<const Node*> inside(nodes.begin(), nodes.end());
  const auto result = std::find_if(nodes.rbegin(), nodes.rend(), [&](const Node* node) {
    // A size that is read later may be of the result, but is not it.
    return !sweep.KindOf(node).is_number && std::ranges::any_of(node->users(), [&](Node* user) {
      return !inside.contains(user) && AssertedTensor(sweep, user) == nullptr;
    });
  });
  return result != nodes.rend() ? *result : nodes.back();
}

// Export gives such a node the scope of the node in the nested graph that computed the item.
bool TakesResultOfGraph(const Node* node) {
  return TakesItem(node) && !GraphsCalledBy(node->operand(0)).empty();
}

void AddCalledGraphs(const Node* node, absl::flat_hash_set<const Graph*>& graphs) {
  for (const GraphModule* callee : GraphsCalledBy(node)) {
    if (!graphs.insert(&callee->graph()).second) continue;
    for (const Node* inner : callee->graph().nodes()) AddCalledGraphs(inner, graphs);
  }
}

}  // namespace

const std::vector<const Graph*>& ScopeIndex::GraphsOf(const Graph& graph, const ModuleCall& call) {
  if (!std::exchange(is_built_, true)) {
    std::vector<const Graph*> all;  // Each comes before those that it calls.
    root_.ForEachGraph(
        [&](const std::string&, const GraphModule& each) { all.push_back(&each.graph()); });
    if (all.size() == 1) all.clear();
    for (const Graph* each : all) Add(*each);
  }
  return graphs_[{models_[&graph], call.type, call.recorded_id}];
}

void ScopeIndex::Add(const Graph& graph) {
  const Graph* model = models_[&graph];
  const ModuleCalls scopes(graph);
  std::vector<bool> is_listed(scopes.all().size());
  for (const Node* node : graph.nodes()) {
    for (const GraphModule* callee : GraphsCalledBy(node)) {
      // A partition or a region takes its inputs one by one, unlike an exported module.
      const bool is_model = HasOwnScopes(node, *callee) ||
                            callee->convention().kind == CallingConvention::Kind::kPytree;
      models_.try_emplace(&callee->graph(), is_model ? &callee->graph() : model);
    }
    if (TakesResultOfGraph(node)) continue;
    for (const ModuleCall* scope = scopes.Of(node); scope && !is_listed[scope->index];
         scope = scope->parent) {
      is_listed[scope->index] = true;
      graphs_[{model, scope->type, scope->recorded_id}].push_back(&graph);
    }
  }
}

const LayerCall* LayerCalls::Around(const Node* node, const std::string& type) {
  if (node->meta().scope.empty()) return nullptr;
  auto index = by_type_.find(type);
  if (index == by_type_.end()) index = by_type_.emplace(type, Find(type)).first;
  const auto found = index->second.find(node);
  return found != index->second.end() ? found->second : nullptr;
}

LayerCalls::Index LayerCalls::Find(const std::string& type) {
  if (!scopes_) scopes_.emplace(sweep_.graph());
  std::vector<LayerCall*> by_call(scopes_->all().size());
  Index index;
  for (Node* node : sweep_.graph().nodes()) {
    if (AssertedTensor(sweep_, node) != nullptr) continue;
    for (const ModuleCall* scope = scopes_->Of(node); scope != nullptr; scope = scope->parent) {
      if (scope->type != type) continue;
      LayerCall*& call = by_call[scope->index];
      if (TakesResultOfGraph(node) && !index.contains(node->operand(0))) continue;
      if (call == nullptr) call = &calls_.emplace_back(LayerCall{scope->path, {}});
      call->nodes.push_back(node);
      index.emplace(node, call);
    }
  }
  for (const ModuleCall& scope : scopes_->all()) {
    LayerCall* call = by_call[scope.index];
    if (call == nullptr) continue;
    call->result = ResultOf(call->nodes, sweep_);
    call->is_whole = IsWhole(*call, scope);
  }
  return index;
}

// Its nodes in other graphs must be run by its nodes in this one.
bool LayerCalls::IsWhole(const LayerCall& call, const ModuleCall& scope) {
  const auto is_marked = [&](const Node* node) { return IsInPartialLayer(node, scope.type); };
  if (std::ranges::any_of(call.nodes, is_marked)) return false;
  const std::vector<const Graph*>& graphs = index_.GraphsOf(sweep_.graph(), scope);
  absl::flat_hash_set<const Graph*> own = {&sweep_.graph()};
  const auto is_own = [&](const Graph* graph) { return own.contains(graph); };
  if (std::ranges::all_of(graphs, is_own)) return true;
  for (const Node* node : call.nodes) AddCalledGraphs(node, own);
  return std::ranges::all_of(graphs, is_own);
}

std::vector<Node*> LayerCalls::InputsOf(const LayerCall& layer) {
  absl::flat_hash_set<const Node*> seen(layer.nodes.begin(), layer.nodes.end());
  std::vector<Node*> inputs;
  for (const Node* node : layer.nodes) {
    const Call call = sweep_.Resolve(node);
    for (const std::string_view name : kWeightParameters) {
      if (const Arg weight = call.arg(name); weight.is_node()) seen.insert(weight.as_node());
    }
    for (Node* input : node->inputs()) {
      const bool is_data = input->op() != Op::kGetAttr && !sweep_.KindOf(input).is_number;
      if (is_data && seen.insert(input).second) inputs.push_back(input);
    }
  }
  // A spec with no path rests on a name, so it only settles a doubt.
  const bool has_doubt = inputs.size() > 1;
  std::erase_if(inputs, [&](const Node* input) {
    const InputSpec spec = input->input_spec();
    return spec.is_weight() && (has_doubt || !spec.path.empty());
  });
  return inputs;
}

}  // namespace fxir::internal
