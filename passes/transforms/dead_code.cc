// Two backward walks. The first erases unused pure nodes. The second, which needs the alias sets,
// runs only if an unused node was kept for its write.

#include "fxir/passes/transforms/dead_code.h"

#include <memory>
#include <string>
#include <vector>

#include "fxir/ir/internal/interrupt.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"
#include "fxir/passes/operators/internal/bind/resolver.h"

namespace fxir {
namespace {

using internal::AliasSets;
using Context = std::shared_ptr<internal::ResolverContext>;

constexpr Effects kOnlyWrites = {.writes = true};

bool IsUnused(const Node* node) {
  return !node->has_users() && node->op() != Op::kPlaceholder && node->op() != Op::kOutput;
}

// Needs no alias analysis, and resolves only unused nodes. Returns whether it kept one for a write.
bool ErasePureNodes(Graph& graph, const Context& context) {
  internal::Resolver resolver(graph, context);
  bool kept_a_write = false;
  internal::InterruptCheck interrupt;
  for (Node* node : graph.nodes().reversed()) {
    if (!IsUnused(node)) continue;
    interrupt.Tick();
    const Effects& effects = resolver.BindingOf(node).effects;
    if (effects.is_pure()) {
      graph.EraseNode(node);
    } else {
      kept_a_write |= effects == kOnlyWrites;
    }
  }
  return kept_a_write;
}

// Erases writes to memory that is never read again, and what only they needed.
void EraseUnseenWrites(Graph& graph, const Context& context) {
  const AliasSets sets(graph, context);
  std::vector<bool> is_read_later(sets.num_sets());
  const auto is_observed = [&](const Node* node) {
    const Effects& effects = sets[node].binding->effects;
    bool is_seen = !effects.is_pure() && effects != kOnlyWrites;
    sets.ForEachWritten(node, [&](AliasSets::Set set) {
      is_seen = is_seen || is_read_later[set] || sets.ReachOf(set).is_external();
    });
    return is_seen;
  };
  for (Node* node : graph.nodes().reversed()) {
    if (IsUnused(node) && !is_observed(node)) {
      graph.EraseNode(node);
      continue;
    }
    for (const AliasSets::Operand& operand : sets.OperandsOf(node)) {
      is_read_later[sets.SetOf(operand.value)] = true;
    }
  }
}

}  // namespace

PassResult EliminateDeadCode(GraphModule& module) {
  PassResult result;
  const Context context = std::make_shared<internal::ResolverContext>();
  module.ForEachGraph([&](const std::string&, GraphModule& nested) {
    Graph& graph = nested.graph();
    const size_t size = graph.size();
    if (ErasePureNodes(graph, context)) EraseUnseenWrites(graph, context);
    result.changes += size - graph.size();
  });
  return result;
}

}  // namespace fxir
