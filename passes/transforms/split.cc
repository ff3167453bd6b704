// Labels the nodes, orders the groups, works out what crosses between them, and only then edits.
// Switches of modes belong to no group: each graph gets those that its own calls need.

#include "fxir/passes/transforms/split.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/transforms/internal/flat_crossings.h"
#include "fxir/passes/transforms/internal/partition.h"
#include "fxir/passes/transforms/internal/schedule.h"
#include "fxir/passes/transforms/internal/size_sources.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::Constraints;
using internal::Group;
using internal::ModeState;
using internal::ModeStates;
using internal::ModeWriter;
using internal::Partition;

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

// Works out what goes into and out of each group that has a label.
class Planner {
 public:
  Planner(Graph& graph, const Constraints& constraints, NodeMap<std::string>& labels,
          const ModeStates& modes, const SplitOptions& options)
      : graph_(graph), labels_(labels), modes_(modes), options_(options) {
    for (const Node* node : constraints.nodes) has_place_[node] = true;
  }

  // One for each group. A size that must be read for one is a new node of its tensor's partition,
  // or else has no label.
  std::vector<Partition> Run(const std::vector<Group>& groups) {
    partitions_.resize(groups.size());
    for (Node* node : graph_.FindNodes(Op::kPlaceholder)) sizes_.Add(node);
    for (size_t i = 0; i < groups.size(); ++i) {
      Partition& partition = partitions_[i];
      std::ranges::copy_if(groups[i].nodes, std::back_inserter(partition.nodes),
                           [&](const Node* node) { return !modes_.IsSwitch(node); });
      if (!groups[i].label.empty()) FindInputs(partition, groups[i].label);
      for (Node* node : partition.nodes) {
        owners_[node] = &partition;
        sizes_.Add(node);
      }
    }
    for (Partition& partition : partitions_) {
      std::ranges::copy_if(partition.nodes, std::back_inserter(partition.results),
                           [this](const Node* node) { return IsResult(node); });
    }
    return std::move(partitions_);
  }

 private:
  // One that an unknown call may bind to another tensor is read where it was.
  bool GoesAlong(const Node* node) {
    return internal::FetchesGraph(node) ||
           (options_.own_weights && node->op() == Op::kGetAttr && !has_place_[node]);
  }

  void FindInputs(Partition& partition, const std::string& label) {
    absl::flat_hash_set<const Node*> seen;
    for (const Node* node : partition.nodes) {
      for (Node* input : node->inputs()) {
        if (labels_[input] == label || GoesAlong(input) || !seen.insert(input).second) continue;
        if (options_.own_weights && input->input_spec().is_weight()) {
          throw Error(ErrorCode::kInvalidArgument,
                      Cat("cannot split: a partition cannot own '", input->name(),
                          "', which is an input of the module; run `unlift` first"),
                      input->name());
        }
        partition.inputs.push_back(input);
      }
    }
    for (const std::string& symbol : sizes_.OpenSymbolsOf(partition.inputs)) {
      if (sizes_.Find(symbol) != nullptr) partition.inputs.push_back(SizeNode(symbol));
    }
    for (const Node* input : partition.inputs) is_input_[input] = true;
  }

  Node* SizeNode(const std::string& symbol) {
    const Node* source = sizes_.Find(symbol)->node;
    Node* size = sizes_.Read(symbol);
    if (const std::string label = labels_[source]; size != source && !label.empty()) {
      labels_[size] = label;
      owners_[source]->nodes.push_back(size);
    }
    return size;
  }

  bool IsResult(const Node* node) {
    const NodeMap<std::string>& labels = labels_;
    return is_input_[node] || std::ranges::any_of(node->users(), [&](const Node* user) {
             return labels[user] != labels[node] && !modes_.IsSwitch(user);
           });
  }

  Graph& graph_;
  NodeMap<std::string>& labels_;
  const ModeStates& modes_;
  const SplitOptions& options_;
  std::vector<Partition> partitions_;
  internal::SizeSources sizes_;
  NodeMap<Partition*> owners_;
  NodeMap<bool> has_place_;
  NodeMap<bool> is_input_;
};

// Adds the call of `partition`, and enters in `replacements` what now gives each of its results.
Node* CallPartition(GraphModule& module, const std::string& path, const Partition& partition,
                    NodeMap<Node*>& replacements) {
  std::vector<Arg> args;
  for (Node* input : partition.inputs) {
    args.emplace_back(replacements[input] != nullptr ? replacements[input] : input);
  }
  Node* call = module.graph().CallModule(path, args);
  const std::vector<Node*>& results = partition.results;
  if (results.size() > 1) {
    call->SetMeta(
        {.value = internal::ValueOfAll(results), .value_key = results.front()->meta().value_key});
  }
  for (size_t i = 0; i < results.size(); ++i) {
    Node* item =
        results.size() > 1 ? module.graph().CallFunction("operator.getitem", {call, i}) : call;
    item->SetMeta(internal::MetaOfCarrier(results[i]));
    replacements[results[i]] = item;
  }
  return call;
}

void UseReplacements(Node* node, const NodeMap<Node*>& replacements) {
  for (Node* input : node->inputs()) {
    if (replacements[input] != nullptr) node->ReplaceInputWith(input, replacements[input]);
  }
}

// The moved nodes, the old switches, and the get_attr nodes that only they used.
void EraseMoved(Graph& graph, const NodeMap<std::string>& labels, const ModeStates& modes) {
  NodeMap<bool> lost_user(graph);
  for (Node* node : graph.nodes().reversed()) {
    const bool is_left_over = lost_user[node] && node->op() == Op::kGetAttr && !node->has_users();
    if (!labels[node].empty() || modes.IsSwitch(node) || is_left_over) {
      for (const Node* input : node->inputs()) lost_user[input] = true;
      graph.EraseNode(node);
    }
  }
}

// A partition starts from the caller's modes. One that sets the grad mode throughout need not.
ModeState ModesAround(const Partition& partition, const ModeStates& modes,
                      const ModeWriter& writer) {
  const bool sets_grad = std::ranges::all_of(partition.nodes, [&](const Node* node) {
    return modes.Of(node) == nullptr || modes.Of(node)->grad.has_value();
  });
  return {.grad = sets_grad ? writer.grad() : std::nullopt};
}

std::vector<Node*> SplitByLabels(GraphModule& module, const Constraints& constraints,
                                 NodeMap<std::string>& labels, const SplitOptions& options) {
  Graph& graph = module.graph();
  const std::vector<Group> groups = internal::Schedule(constraints, labels);
  internal::UpdateValues(module);
  const ModeStates modes(graph);
  const uint32_t first_new_id = graph.id_bound();
  const std::vector<Partition> partitions =
      Planner(graph, constraints, labels, modes, options).Run(groups);

  // Each group in turn goes to the end of the graph.
  Node* output = graph.output_node();
  const InsertionScope scope = graph.InsertingBefore(output);
  ModeWriter writer(graph);
  NodeMap<Node*> replacements(graph);
  NodeMap<bool> is_placed(graph);
  const auto place = [&](Node* node) {
    if (std::exchange(is_placed[node], true)) return;
    if (const ModeState* state = modes.Of(node)) writer.SwitchTo(*state);
    output->Prepend(node);
    UseReplacements(node, replacements);
  };
  std::vector<Node*> calls;
  for (size_t i = 0; i < groups.size(); ++i) {
    const Partition& partition = partitions[i];
    if (groups[i].label.empty()) {
      std::ranges::for_each(partition.nodes, place);
      continue;
    }
    for (Node* input : partition.inputs) {
      if (input->id() >= first_new_id && labels[input].empty()) place(input);
    }
    const std::string path = module.UniquePath(Cat("submod_", groups[i].label));
    module.AddSubmodule(path, internal::BuildPartition(module, partition, modes));
    writer.SwitchTo(ModesAround(partition, modes, writer));
    calls.push_back(CallPartition(module, path, partition, replacements));
  }
  if (const ModeState* state = modes.Of(output)) writer.SwitchTo(*state);
  writer.Finish();
  UseReplacements(output, replacements);
  EraseMoved(graph, labels, modes);
  internal::UpdateValues(module);
  return calls;
}

std::vector<Node*> SplitFlat(GraphModule& module, NodeMap<std::string> labels,
                             const SplitOptions& options) {
  if (options.only_tensors) {
    internal::UpdateValues(module);
    internal::FlattenCrossings(module, labels);
  }
  return SplitByLabels(module, Constraints(module), labels, options);
}

// An option may be refused after the first edit, so it is tried on a copy.
std::vector<Node*> SplitWithOptions(GraphModule& module, NodeMap<std::string> labels,
                                    const SplitOptions& options) {
  if (options.only_tensors || (options.own_weights && module.is_lifted())) {
    const std::shared_ptr<GraphModule> copy = module.Clone();
    NodeMap<std::string> copied_labels(copy->graph());
    const Node* twin = *copy->graph().nodes().begin();
    for (const Node* node : module.graph().nodes()) {
      copied_labels[std::exchange(twin, twin->next())] = labels[node];
    }
    SplitFlat(*copy, std::move(copied_labels), options);
  }
  return SplitFlat(module, std::move(labels), options);
}

}  // namespace

std::vector<Node*> Split(GraphModule& module, const std::function<std::string(Node*)>& partition_of,
                         const SplitOptions& options) {
  NodeMap<std::string> labels = AskAboutCalls(module, partition_of);
  for (const Node* node : module.graph().nodes()) {
    if (labels[node].find('.') == std::string::npos) continue;
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot split: the label '", labels[node], "' of '", node->name(),
                    "' would be part of a submodule's name, so it cannot hold a dot"),
                node->name());
  }
  return SplitWithOptions(module, std::move(labels), options);
}

// A supported call goes in partition n if at most n + 1 stretches of supported calls lie on a chain
// that ends with it. No two stretches of one chain can share a partition, so there are no fewer.
std::vector<Node*> SplitSupported(GraphModule& module,
                                  const std::function<bool(Node*)>& is_supported,
                                  const SplitOptions& options) {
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
  return options.only_tensors || options.own_weights
             ? SplitWithOptions(module, std::move(labels), options)
             : SplitByLabels(module, constraints, labels, options);
}

}  // namespace fxir
