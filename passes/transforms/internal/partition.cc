// Copies the calls into a new module, whose table shares with the outer one what they name.

#include "fxir/passes/transforms/internal/partition.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {

Meta MetaOfCarrier(const Node* node) {
  Meta meta = node->meta();
  // These say which call made the value.
  meta.scope = {};
  for (const char* key : {"is_wrapped", "unbacked_bindings", "source_fn_stack", "torch_fn"}) {
    meta.extra.Erase(key);
  }
  return meta;
}

void ForgetCaller(GraphModule& module) {
  for (const char* key : {"fxir_example_inputs", "fxir_program"}) module.meta().Erase(key);
}

Value ValueOfAll(const std::vector<Node*>& nodes) {
  if (nodes.size() == 1) return nodes.front()->value();
  std::vector<Value> items;
  for (const Node* node : nodes) items.push_back(node->value());
  if (std::ranges::none_of(items, &Value::is_known)) return {};
  return Value::Tuple(std::move(items));
}

std::shared_ptr<GraphModule> BuildPartition(const GraphModule& outer, const Partition& partition,
                                            const ModeStates& modes) {
  std::shared_ptr<GraphModule> module = GraphModule::Create();
  module->set_training(outer.training());
  module->set_is_bare(outer.is_bare());
  module->meta() = outer.meta();
  ForgetCaller(*module);
  Graph& graph = module->graph();

  absl::flat_hash_map<const Node*, Node*> copies;
  for (const Node* input : partition.inputs) {
    Node* placeholder = copies[input] = graph.Placeholder(input->name());
    placeholder->SetTarget(placeholder->name());
    placeholder->SetMeta(MetaOfCarrier(input));
  }
  const auto copy = [&](const Node* node) {
    Node* made = graph.NodeCopy(node, [&](Node* input) { return copies.at(input); });
    copies[node] = made;
    if (node->op() == Op::kCallModule || node->op() == Op::kGetAttr) {
      ShareEntry(outer, node->target(), *module, node->target());
    }
  };
  ModeWriter writer(graph);
  for (const Node* node : partition.nodes) {
    if (const ModeState* state = modes.Of(node)) writer.SwitchTo(*state);
    for (const Node* input : node->inputs()) {
      if (!copies.contains(input)) copy(input);
    }
    copy(node);
  }
  writer.SwitchTo({});

  std::vector<Node*> results;
  for (const Node* node : partition.results) results.push_back(copies.at(node));
  graph.Output(results.size() == 1 ? Arg(results.front()) : Tuple(results.begin(), results.end()));
  return module;
}

}  // namespace fxir::internal
