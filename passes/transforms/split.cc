// Labels the nodes, orders the groups, builds each nested graph aside, and only then edits.

#include "fxir/passes/transforms/split.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/transforms/internal/schedule.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::Constraints;
using internal::Group;

// A group as a nested graph, with the outer nodes that go in and those that it stands for.
struct Partition {
  std::shared_ptr<GraphModule> module;
  std::vector<Node*> inputs;
  std::vector<Node*> results;
};

// What `ask` says of each call. It is the user's code, so the graph is checked afterwards.
template <typename T>
NodeMap<T> AskAboutCalls(GraphModule& module, const std::function<T(Node*)>& ask) {
  Graph& graph = module.graph();
  if (!ask) throw Error(ErrorCode::kInvalidArgument, "cannot split: the function is empty");
  const uint32_t id_bound = graph.id_bound();
  const size_t size = graph.size();
  NodeMap<T> answers(graph);
  for (Node* node : graph.nodes()) {
    if (!node->is_call()) continue;
    T answer = ask(node);
    if (graph.id_bound() != id_bound || graph.size() != size) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("cannot split: the graph was edited while '", node->name(),
                      "' was asked about; the function must only read"),
                  node->name());
    }
    answers[node] = std::move(answer);
  }
  graph.Lint();
  if (graph.output_node() == nullptr) {
    throw Error(ErrorCode::kInvalidGraph, "cannot split: the graph has no output; add one first");
  }
  return answers;
}

// Files what `from` has at `path` in `to` as well. Null or missing only in a bare module.
void ShareSubmodule(const Module& from, std::string_view path, Module& to) {
  if (to.FindSubmodule(path) == from.FindSubmodule(path)) return;
  const size_t dot = path.rfind('.');
  const Module* parent = dot == path.npos ? &from : from.FindSubmodule(path.substr(0, dot));
  const auto* child = parent ? parent->children().Find(path.substr(dot + 1)) : nullptr;
  if (child != nullptr) to.AddSubmodule(path, *child);
}

Value ValueOfAll(const std::vector<Node*>& nodes) {
  if (nodes.size() == 1) return nodes.front()->value();
  std::vector<Value> items;
  for (const Node* node : nodes) items.push_back(node->value());
  if (std::ranges::none_of(items, &Value::is_known)) return {};
  return Value::Tuple(std::move(items));
}

class PartitionBuilder {
 public:
  PartitionBuilder(const GraphModule& outer, const NodeMap<std::string>& labels, const Group& group)
      : outer_(outer), labels_(labels), group_(group) {}

  Partition Build() {
    partition_.module->set_training(outer_.training());
    partition_.module->set_is_bare(outer_.is_bare());
    AddInputs();
    for (const Node* node : group_.nodes) {
      for (const Node* input : node->inputs()) {
        if (!copies_.contains(input)) Copy(input);  // The get_attr of a nested graph.
      }
      Copy(node);
    }
    AddOutput();
    return std::move(partition_);
  }

 private:
  bool IsInside(const Node* node) const { return labels_[node] == group_.label; }

  // An operator such as cond is understood only while its graphs are fetched beside it.
  bool FetchesGraph(const Node* node) const {
    if (node->op() != Op::kGetAttr || node->num_operands() > 0) return false;
    const Module* found = outer_.FindSubmodule(node->target());
    return found != nullptr && found->as_graph_module() != nullptr;
  }

  void AddInputs() {
    for (const Node* node : group_.nodes) {
      for (Node* input : node->inputs()) {
        if (IsInside(input) || FetchesGraph(input) || copies_.contains(input)) continue;
        Node* placeholder = graph().Placeholder(input->name());
        placeholder->SetTarget(placeholder->name());
        const Meta& meta = input->meta();
        placeholder->SetMeta({.value = meta.value, .value_key = meta.value_key});
        copies_[input] = placeholder;
        partition_.inputs.push_back(input);
      }
    }
  }

  void Copy(const Node* node) {
    Node* copy = graph().NodeCopy(node, [&](Node* input) { return copies_.at(input); });
    copies_[node] = copy;
    if (node->op() == Op::kCallModule || node->op() == Op::kGetAttr) {
      ShareSubmodule(outer_, node->target(), *partition_.module);
    }
  }

  void AddOutput() {
    std::vector<Node*> copies;
    for (Node* node : group_.nodes) {
      if (std::ranges::all_of(node->users(), [&](Node* user) { return IsInside(user); })) continue;
      partition_.results.push_back(node);
      copies.push_back(copies_.at(node));
    }
    graph().Output(copies.size() == 1 ? Arg(copies.front()) : Tuple(copies.begin(), copies.end()));
  }

  Graph& graph() { return partition_.module->graph(); }

  const GraphModule& outer_;
  const NodeMap<std::string>& labels_;
  const Group& group_;
  Partition partition_{GraphModule::Create(), {}, {}};
  absl::flat_hash_map<const Node*, Node*> copies_;
};

// Adds the call of `partition`, and enters in `replacements` what now gives each of its results.
Node* CallPartition(GraphModule& module, const std::string& label, const Partition& partition,
                    NodeMap<Node*>& replacements) {
  const std::string path = module.UniquePath(Cat("submod_", label));
  module.AddSubmodule(path, partition.module);
  std::vector<Arg> args;
  for (Node* input : partition.inputs) {
    args.emplace_back(replacements[input] != nullptr ? replacements[input] : input);
  }
  Node* call = module.graph().CallModule(path, args);
  const std::vector<Node*>& results = partition.results;
  if (results.empty()) return call;
  call->SetMeta({.value = ValueOfAll(results), .value_key = results.front()->meta().value_key});
  for (size_t i = 0; i < results.size(); ++i) {
    Node* item = call;
    if (results.size() > 1) {
      item = module.graph().CallFunction("operator.getitem", {call, i});
      item->SetMeta({.value = results[i]->value(), .value_key = results[i]->meta().value_key});
    }
    replacements[results[i]] = item;
  }
  return call;
}

void UseReplacements(Node* node, const NodeMap<Node*>& replacements) {
  for (Node* input : node->inputs()) {
    if (replacements[input] != nullptr) node->ReplaceInputWith(input, replacements[input]);
  }
}

// The moved nodes, and the get_attr nodes that only they used.
void EraseMoved(Graph& graph, const NodeMap<std::string>& labels) {
  NodeMap<bool> lost_user(graph);
  for (Node* node : graph.nodes().reversed()) {
    const bool is_left_over = lost_user[node] && node->op() == Op::kGetAttr && !node->has_users();
    if (!labels[node].empty() || is_left_over) {
      for (const Node* input : node->inputs()) lost_user[input] = true;
      graph.EraseNode(node);
    }
  }
}

std::vector<Node*> SplitByLabels(GraphModule& module, const Constraints& constraints,
                                 const NodeMap<std::string>& labels) {
  const std::vector<Group> groups = internal::Schedule(constraints, labels);
  internal::UpdateValues(module);
  std::vector<Partition> partitions;
  for (const Group& group : groups) {
    if (!group.label.empty()) partitions.push_back(PartitionBuilder(module, labels, group).Build());
  }

  Graph& graph = module.graph();
  Node* output = graph.output_node();
  const InsertionScope scope = graph.InsertingBefore(output);
  NodeMap<Node*> replacements(graph);
  std::vector<Node*> calls;
  for (const Group& group : groups) {
    if (group.label.empty()) {
      output->Prepend(group.nodes.front());
      UseReplacements(group.nodes.front(), replacements);
    } else {
      calls.push_back(CallPartition(module, group.label, partitions[calls.size()], replacements));
    }
  }
  UseReplacements(output, replacements);
  EraseMoved(graph, labels);
  internal::UpdateValues(module);
  return calls;
}

}  // namespace

std::vector<Node*> Split(GraphModule& module,
                         const std::function<std::string(Node*)>& partition_of) {
  const NodeMap<std::string> labels = AskAboutCalls(module, partition_of);
  for (const Node* node : module.graph().nodes()) {
    if (labels[node].find('.') == std::string::npos) continue;
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot split: the label '", labels[node], "' of '", node->name(),
                    "' would be part of a submodule's name, so it cannot hold a dot"),
                node->name());
  }
  return SplitByLabels(module, Constraints(module), labels);
}

// A supported call goes in partition n if at most n + 1 stretches of supported calls lie on a chain
// that ends with it. No two stretches of one chain can share a partition, so there are no fewer.
std::vector<Node*> SplitSupported(GraphModule& module,
                                  const std::function<bool(Node*)>& is_supported) {
  NodeMap<bool> supported = AskAboutCalls(module, is_supported);
  const Constraints constraints(module);
  NodeMap<uint32_t> stage(module.graph());
  NodeMap<std::string> labels(module.graph());
  auto edge = constraints.edges.begin();
  for (const Node* node : constraints.nodes) {
    if (internal::TakesItem(node) && node->operand(0)->is_call() &&
        node->operand(0)->value().is_sequence()) {
      supported[node] = supported[node->operand(0)];
    }
    for (; edge != constraints.edges.end() && edge->after == node; ++edge) {
      const bool leaves_partition = supported[edge->before] && !supported[node];
      stage[node] = std::max(stage[node], stage[edge->before] + (leaves_partition ? 1 : 0));
    }
    if (supported[node]) labels[node] = Cat(stage[node]);
  }
  return SplitByLabels(module, constraints, labels);
}

}  // namespace fxir
