#include "fxir/passes/transforms/internal/functionalize/nested_writes.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"
#include "fxir/passes/internal/edit/inliner.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/transforms/internal/live_graphs.h"

namespace fxir::internal::functionalize {
namespace {

bool SharesWrites(const Graph& graph) {
  const auto is_plain_call = [](const Node* node) {
    return FindCallee(node, Regions::kKeep) != nullptr;
  };
  if (std::ranges::none_of(graph.nodes(), is_plain_call)) return false;
  const AliasSets sets(graph);
  absl::flat_hash_set<AliasSets::Set> written;
  for (const Node* node : sets.impure()) {
    if (!sets[node].binding->effects.unknown || is_plain_call(node)) {
      sets.ForEachWritten(node, [&](AliasSets::Set set) { written.insert(set); });
    }
  }
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    return is_plain_call(node) &&
           (sets[node].binding->effects.writes || written.contains(sets.SetOf(node)) ||
            written.contains(sets.StateOf(node)));
  });
}

// The former results, for the users that do not just take one out.
Node* FormerResults(Node* call, const ReturnedWrites& returned) {
  const Arg index = returned.num_results ? Arg(Slice(nullptr, *returned.num_results)) : Arg(0);
  return call->graph().CallFunction("operator.getitem", {call, index});
}

}  // namespace

void InlineSharedWrites(GraphModule& root) {
  std::vector<const Module*> callees;
  ForEachLiveGraph(root, [&](GraphModule& each) {
    if (!SharesWrites(each.graph())) return;
    const Inlined inlined = InlineCalls(each, Regions::kKeep);
    callees.insert(callees.end(), inlined.callees.begin(), inlined.callees.end());
  });
  if (!callees.empty()) RetireGraphs(root, callees);
}

ReturnedWrites ReturnWrites(Graph& graph, const std::vector<FinalValue>& finals) {
  Node* output = graph.output_node();
  if (finals.empty() || output == nullptr) return {};
  const Arg former = output->num_args() > 0 ? output->arg(0) : Arg();
  const bool is_flat = former.is_sequence() && std::ranges::all_of(former, [](const Arg& result) {
                         return result.is_node() || result.node_count() == 0;
                       });
  std::vector<Arg> results =
      is_flat ? std::vector(former.begin(), former.end()) : std::vector{former};
  ReturnedWrites returned{.num_results = is_flat ? std::optional(results.size()) : std::nullopt};
  std::vector<size_t> places;  // Of the output's operands among the results.
  for (size_t i = 0; i < results.size(); ++i)
    places.insert(places.end(), results[i].node_count(), i);

  const std::vector<Node*> inputs = graph.FindNodes(Op::kPlaceholder);
  for (const FinalValue& each : finals) {
    const auto input = std::ranges::find(inputs, each.target);
    if (input == inputs.end()) {
      Refuse(each.writer, Cat("it writes to '", each.target->name(),
                              "', which belongs to a nested graph that cannot be inlined"));
    }
    if (each.has_returned_views || (!is_flat && !former.is_node() && !each.results.empty())) {
      Refuse(each.writer, Cat("it writes to '", each.target->name(),
                              "', and its nested graph may return a view of that"));
    }
    std::vector<size_t> own;
    for (const size_t operand : each.results) own.push_back(places[operand]);
    const size_t result = own.empty() ? results.size() : own[0];
    if (own.empty()) results.emplace_back(each.value);
    returned.writes.push_back(
        {static_cast<size_t>(input - inputs.begin()), result, own, each.writer});
  }
  output->SetArgs(
      {former.kind() == Arg::Kind::kList && is_flat ? Arg(List(results)) : Tuple(results)});
  output->SetMeta(WithValue(output->meta(), Value()));
  return returned;
}

void AssignReturnedWrites(Node* call, const ReturnedWrites& returned, Assignments& assignments) {
  const std::optional<CallSite> site = FindCallSite(call, Regions::kInline);
  if (!site) {
    Refuse(returned.writes[0].writer, Cat("it writes to an input of a graph that '", call->name(),
                                          "' does not simply run once; write to a clone"));
  }
  Graph& graph = call->graph();
  const NodeList users = call->users();
  Meta meta = WithValue(call->meta(), Value());
  meta.type = {};
  const auto with_meta = [&](Node* node) {
    node->SetMeta(meta);
    return node;
  };
  const InsertionScope scope = graph.InsertingBefore(call->next());
  absl::flat_hash_map<size_t, Node*> input_by_result;
  for (const auto& [input, result, own_results, writer] : returned.writes) {
    const Arg& target = site->operands[input];
    if (!target.is_node())
      Refuse(writer, Cat("'", call->name(), "' gives it a constant to write to"));
    Node* value = with_meta(graph.CallFunction("operator.getitem", {call, result}));
    assignments[with_meta(graph.CallFunction(kAssign, {target, value}))] = {lowering::Fit::kLayout,
                                                                            writer};
    for (const size_t own : own_results) input_by_result[own] = target.as_node();
  }
  for (Node* user : users) {
    const bool takes_item = returned.num_results && TakesItem(user) && user->arg(1).as_int() >= 0;
    const auto input = input_by_result.find(takes_item ? user->arg(1).as_int() : 0);
    if (takes_item && input != input_by_result.end()) {
      user->ReplaceAllUsesWith(input->second);
      graph.EraseNode(user);
    } else if (!returned.num_results && input != input_by_result.end()) {
      user->ReplaceInputWith(call, input->second);
    } else if (!takes_item) {
      if (!input_by_result.empty()) {
        Refuse(
            returned.writes[0].writer,
            Cat("'", call->name(), "' returns what it writes to, in a tuple that is used whole"));
      }
      user->ReplaceInputWith(call, with_meta(FormerResults(call, returned)));
    }
  }
}

void RequireInputsApart(const Node* call, const ReturnedWrites& returned, Readers& readers) {
  absl::flat_hash_map<const Node*, size_t> counts;
  for (size_t i = 0; i < call->num_operands(); ++i) ++counts[readers.GroupOf(call->operand(i))];
  const std::optional<CallSite> site = FindCallSite(call, Regions::kInline);
  for (const ReturnedWrites::Write& write : returned.writes) {
    if (!site || counts[readers.GroupOf(site->operands[write.input].as_node())] < 2) continue;
    Refuse(write.writer, Cat("it writes to an input that may share memory with another that '",
                             call->name(), "' gives its graph"));
  }
}

}  // namespace fxir::internal::functionalize
