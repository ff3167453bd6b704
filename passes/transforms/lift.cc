#include "fxir/passes/transforms/lift.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/state/state_uses.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir {
namespace {

using internal::Cat;

// What the get_attr reads; kUser if that is no weight, or if a layer's own code may put another
// tensor in its place while the graph runs.
InputKind KindOfWeight(const GraphModule& module, const Node* node,
                       const internal::StateUses& uses) {
  const std::string& path = node->target().str();
  const Module* parent = module.FindSubmodule(internal::SplitLastName(path).first);
  if (parent == nullptr || module.FindAttribute(path) == nullptr ||
      module.FindAttribute(path)->is_none()) {
    return InputKind::kUser;
  }
  const bool is_plain = parent->type().str().starts_with("torch.") && !parent->has_custom_call();
  if (!is_plain && uses.Of(*parent).whole > 0) return InputKind::kUser;
  if (module.FindParameter(path) != nullptr) return InputKind::kParameter;
  if (module.FindBuffer(path) != nullptr) return InputKind::kBuffer;
  return module.WeightOf(node) != nullptr ? InputKind::kConstant : InputKind::kUser;
}

void Replace(Node* node, Node* replacement) {
  node->ReplaceAllUsesWith(replacement, [](const Node*) { return true; });
  node->graph().EraseNode(node);
}

bool IsMutation(const OutputSpec& spec) {
  return spec.kind == OutputKind::kParameterMutation || spec.kind == OutputKind::kBufferMutation ||
         spec.kind == OutputKind::kInputMutation;
}

// True for each of `targets`, and for what may be a view of one.
NodeMap<bool> FindViewsOf(const absl::flat_hash_set<const Node*>& targets, const Graph& graph) {
  const EffectAnalysis effects(graph);
  NodeMap<bool> is_view(graph);
  for (const Node* node : graph.nodes()) {
    is_view[node] = targets.contains(node);
    for (const Node* input : effects.AliasedInputs(node)) is_view[node] |= is_view[input];
  }
  return is_view;
}

// Writes each mutation result to its placeholder, and returns how many there were.
size_t WriteMutations(GraphModule& module) {
  const std::vector<OutputSpec> specs = module.output_specs();
  if (std::ranges::none_of(specs, IsMutation)) return 0;
  Graph& graph = module.graph();
  absl::flat_hash_map<std::pair<bool, std::string>, Node*> inputs;  // By whether it is the user's.
  for (const auto& [node, spec] : module.signature().inputs) {
    const bool is_users = spec.kind == InputKind::kUser;
    inputs[{is_users, is_users ? node->target().str() : spec.path}] = node;
  }

  Node* output = graph.output_node();
  const Arg results = output->arg(0);
  std::vector<std::pair<Node*, Arg>> writes;
  absl::flat_hash_set<const Node*> targets;
  std::vector<Arg> kept;
  std::vector<OutputSpec> kept_specs;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (IsMutation(specs[i])) {
      const bool is_users = specs[i].kind == OutputKind::kInputMutation;
      writes.emplace_back(inputs.at({is_users, specs[i].target}), results[i]);
      targets.insert(writes.back().first);
    } else {
      kept.push_back(results[i]);
      kept_specs.push_back(specs[i]);
    }
  }

  // A value that shares a target's memory is saved before any target is overwritten.
  const NodeMap<bool> is_overwritten = FindViewsOf(targets, graph);
  const InsertionScope scope = graph.InsertingBefore(output);
  std::vector<Arg> sources;
  for (const auto& [target, value] : writes) {
    const bool needs_clone =
        value.is_node() && value != Arg(target) && is_overwritten[value.as_node()];
    sources.push_back(needs_clone ? graph.CallFunction("torch.ops.aten.clone.default", {value})
                                  : value);
  }
  for (size_t i = 0; i < writes.size(); ++i) {
    const auto& [target, value] = writes[i];
    Node* copy = graph.CallFunction("torch.ops.aten.copy_.default", {target, sources[i]});
    std::ranges::replace(kept, value, Arg(copy));  // The model returned the tensor that it wrote.
  }
  output->UpdateArg(0, Arg::Container(results.kind(), kept));
  module.set_output_specs(std::move(kept_specs));
  return writes.size();
}

}  // namespace

PassResult Lift(GraphModule& module) {
  internal::StateUses uses;
  uses.AddGraph(module);
  std::multimap<InputKind, Node*> reads;
  for (Node* node : module.graph().FindNodes(Op::kGetAttr)) {
    const InputKind kind = KindOfWeight(module, node, uses);
    if (kind != InputKind::kUser) reads.emplace(kind, node);
  }
  if (reads.empty()) return {};
  if (module.convention().kind == CallingConvention::Kind::kCustom) {
    throw Error(ErrorCode::kUnsupported,
                "cannot lift the weights: the module has a code generator of its own, which would "
                "not pass them");
  }

  internal::UpdateValues(module);
  absl::flat_hash_map<std::string, Node*> inputs;
  for (const auto& [node, spec] : module.signature().inputs) inputs[spec.path] = node;
  Node* last = nullptr;
  for (const auto& [kind, node] : reads) {
    Node*& input = inputs[node->target().str()];
    if (input == nullptr) {
      last = input = internal::AddLiftedInput(module.graph(), {kind, node->target()}, last);
      input->SetMeta(node->meta());
      const Tensor* weight = module.WeightOf(node);
      if (weight != nullptr && !node->value().is_known()) input->SetValue(Value::Of(*weight));
    }
    Replace(node, input);
  }
  internal::AcceptRecords(module);
  return {reads.size()};
}

PassResult Unlift(GraphModule& module) {
  module.graph().Lint();
  if (!module.is_lifted()) return {};
  const GraphSignature signature = module.signature();
  for (const auto& [node, spec] : signature.inputs) {
    if (!spec.is_weight() || !spec.path.empty()) continue;
    throw Error(ErrorCode::kUnsupported,
                Cat("cannot unlift '", node->name(),
                    "': the graph came without this weight; read "
                    "the ExportedProgram itself, and not its graph_module"),
                node->name());
  }

  internal::UpdateValues(module);
  PassResult result{WriteMutations(module)};
  Graph& graph = module.graph();
  for (const auto& [node, spec] : signature.inputs) {
    if (spec.path.empty()) continue;
    const InsertionScope scope = graph.InsertingAfter(node);
    Node* read = graph.GetAttr(spec.path);
    read->SetMeta(node->meta());
    Replace(node, read);
    ++result.changes;
  }
  internal::UpdateValues(module);
  return result;
}

}  // namespace fxir
