// A forward walk finds the values that come from metadata alone, and so the checks. A backward walk
// erases those, and each pure node that loses its last user.

#include "fxir/passes/transforms/strip_checks.h"

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir {
namespace {

using internal::Binding;
using internal::kGuardsModule;
using internal::Structure;

// A tensor never counts, even one that is made from sizes alone: data may be written to it.
bool GivesMetadata(const Node* node, const Binding& binding, const NodeMap<bool>& is_metadata) {
  if (!node->is_call())
    return !node->contract().value().is_tensor() && node->contract().promises_anything();
  if (binding.callee == nullptr || binding.has_state || binding.effects.random) return false;
  if (binding.has(Trait::kReadsMetadata)) return binding.result == Structure::kImmutable;
  const bool makes_tensors =
      binding.result == Structure::kTensor || binding.result == Structure::kTensors;
  if (makes_tensors && !binding.callee->is_python_operator) return false;
  return std::ranges::all_of(node->inputs(), [&](const Node* input) { return is_metadata[input]; });
}

// ATen's own asserts state the ranges of the numbers that export read from data. One of Python's
// may be the model's own test of its data.
bool IsStrippable(const Node* node, const Binding& binding, const NodeMap<bool>& is_metadata) {
  if (binding.effects != Effects{.checks = true} || binding.callee == nullptr) return false;
  if (binding.module != nullptr) return binding.module->type().str() == internal::kExportGuardType;
  if (!binding.overload->signature.returns_nothing || binding.args.empty()) return false;
  if (binding.has(Trait::kReadsMetadata)) return true;
  // The checks that constrain sizes are those from which inference learns.
  if (!binding.callee->definition->shape) return false;
  if (!binding.overload->name.empty()) return true;
  const Arg& condition = binding.args[0].value;
  return condition.is_node() ? is_metadata[node->operand(binding.args[0].first_operand)]
                             : condition == Arg(true);
}

size_t StripGraph(GraphModule& module, const std::shared_ptr<internal::ResolverContext>& context) {
  Graph& graph = module.graph();
  internal::Resolver resolver(graph, context);
  NodeMap<bool> is_metadata(graph);
  NodeMap<bool> is_check(graph);
  for (const Node* node : graph.nodes()) {
    const Binding& binding = resolver.BindingOf(node);
    is_metadata[node] = GivesMetadata(node, binding, is_metadata);
    is_check[node] = IsStrippable(node, binding, is_metadata);
  }

  const size_t size = graph.size();
  NodeMap<bool> fed_a_check(graph);
  for (Node* node : graph.nodes().reversed()) {
    if (node->has_users() || node->op() == Op::kPlaceholder) continue;
    if (!is_check[node] && !(fed_a_check[node] && resolver.BindingOf(node).effects.is_pure()))
      continue;
    for (const Node* input : node->inputs()) fed_a_check[input] = true;
    graph.EraseNode(node);
  }
  const Module* guards = module.FindSubmodule(kGuardsModule);
  if (guards != nullptr && graph.FindNodes(Op::kCallModule, kGuardsModule).empty()) {
    module.Delete(kGuardsModule);
  }
  return size - graph.size();
}

}  // namespace

PassResult StripChecks(GraphModule& module) {
  module.Lint();
  PassResult result;
  module.ForEachGraph([&](const std::string&, GraphModule& each) {
    result.changes += internal::DetachContractsFromChecks(each);
  });
  const auto context = std::make_shared<internal::ResolverContext>();
  module.ForEachGraph(
      [&](const std::string&, GraphModule& each) { result.changes += StripGraph(each, context); });
  return result;
}

}  // namespace fxir
