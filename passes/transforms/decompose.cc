// Inlines, works out what may be assumed, and hands each graph that can run to the driver.

#include "fxir/passes/transforms/decompose.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/internal/edit/inliner.h"
#include "fxir/passes/internal/lowering/driver.h"
#include "fxir/passes/internal/lowering/unbatch.h"
#include "fxir/passes/operators/operator_info.h"
#include "fxir/passes/transforms/internal/added_checks.h"
#include "fxir/passes/transforms/internal/live_graphs.h"
#include "fxir/passes/transforms/internal/narrowing.h"
#include "fxir/passes/transforms/internal/pinned_inputs.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::lowering::Leftover;
using internal::lowering::Report;

// "add", or "add.Tensor", from any of the ways to write it.
std::string KeyOf(std::string_view name, const internal::Table& table) {
  if (!internal::Consume(name, "aten::")) internal::Consume(name, "aten.");
  std::string base(name);
  std::string overload;
  if (const auto ops = internal::ParseOpsName(name)) {
    base = ops->name;
    overload = ops->overload;
  } else if (const std::string spelled = internal::OperatorSpelledBy(false, name, "") +
                                         internal::OperatorSpelledBy(true, name, "");
             name.find('.') != name.npos && !spelled.empty()) {
    base = spelled;
  } else if (const size_t dot = name.rfind('.');
             dot != name.npos && table.DefinitionOf(name)->spellings.empty()) {
    base = name.substr(0, dot);
    overload = name.substr(dot + 1);
  }
  // An operator of another namespace may be known only by the schema that a graph brings.
  if (base.find("::") == base.npos) {
    const OperatorInfo info = DescribeOperator(base);
    base = info.name;
    const auto is_named = [&](const std::string& each) {
      return each.starts_with(Cat(base, ".", overload, "("));
    };
    if (!overload.empty() && std::ranges::none_of(info.overloads, is_named)) {
      throw Error(ErrorCode::kNotFound, Cat("'", base, "' has no overload '", overload, "'"));
    }
  }
  return overload.empty() ? base : Cat(base, ".", overload);
}

internal::lowering::Options OptionsFor(const DecomposeOptions& options) {
  if (options.keep.empty()) return {};
  const std::shared_ptr<const internal::Table> table = internal::Table::Current();
  absl::flat_hash_set<std::string> keys;
  for (const std::string& name : options.keep) keys.insert(KeyOf(name, *table));
  const auto keeps = [keys = std::move(keys)](const Call& call) {
    return keys.contains(internal::Piece(call.name())) ||
           keys.contains(Cat(call.name(), ".", call.overload()));
  };
  return {keeps, keeps};
}

std::vector<Graph*> LiveGraphs(GraphModule& module) {
  std::vector<Graph*> graphs;
  internal::ForEachLiveGraph(module, [&](GraphModule& each) { graphs.push_back(&each.graph()); });
  return graphs;
}

// Makes each call of a custom autograd function a region that runs its forward graph.
void DropBackwardGraphs(Graph& graph, const internal::lowering::Options& options) {
  CallResolver resolver(graph);
  for (Node* node :
       graph.FindNodes(Op::kCallFunction, "torch.ops.higher_order.autograd_function_apply")) {
    const Call call = resolver.Resolve(node);
    if (node->num_args() < 2 || (options.keeps && options.keeps(call))) continue;
    std::vector<Arg> args = {node->arg(0)};
    for (size_t i = 2; i < node->num_args(); ++i) args.push_back(node->arg(i));
    const Arg backward = node->arg(1);
    const InsertionScope scope = graph.InsertingBefore(node);
    Node* region = graph.CallFunction("torch.ops.higher_order.wrap", args);
    node->ReplaceAllUsesWith(graph.CallFunction("operator.getitem", {region, 0}));
    graph.EraseNode(node);
    if (backward.is_node() && backward.as_node()->op() == Op::kGetAttr &&
        !backward.as_node()->has_users()) {
      graph.EraseNode(backward.as_node());
    }
  }
}

size_t InlineAll(GraphModule& module, const internal::lowering::Options& options) {
  for (Graph* graph : LiveGraphs(module)) DropBackwardGraphs(*graph, options);
  std::vector<const Module*> callees;
  internal::ForEachLiveGraph(module, [&](GraphModule& graph) {
    const internal::Inlined inlined = internal::InlineCalls(graph, internal::Regions::kInline);
    callees.insert(callees.end(), inlined.callees.begin(), inlined.callees.end());
  });
  if (callees.empty()) return 0;
  // What fetched a region's graph would keep that graph alive.
  const absl::flat_hash_set<const Module*> inlined(callees.begin(), callees.end());
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    for (Node* node : each.graph().FindNodes(Op::kGetAttr)) {
      if (!node->has_users() && inlined.contains(each.FindSubmodule(node->target()))) {
        each.graph().EraseNode(node);
      }
    }
  });
  internal::RetireGraphs(module, callees);
  return callees.size();
}

// Inference does not follow a graph such as `flex_attention`'s, and so forgets its inputs' values
// once the caller's operands are replaced. Lowering changes no dtype or size, so they still hold.
void UpdateValuesOfAll(GraphModule& module) {
  std::vector<std::pair<Node*, std::shared_ptr<const Meta>>> inputs;
  std::vector<GraphModule*> graphs;
  internal::ForEachLiveGraph(module, [&](GraphModule& each) { graphs.push_back(&each); });
  for (GraphModule* each : graphs) {
    for (Node* input : each->graph().FindNodes(Op::kPlaceholder)) {
      if (input->meta().value.is_known()) inputs.emplace_back(input, internal::SharedMetaOf(input));
    }
  }
  internal::UpdateValues(module);
  absl::flat_hash_set<const Graph*> restored;
  for (const auto& [input, meta] : inputs) {
    if (input->meta().value.is_known()) continue;
    internal::ShareMeta(input, meta);
    restored.insert(&input->graph());
  }
  for (GraphModule* each : graphs) {
    if (restored.contains(&each->graph())) RecordShapes(*each);
  }
}

Report LowerAll(GraphModule& module, const internal::lowering::Options& options) {
  const std::vector<InputContract> before = internal::ContractsInForce(module);
  const std::vector<InputContract> after = internal::WithRecordedInputs(module, before);
  const internal::AssumedValues values(module, after);
  Report report;
  const auto finish = [&] {
    if (report.changes > 0 && after != before) internal::EnforceContracts(module, before, after);
    UpdateValuesOfAll(module);
  };
  try {
    for (Graph* graph : LiveGraphs(module)) Lower(*graph, values, options, report);
  } catch (...) {
    finish();
    throw;
  }
  finish();
  return report;
}

// The second round, for a module that is lowered but for its regions of vmap.
Report WithoutVmap(GraphModule& module, const internal::lowering::Options& options,
                   size_t changes) {
  Report regions;
  {
    const internal::AssumedValues values(module);
    for (Graph* graph : LiveGraphs(module)) Unbatch(*graph, values, regions);
  }
  UpdateValuesOfAll(module);
  Report report = LowerAll(module, options);
  report.changes += changes + regions.changes;
  absl::flat_hash_map<const Node*, std::string> reasons;
  for (auto& [node, reason] : regions.left) reasons[node] = std::move(reason);
  for (auto& [node, reason] : report.left) {
    if (reasons.contains(node)) reason = reasons[node];
  }
  return report;
}

}  // namespace

std::vector<std::string> DecomposeResult::Notes() const {
  std::map<std::pair<std::string, std::string>, std::vector<const UndecomposedCall*>> groups;
  for (const UndecomposedCall& call : left) groups[{call.name, call.reason}].push_back(&call);
  std::vector<std::string> notes;
  for (const auto& [key, calls] : groups) {
    const UndecomposedCall& first = *calls.front();
    const std::string others = calls.size() > 1 ? Cat(" and ", calls.size() - 1, " more") : "";
    notes.push_back(Cat(first.name, " is left at '", first.graph, first.graph.empty() ? "" : ":",
                        first.node->name(), "'", others, ": ", first.reason));
  }
  return notes;
}

DecomposeResult Decompose(GraphModule& module, const DecomposeOptions& options) {
  const internal::lowering::Options lowering = OptionsFor(options);
  module.Lint();
  size_t changes = InlineAll(module, lowering);
  changes += internal::PinConstantInputs(module);
  internal::UpdateValues(module);
  Report report = LowerAll(module, lowering);
  const auto enters_vmap = [](const Leftover& left) {
    return internal::lowering::EntersVmap(CallResolver(left.node->graph()).Resolve(left.node));
  };
  if (std::ranges::any_of(report.left, enters_vmap))
    report = WithoutVmap(module, lowering, report.changes);

  DecomposeResult result{.changes = changes + report.changes};
  std::erase_if(report.left,
                [](const Leftover& left) { return internal::ChecksPinnedInput(left.node); });
  if (report.left.empty()) return result;
  absl::flat_hash_map<const Graph*, std::pair<std::string, CallResolver>> places;
  module.ForEachGraph([&](const std::string& path, const GraphModule& each) {
    places.try_emplace(&each.graph(), path, CallResolver(each.graph()));
  });
  for (auto& [node, reason] : report.left) {
    auto& [path, resolver] = places.at(&node->graph());
    result.left.push_back(
        {node, path, internal::OperatorName(resolver.Resolve(node)), std::move(reason)});
  }
  return result;
}

}  // namespace fxir
