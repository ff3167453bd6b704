// As in export itself, an input is taken to share memory with no other input and no weight.

#include "fxir/interop/pt2/internal/mutations.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/state/nested_graphs.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/operators/call.h"

namespace fxir::internal::pt2 {
namespace {

// What a write to `node` would be in a signature. Nothing unless it is an input, a parameter or a
// buffer.
std::optional<OutputSpec> MutationOf(const Node* node) {
  const GraphModule& owner = *node->graph().owner();
  const std::string& target = node->target().str();
  if (node->op() == Op::kPlaceholder) return OutputSpec{OutputKind::kInputMutation, target};
  if (node->op() != Op::kGetAttr) return std::nullopt;
  if (owner.FindParameter(target) != nullptr)
    return OutputSpec{OutputKind::kParameterMutation, target};
  if (owner.FindBuffer(target) != nullptr) return OutputSpec{OutputKind::kBufferMutation, target};
  return std::nullopt;
}

bool IsCopyToState(const Node* node) {
  return CallsFunction(node, "torch.ops.aten.copy_.default") && node->num_args() >= 2 &&
         node->arg(0).is_node() && node->arg(1).is_node() && MutationOf(node->arg(0).as_node());
}

// Whether an operator's own call writes, in any graph. A higher-order one writes only by its
// graphs.
bool HasOtherWrites(const GraphModule& module, bool trusts_unknown) {
  bool writes = false;
  module.ForEachGraph([&](const std::string&, const GraphModule& each) {
    CallResolver resolver(each.graph());
    for (const Node* node : each.graph().FindNodes(Op::kCallFunction)) {
      const std::string& name = node->target().str();
      if (writes || !name.starts_with("torch.ops.") ||
          name.starts_with("torch.ops.higher_order.") ||
          (&each == &module && IsCopyToState(node))) {
        continue;
      }
      const Effects effects = resolver.Resolve(node).effects();
      const std::string& schema = node->target().details().schema;
      writes = !effects.unknown ? effects.writes
               : schema.empty() ? !trusts_unknown
                                : schema.find('!') != std::string::npos;
    }
  });
  return writes;
}

// Follows the views of the copies' destinations through the graph.
class ViewTracker {
 public:
  ViewTracker(const GraphModule& module, const std::vector<Node*>& copies)
      : module_(module), effects_(module.graph()), viewed_(module.graph()) {
    for (const Node* copy : copies) destinations_.insert(MemoryOf(copy->operand(0)));
  }

  // Whether each use of a destination after its copy can be given the new value instead. It cannot
  // where it goes through an earlier view, or through a weight that is tied to the destination.
  bool CanForwardAll() {
    absl::flat_hash_map<const void*, const Node*> written;  // With the node that it was written by.
    for (const Node* node : module_.graph().nodes()) {
      for (const Node* input : node->inputs()) {
        const auto same = written.find(MemoryOf(input));
        if (same != written.end() && (input->target() != same->second->target() ||
                                      (IsCopyToState(node) && input == node->operand(0)))) {
          return false;
        }
        for (const void* memory : viewed_[input]) {
          if (written.contains(memory)) return false;
        }
      }
      if (IsCopyToState(node)) {
        written[MemoryOf(node->operand(0))] = node->operand(0);
      } else if (node->is_call() && MayBeView(node)) {
        for (const Node* input : effects_.AliasedInputs(node)) {
          const void* memory = MemoryOf(input);
          if (destinations_.contains(memory) && !written.contains(memory)) Add(node, memory);
          for (const void* each : viewed_[input]) Add(node, each);
        }
      }
    }
    return true;
  }

  // For a node that was there when CanForwardAll ran.
  bool SharesWithDestination(const Node* node) const {
    return destinations_.contains(MemoryOf(node)) || !viewed_[node].empty();
  }

 private:
  // Null for a call.
  const void* MemoryOf(const Node* node) const {
    if (node->op() != Op::kGetAttr) return node->op() == Op::kPlaceholder ? node : nullptr;
    const Tensor* weight = module_.WeightOf(node);
    if (weight != nullptr && weight->storage()->size() > 0) return weight->storage().get();
    return module_.FindAttribute(node->target());
  }

  // torch lets neither a custom operator nor control flow return a view.
  bool MayBeView(const Node* node) const {
    const std::optional<HigherOrder> higher = FindHigherOrder(node);
    return !effects_.EffectsOf(node).unknown && (!higher || higher->is_region);
  }

  void Add(const Node* node, const void* memory) {
    if (std::ranges::count(viewed_[node], memory) == 0) viewed_[node].push_back(memory);
  }

  const GraphModule& module_;
  EffectAnalysis effects_;
  absl::flat_hash_set<const void*> destinations_;
  NodeMap<std::vector<const void*>> viewed_;
};

bool HaveOneType(const Value& a, const Value& b) {
  return a.is_tensor() && b.is_tensor() && a.tensor().dtype == b.tensor().dtype &&
         a.tensor().sizes == b.tensor().sizes && a.tensor().device == b.tensor().device;
}

// Erases `copy`, and returns the destination's new value. `reads` are the nodes that yield the
// destination. The copy's source serves as it is if `may_serve` and only the output takes the
// value.
Node* Forward(Node* copy, const std::vector<Node*>& reads, bool may_serve) {
  Graph& graph = copy->graph();
  Node* destination = copy->arg(0).as_node();
  Node* value = copy->arg(1).as_node();
  const auto is_later_call = [copy](const Node* user) {
    return user->is_call() && copy->IsBefore(user);
  };
  const auto is_read_later = [&](const Node* node) {
    return std::ranges::any_of(node->users(), is_later_call);
  };
  if (!may_serve || !HaveOneType(destination->value(), value->value()) || is_read_later(copy) ||
      std::ranges::any_of(reads, is_read_later)) {
    const InsertionScope scope = graph.InsertingBefore(copy);
    value = graph.CallFunction("torch.ops.aten.copy.default", {destination, value});
    const Value like = destination->value().WithOrigin(nullptr);
    value->SetMeta(WithValue(copy->meta(), like));
  }
  for (Node* read : reads) {
    read->ReplaceAllUsesWith(value, [copy](const Node* user) { return copy->IsBefore(user); });
  }
  copy->ReplaceAllUsesWith(value);
  graph.EraseNode(copy);
  return value;
}

}  // namespace

bool ReturnMutations(GraphModule& module, bool trusts_unknown) {
  if (HasOtherWrites(module, trusts_unknown)) return false;
  Graph& graph = module.graph();
  std::vector<Node*> copies;
  absl::flat_hash_map<std::pair<Op, std::string>, std::vector<Node*>> reads;
  for (Node* node : graph.nodes()) {
    if (IsCopyToState(node)) copies.push_back(node);
    if (!node->is_call()) reads[{node->op(), node->target().str()}].push_back(node);
  }
  if (copies.empty()) return true;
  ViewTracker views(module, copies);
  if (!views.CanForwardAll()) return false;

  // torch tells the results apart by name, and takes one that is also the user's for the very
  // tensor that was written.
  Node* output = graph.output_node();
  const NodeList returned = output->inputs();
  absl::flat_hash_set<const Node*> taken(returned.begin(), returned.end());
  std::multimap<OutputKind, std::pair<OutputSpec, Arg>> results;  // In the order that export has.
  for (Node* copy : copies) {
    const Node* destination = copy->operand(0);
    const Node* source = copy->operand(1);
    const bool may_serve = !taken.contains(source) && !views.SharesWithDestination(source);
    Node* value =
        Forward(copy, reads.at({destination->op(), destination->target().str()}), may_serve);
    taken.insert(value);
    const OutputSpec spec = *MutationOf(destination);
    results.emplace(spec.kind, std::pair(spec, Arg(value)));
  }

  std::vector<OutputSpec> specs;
  std::vector<Arg> items;
  for (const auto& [kind, result] : results) {
    specs.push_back(result.first);
    items.push_back(result.second);
  }
  const std::vector<OutputSpec> old_specs = module.signature().outputs;
  const Arg old_items = output->arg(0);
  specs.insert(specs.end(), old_specs.begin(), old_specs.end());
  items.insert(items.end(), old_items.begin(), old_items.end());
  output->SetArgs({Tuple(items)});
  module.set_output_specs(std::move(specs));
  return true;
}

}  // namespace fxir::internal::pt2
