#include "fxir/passes/transforms/internal/hoisting.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/basis.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/state/nested_graphs.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/operators/internal/bind/resolver.h"
#include "fxir/passes/transforms/internal/live_graphs.h"

namespace fxir::internal {
namespace {

// A region takes its graph's inputs as its last arguments. The control flow that fxir has rules for
// ends in a sequence, which goes to the last inputs of each of its graphs.
bool TakesFurtherOperands(const Node* node) {
  Resolver resolver(node->graph());
  const Call call = resolver.CallOf(node);
  if (call.has(Trait::kRegion)) return true;
  const auto is_node = [&](size_t i) { return i < node->num_args() && node->arg(i).is_node(); };
  return !call.graph_arguments().empty() && Resolver::BindingOf(call).callee->definition->shape &&
         std::ranges::all_of(call.graph_arguments(), is_node) && node->kwargs().empty() &&
         node->arg(node->num_args() - 1).is_sequence();
}

void AppendOperands(Node* call, const std::vector<Arg>& operands) {
  const auto extended = [&](const Arg& sequence) {
    std::vector<Arg> items(sequence.begin(), sequence.end());
    items.insert(items.end(), operands.begin(), operands.end());
    return sequence.kind() == Arg::Kind::kList ? Arg(List(items)) : Arg(Tuple(items));
  };
  const size_t last = call->num_args() - 1;
  FindHigherOrder(call)->is_region ? call->SetArgs(extended(call->args()))
                                   : call->UpdateArg(last, extended(call->arg(last)));
}

// One for each of `reads`, after the others.
std::vector<Node*> AppendInputs(Graph& graph, const std::vector<Node*>& reads) {
  const std::vector<Node*> present = graph.FindNodes(Op::kPlaceholder);
  const InsertionScope scope =
      graph.InsertingBefore(present.empty() ? *graph.nodes().begin() : present.back()->next());
  std::vector<Node*> inputs;
  for (const Node* read : reads) {
    Node* input = inputs.emplace_back(graph.Placeholder(read->name()));
    input->SetTarget(input->name());
    input->SetValue(read->value());
  }
  return inputs;
}

// torch refuses operands of control flow that share memory.
Tensor OnItsOwnStorage(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.storage()->size());
  tensor.storage()->Read(0, bytes);
  return Tensor(tensor.layout(), Storage::FromBytes(std::move(bytes)));
}

}  // namespace

WeightHoister::WeightHoister(GraphModule& root) {
  ForEachLiveGraph(root, [&](GraphModule& each) {
    graphs_.push_back(&each);
    uses_.try_emplace(&each);
    for (Node* node : each.graph().nodes()) {
      const GraphModule* nested = GraphNamedBy(node);
      if (nested == nullptr) {
        uses_[&each].has_weights |= node->op() == Op::kGetAttr || node->op() == Op::kCallModule;
        continue;
      }
      Uses& uses = uses_[nested];
      uses.count += node->op() == Op::kCallModule ? 1 : 0;
      for (Node* user : node->op() == Op::kGetAttr ? node->users() : NodeList()) {
        for (size_t i = 0; i < user->num_operands(); ++i)
          uses.count += user->operand(i) == node ? 1 : 0;
        uses.operator_call = user;
      }
    }
  });
}

Node* WeightHoister::ExtensibleCallOf(const GraphModule& graph) const {
  Node* call = uses_.at(&graph).operator_call;
  if (call == nullptr || call->is_erased() || !TakesFurtherOperands(call)) return nullptr;
  const auto is_extensible = [&](const GraphModule* each) {
    const auto is_plain = [](const Node* input) {
      return input->num_args() == 0 && !input->target().str().starts_with('*');
    };
    return uses_.at(each).count == 1 &&
           each->convention().kind == CallingConvention::Kind::kPlain &&
           std::ranges::all_of(each->graph().FindNodes(Op::kPlaceholder), is_plain);
  };
  return std::ranges::all_of(GraphsCalledBy(call), is_extensible) ? call : nullptr;
}

bool WeightHoister::MayAddWeightsTo(const GraphModule& graph) const {
  const Uses& uses = uses_.at(&graph);
  if (uses.operator_call == nullptr || uses.has_weights) return true;
  const Node* call = ExtensibleCallOf(graph);
  return call != nullptr && MayAddWeightsTo(*call->graph().owner());
}

void WeightHoister::Hoist(const AddWeight& add_weight) {
  absl::flat_hash_set<std::shared_ptr<const Storage>> storages;
  for (GraphModule* nested : std::views::reverse(graphs_)) {
    const Uses& uses = uses_.at(nested);
    if (uses.operator_call == nullptr || uses.has_weights) continue;
    std::vector<Node*> reads = nested->graph().FindNodes(Op::kGetAttr);
    std::erase_if(reads, [](Node* read) { return TensorOf(read) == nullptr; });
    Node* call = reads.empty() ? nullptr : ExtensibleCallOf(*nested);
    if (call == nullptr) continue;

    std::vector<Arg> operands;
    for (Node* read : reads) {
      Tensor weight = *TensorOf(read);
      if (!storages.insert(weight.storage()).second) weight = OnItsOwnStorage(weight);
      operands.emplace_back(add_weight(call, read, weight));
    }
    AppendOperands(call, operands);
    for (const GraphModule* sibling : GraphsCalledBy(call)) {
      if (sibling != nested) AppendInputs(const_cast<GraphModule*>(sibling)->graph(), reads);
    }
    const std::vector<Node*> inputs = AppendInputs(nested->graph(), reads);
    for (size_t i = 0; i < reads.size(); ++i) {
      reads[i]->ReplaceAllUsesWith(inputs[i]);
      nested->Delete(reads[i]->target().str());
      nested->graph().EraseNode(reads[i]);
    }
  }
}

}  // namespace fxir::internal
