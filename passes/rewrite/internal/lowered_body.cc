// Writes to the body's own values are removed, since the graph may have to stay functional. A write
// to an input is what the rule asks for, so it stays, as ATen's in-place call.

#include "fxir/passes/rewrite/internal/lowered_body.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/internal/lowering/driver.h"
#include "fxir/passes/internal/lowering/general_rules.h"
#include "fxir/passes/operators/internal/decompositions/emitter.h"
#include "fxir/passes/transforms/functionalize.h"

namespace fxir::internal {
namespace {

void TryToFunctionalize(GraphModule& module, std::span<const Value> inputs) {
  size_t next = 0;
  for (Node* placeholder : module.graph().FindNodes(Op::kPlaceholder)) {
    const Value& value = inputs[next++];
    if (value.is_tensor()) placeholder->SetContract({value, InputContract::Level::kSizes});
    placeholder->SetMeta({.value = inference::Published(value)});
  }
  try {
    Functionalize(module);
  } catch (const Error&) {
    return;  // It has changed nothing.
  }
}

// Only the placeholders have one if the calls do not fit together.
NodeMap<Value> InferValues(const GraphModule& module, std::span<const Value> inputs) {
  NodeMap<Value> values(module.graph());
  size_t next = 0;
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) values[node] = inputs[next++];
  try {
    const inference::Run run =
        inference::Infer(module, {.values = {inputs.begin(), inputs.end()}}, nullptr).run;
    for (const inference::Step& step : run.steps) values[step.node()] = step.value;
  } catch (const Error&) {
    return values;
  }
  return values;
}

// `torch.ops.lib.op` has a schema only if it has one overload: "lib::op.name(Tensor x) -> Tensor".
void NameOnlyOverload(Node* node) {
  const std::string& schema = node->target().details().schema;
  const std::optional<OpsName> ops = ParseOpsName(node->target());
  if (!ops || !ops->overload.empty() || schema.empty()) return;
  const std::string_view name = std::string_view(schema).substr(0, schema.find('('));
  const size_t dot = name.find('.');
  TargetDetails details = node->target().details();
  details.origin = {};
  node->SetTarget(node->graph().Intern(
      Cat(node->target().str(), dot != name.npos ? name.substr(dot) : ".default"), details));
}

void SpellWritesInAten(GraphModule& module, std::span<const Value> inputs) {
  Graph& graph = module.graph();
  NodeMap<Value> values = InferValues(module, inputs);
  const std::function<Value(const Node*)> known = [&](const Node* node) { return values[node]; };
  lowering::Emitter emitter(graph, known);
  for (Node* node : std::vector<Node*>(graph.nodes().begin(), graph.nodes().end())) {
    const Call call = emitter.CallOf(node);
    if (!call.is_in_place() || lowering::IsExact(call) || !values[node].is_tensor()) continue;
    Node* exact = nullptr;
    try {
      lowering::Context context(emitter, node);
      std::vector<lowering::Keyword> given;
      for (size_t i = 0; i < call.num_args(); ++i) given.push_back({call.arg_name(i), context[i]});
      exact = context.Emit(Cat(call.name(), "_"), {}, given).arg().as_node();
      context.Commit();
    } catch (const inference::Undetermined&) {
      continue;
    }
    node->ReplaceAllUsesWith(exact);
    graph.EraseNode(node);
  }
}

}  // namespace

std::shared_ptr<const Body> LowerBody(const Body& body, std::span<const Value> inputs) {
  const std::shared_ptr<GraphModule> module = body.module->Clone();
  Graph& graph = module->graph();
  NodeMap<Body::Source> sources(graph);
  std::map<std::string, Body::Source, std::less<>> entries;
  const Node* original = *body.module->graph().nodes().begin();
  for (Node* node : graph.nodes()) {
    const Body::Source& source = sources[node] = body.sources[original];
    if (!source.path.empty()) entries[node->target()] = source;
    if (node->op() == Op::kCallFunction) NameOnlyOverload(node);
    original = original->next();
  }

  if (body.footprint.written.empty()) TryToFunctionalize(*module, inputs);
  const NodeMap<Value> known = InferValues(*module, inputs);
  lowering::Report report;
  lowering::Lower(
      graph, [&](const Node* node) { return known[node]; },
      {.keeps = [](const Call&) { return true; }}, report);
  if (!report.left.empty()) SpellWritesInAten(*module, inputs);
  for (const Node* node : graph.FindNodes(Op::kGetAttr)) {
    if (!sources[node].path.empty()) continue;
    const std::string& target = node->target();
    const size_t dot = std::min(target.find('.'), target.size());
    const auto entry = entries.find(std::string_view(target).substr(0, dot));
    if (entry == entries.end()) return nullptr;  // A constant of the lowering's own.
    sources[node] = {entry->second.path + target.substr(dot), entry->second.is_in_graph};
  }
  // A result that has become a constant can stand for no node.
  if (graph.output_node()->num_operands() != body.outputs.size()) return nullptr;
  return std::make_shared<const Body>(module, std::move(sources));
}

}  // namespace fxir::internal
