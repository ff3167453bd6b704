// Turns each write into an assignment, and then removes the assignments, callees before their
// callers. Either step may refuse midway, so all is first rehearsed on a clone.

#include "fxir/passes/transforms/functionalize.h"

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/uses.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/transforms/internal/functionalize/nested_writes.h"
#include "fxir/passes/transforms/internal/live_graphs.h"

namespace fxir {
namespace {

using namespace internal::functionalize;  // NOLINT(google-build-using-namespace)
using internal::AssumedValues;

// Whether it has a write other than the copies that this pass leaves.
bool HasWrites(const Graph& graph, bool is_outermost) {
  internal::Resolver resolver(graph);
  bool is_at_end = is_outermost;
  for (const Node* node : graph.nodes().reversed()) {
    if (!node->is_call()) continue;
    is_at_end = is_at_end && node->target() == kAssign && node->num_operands() == 2 &&
                !node->operand(0)->is_call();
    if (!is_at_end && IsWriter(resolver.BindingOf(node))) return true;
  }
  return false;
}

bool HasAnyWrites(GraphModule& root) {
  bool has_writes = false;
  internal::ForEachLiveGraph(root, [&](GraphModule& each) {
    has_writes = has_writes || HasWrites(each.graph(), &each == &root);
  });
  return has_writes;
}

void CopyBack(Graph& graph, const std::vector<FinalValue>& finals) {
  for (const FinalValue& each : finals) {
    Node* copy = graph.CallFunction(kAssign, {each.target, each.value});
    copy->SetMeta(
        {.scope = each.value->meta().scope, .stack_trace = each.value->meta().stack_trace});
    for (const size_t result : each.results)
      internal::SetOperand({graph.output_node(), result}, copy);
  }
}

class Functionalizer {
 public:
  explicit Functionalizer(GraphModule& root) : root_(root) {}

  size_t Run() {
    InlineSharedWrites(root_);
    internal::UpdateValues(root_);
    size_t changes = 0;
    const AssumedValues before(root_);
    internal::ForEachLiveGraph(root_, [&](GraphModule& each) {
      if (!HasWrites(each.graph(), false)) return;
      changes += SeparateAssignments(each.graph(), before, assignments_[&each]);
    });
    internal::UpdateValues(root_);
    const AssumedValues after(root_);
    Finish(root_, after, /*is_called=*/false);
    // Those within a layer, which no node calls itself.
    internal::ForEachLiveGraph(root_, [&](GraphModule& each) { Finish(each, after, false); });
    internal::UpdateValues(root_);
    return changes;
  }

 private:
  // The recursion follows the nesting of graphs, which is bounded.
  const ReturnedWrites& Finish(GraphModule& module, const AssumedValues& values, bool is_called) {
    const auto [entry, is_new] = returned_.try_emplace(&module);
    ReturnedWrites& returned = entry->second;
    if (!is_new) return returned;
    Graph& graph = module.graph();
    Assignments& assignments = assignments_[&module];
    absl::flat_hash_map<const Node*, const ReturnedWrites*> writing_calls;
    for (Node* node : graph.nodes()) {
      for (const GraphModule* callee : internal::GraphsCalledBy(node)) {
        const ReturnedWrites& writes = Finish(const_cast<GraphModule&>(*callee), values, true);
        if (writes.writes.empty()) continue;
        AssignReturnedWrites(node, writes, assignments);
        writing_calls[node] = &writes;
      }
    }
    if (assignments.empty()) return returned;
    const std::vector<FinalValue> finals = RemoveAssignments(
        graph, is_called, values, assignments, [&](const Node* node, Readers& readers) {
          const auto found = writing_calls.find(node);
          if (found != writing_calls.end()) RequireInputsApart(node, *found->second, readers);
        });
    if (is_called) {
      returned = ReturnWrites(graph, finals);
    } else {
      CopyBack(graph, finals);
    }
    return returned;
  }

  GraphModule& root_;
  absl::node_hash_map<const GraphModule*, Assignments> assignments_;
  absl::node_hash_map<const GraphModule*, ReturnedWrites> returned_;
};

}  // namespace

PassResult Functionalize(GraphModule& module) {
  module.Lint();
  PassResult result;
  if (HasAnyWrites(module)) {
    Functionalizer(*module.Clone()).Run();
    result.changes = Functionalizer(module).Run();
  }
  // An exported program is told that its final copies are mutation results.
  module.meta().Erase("fxir_may_write");
  return result;
}

}  // namespace fxir
