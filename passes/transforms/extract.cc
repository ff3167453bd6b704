// Works on a flat copy: finds each layer's results, copies those that will be overwritten, returns
// them, and erases what they do not depend on.

#include "fxir/passes/transforms/extract.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/alias/value_kinds.h"
#include "fxir/passes/analysis/internal/layers/layer_results.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/internal/edit/inliner.h"
#include "fxir/passes/transforms/internal/live_graphs.h"
#include "fxir/passes/transforms/internal/new_start.h"
#include "fxir/passes/transforms/unused_state.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::DataFlow;
using internal::IsWithin;

struct Wanted {
  std::string id;
  const ModuleCall* call = nullptr;  // Null for an operator.
  std::vector<Node*> nodes{};
  internal::LayerResult result{};
};

[[noreturn]] void RefuseId(const std::string& id, const Graph& graph, const ModuleCalls& calls) {
  std::vector<std::string> known;
  for (const ModuleCall& call : calls.all()) known.push_back(call.id());
  for (const Node* node : graph.nodes()) {
    if (node->is_call() && calls.Of(node) == nullptr)
      known.push_back(internal::Cat("%", node->name()));
  }
  std::erase(known, id);  // A module that only checks its input has no result.
  const std::string nearest = internal::DidYouMean(id, known);
  throw Error(ErrorCode::kNotFound,
              Cat("cannot extract '", id, "': no layer has that id",
                  nearest.empty() ? "; `fxir layers` and fxir.layers list them" : nearest));
}

std::vector<Wanted> FindWanted(const Graph& graph, const ModuleCalls& calls, const DataFlow& flow,
                               const std::vector<std::string>& ids) {
  std::vector<Wanted> wanted;
  absl::flat_hash_map<std::string, size_t> by_id;
  for (const std::string& id : ids) {
    if (by_id.try_emplace(id, wanted.size()).second) wanted.push_back({id});
  }
  const auto find = [&](const std::string& id) {
    const auto found = by_id.find(id);
    return found == by_id.end() ? nullptr : &wanted[found->second];
  };
  std::vector<std::vector<Wanted*>> by_call(calls.all().size());
  // A module that has several paths also answers to the one by which it was reached.
  for (const bool is_recorded : {false, true}) {
    for (const ModuleCall& call : calls.all()) {
      Wanted* entry = find(is_recorded ? call.recorded_id : call.id());
      if (entry == nullptr || entry->call != nullptr) continue;
      entry->call = &call;
      by_call[call.index].push_back(entry);
    }
  }
  for (Node* node : graph.nodes()) {
    if (!node->is_call()) continue;
    if (Wanted* entry = find(internal::Cat("%", node->name()));
        entry != nullptr && entry->call == nullptr) {
      entry->nodes = {node};
    }
    if (!flow.IsData(node)) continue;
    for (const ModuleCall* call = calls.Of(node); call != nullptr; call = call->parent) {
      for (Wanted* entry : by_call[call->index]) entry->nodes.push_back(node);
    }
  }
  const internal::LayerResults results(graph, calls, flow);
  for (Wanted& entry : wanted) {
    if (entry.nodes.empty()) RefuseId(entry.id, graph, calls);
    entry.result = results.Of(entry.call, entry.nodes);
  }
  return wanted;
}

// Where `result` has its final value: after the layer's last node, or if a pass has moved other
// nodes in between, before the first of them that uses it.
Node* LastBeforeUse(Node* result, const Wanted& layer, const ModuleCalls& calls) {
  Node* last = layer.nodes.back();
  for (Node* user : result->users()) {
    if (!IsWithin(calls.Of(user), layer.call) && user->IsBefore(last) &&
        layer.nodes.front()->IsBefore(user))
      last = user->prev();
  }
  return last;
}

// Replaces each result that may be overwritten by a `clone()` of it. Returns the copies of those
// that may be no tensors.
std::vector<Node*> CopyOverwritten(Graph& graph, const ModuleCalls& calls,
                                   std::vector<Wanted>& wanted) {
  struct Plan {
    Node** result;
    Node* after;
    bool is_tensor;
  };
  std::vector<Plan> plans;
  const EffectAnalysis effects(graph);
  internal::Resolver resolver(graph);
  const internal::ValueKinds kinds(resolver);
  for (Wanted& layer : wanted) {
    for (Node*& result : layer.result.nodes) {
      if (result->value().is_scalar() || !effects.IsWrittenAfter(result, result)) continue;
      plans.push_back({&result, LastBeforeUse(result, layer, calls), kinds[result].is_tensor});
    }
  }
  std::vector<Node*> doubtful;
  for (const Plan& plan : plans) {
    const InsertionScope scope = graph.InsertingAfter(plan.after);
    const Meta meta = {.value = (*plan.result)->value(),
                       .value_key = (*plan.result)->meta().value_key};
    *plan.result = graph.CallMethod("clone", {*plan.result});
    (*plan.result)->SetMeta(meta);
    if (!plan.is_tensor) doubtful.push_back(*plan.result);
  }
  return doubtful;
}

// Copies the tensors within a value of any kind. The effect analysis does not know this call, so
// `clone()` stands for it until that has run.
void CloneEachTensor(Node* copy) {
  copy->SetTarget(Op::kCallFunction, "torch.utils._pytree.tree_map_only");
  copy->SetArgs({Arg::Class("torch.Tensor"), Arg::Function("torch.clone"), copy->arg(0)});
}

void ReturnResults(GraphModule& module, const std::vector<Wanted>& wanted) {
  std::vector<Dict::Entry> entries;
  for (const Wanted& layer : wanted) entries.emplace_back(layer.id, layer.result.Assemble());
  Graph& graph = module.graph();
  Node* output = graph.output_node() != nullptr ? graph.output_node() : graph.Output(nullptr);
  output->SetArgs({Dict(std::span<const Dict::Entry>(entries))});
  output->SetMeta({});
  module.set_output_specs({});
  CallingConvention convention = module.convention();
  convention.out_spec.reset();
  module.set_convention(std::move(convention));
}

std::vector<internal::Cut> CutsAfter(const std::vector<Wanted>& layers) {
  std::vector<internal::Cut> cuts;
  for (const Wanted& layer : layers) {
    for (Node* node : layer.result.nodes) cuts.push_back({layer.id, node, layer.nodes});
  }
  return cuts;
}

bool PassesSomethingOn(Dependency::Kind kind) {
  return kind != Dependency::Kind::kWriteAfterRead && kind != Dependency::Kind::kCheck &&
         kind != Dependency::Kind::kModeLeft;
}

// The nodes that the output's arguments depend on, by data or by effect. Every known change of mode
// stays too, so that one that is entered is also left. Of what led to a new `start`, only known
// writes can still matter.
NodeMap<bool> FindNeeded(const Graph& graph, const internal::NewStart* start) {
  const EffectAnalysis effects(graph);
  const std::vector<Dependency> dependencies = effects.Dependencies();
  auto dependency = dependencies.rbegin();
  NodeMap<bool> needed(graph);
  NodeMap<bool> for_result(graph);
  for (const Node* node : graph.nodes().reversed()) {
    const Effects& own = effects.EffectsOf(node);
    if (!node->is_call())
      needed[node] |=
          node->op() != Op::kGetAttr && (start == nullptr || node->op() != Op::kPlaceholder);
    needed[node] |= for_result[node] || (own.changes_modes && !own.unknown);
    for (const Node* input : node->inputs()) {
      needed[input] |= needed[node];
      for_result[input] |= for_result[node] || node->op() == Op::kOutput;
    }
    for (; dependency != dependencies.rend() && dependency->after == node; ++dependency) {
      const Node* before = dependency->before;
      const bool is_cut_off =
          start != nullptr && start->IsBeforeCut(before) &&
          (dependency->kind == Dependency::Kind::kRandom || effects.EffectsOf(before).unknown);
      for_result[before] |= for_result[node] && PassesSomethingOn(dependency->kind) && !is_cut_off;
    }
  }
  return needed;
}

bool IsScalar(const Node* node) { return node->value().is_scalar(); }

// Keeps each check that costs only arithmetic on the sizes of what is computed anyway.
void KeepCheapChecks(const Graph& graph, NodeMap<bool>& needed) {
  const DataFlow flow(graph, ModuleCalls(graph));
  NodeMap<bool> is_cheap(graph);
  const auto is_at_hand = [&](const Node* node) { return needed[node] || is_cheap[node]; };
  for (const Node* node : graph.nodes()) {
    const bool is_small =
        !flow.IsData(node) || (IsScalar(node) && std::ranges::all_of(node->inputs(), IsScalar));
    is_cheap[node] = node->is_call() && is_small && std::ranges::all_of(node->inputs(), is_at_hand);
  }
  for (const Node* node : graph.nodes().reversed()) {
    needed[node] |= is_cheap[node] && flow.CategoryOf(node) == DataFlow::Category::kControl;
    for (const Node* input : node->inputs()) needed[input] |= needed[node];
  }
}

void EraseUnneeded(Graph& graph, const std::vector<Node*>& doubtful_copies,
                   const internal::NewStart* start) {
  NodeMap<bool> needed = FindNeeded(graph, start);
  KeepCheapChecks(graph, needed);
  for (Node* node : graph.nodes().reversed()) {
    if (!needed[node] && node->op() != Op::kPlaceholder) graph.EraseNode(node);
  }
  for (Node* copy : doubtful_copies) CloneEachTensor(copy);
}

}  // namespace

std::shared_ptr<GraphModule> Extract(const GraphModule& module, const std::vector<std::string>& ids,
                                     const ExtractOptions& options) {
  if (ids.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "cannot extract: no layer is named; give at least one id");
  }
  module.Lint();
  std::shared_ptr<GraphModule> result = module.Clone();
  internal::UpdateValues(*result);
  Graph& graph = result->graph();
  const internal::Inlined inlined = internal::InlineCalls(*result, internal::Regions::kInline);
  const ModuleCalls calls(graph);
  const DataFlow flow(graph, calls);
  std::vector<Wanted> wanted = FindWanted(graph, calls, flow, ids);
  const std::vector<Wanted> given = FindWanted(graph, calls, flow, options.after);
  const std::vector<Node*> doubtful_copies = CopyOverwritten(graph, calls, wanted);
  ReturnResults(*result, wanted);
  std::optional<internal::NewStart> start;
  if (!given.empty()) start.emplace(*result, CutsAfter(given));
  EraseUnneeded(graph, doubtful_copies, start ? &*start : nullptr);
  if (start) start->Finish();
  internal::RetireGraphs(*result, inlined.callees);
  RemoveUnusedState(*result);
  internal::UpdateValues(*result);
  return result;
}

}  // namespace fxir
