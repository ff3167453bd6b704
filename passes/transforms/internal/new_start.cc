// The new inputs have no contract: they come from a caller, of whom nothing has been promised.

#include "fxir/passes/transforms/internal/new_start.h"

#include <algorithm>
#include <string_view>

#include "fxir/ir/internal/input_checks.h"
#include "fxir/passes/operators/internal/bind/resolver.h"
#include "fxir/passes/transforms/internal/partition.h"
#include "fxir/passes/transforms/internal/size_sources.h"

namespace fxir::internal {
namespace {

void DropCallingConvention(GraphModule& module) {
  module.set_convention({});
  ForgetCaller(module);
  for (Node* node : module.graph().FindNodes(Op::kCallModule)) {
    if (IsExportGuard(node) && !node->has_users()) module.graph().EraseNode(node);
  }
  const Attributes hooks = module.hooks();
  for (const auto& [name, hook] : hooks) {
    if (name.starts_with("_forward_pre_hooks") || name == kExportHook) {
      module.hooks().Erase(name);
    }
  }
}

}  // namespace

NewStart::NewStart(GraphModule& module, std::span<const Cut> cuts) : graph_(module.graph()) {
  DropCallingConvention(module);
  for (const Cut& cut : cuts) {
    is_before_[cut.value] = true;
    for (const Node* node : cut.work) is_before_[node] = true;
  }
  for (const Node* node : graph_.nodes().reversed()) {
    if (!is_before_[node]) continue;
    for (const Node* input : node->inputs()) is_before_[input] = true;
  }

  Node* next = *graph_.nodes().begin();
  while (next->op() == Op::kPlaceholder && next->input_spec() != InputSpec()) next = next->next();
  for (Node* node : graph_.FindNodes(Op::kPlaceholder)) {
    if (node->input_spec() != InputSpec()) continue;
    node->SetContract({});
    old_inputs_.push_back(node);
  }
  std::vector<Node*> inputs;
  for (const Cut& cut : cuts) inputs.push_back(AddInput(cut, next));
  ReadSizesFrom(inputs);
}

Node* NewStart::AddInput(const Cut& cut, Node* next) {
  const InsertionScope scope = graph_.InsertingBefore(next);
  Node* input = graph_.CreateNode(Op::kPlaceholder, "input", {}, {}, cut.name);
  input->SetTarget(input->name());
  input->SetMeta(MetaOfCarrier(cut.value));
  // After a call that works in place, the model may go on using the tensor under its old name.
  Resolver resolver(graph_);
  for (Node* value = cut.value; value != nullptr;) {
    const bool is_result = value == cut.value;
    value->ReplaceAllUsesWith(input, [&](const Node* user) {
      return cut.work.back()->IsBefore(user) || (is_result && !IsBeforeCut(user));
    });
    const Call call = resolver.CallOf(value);
    const bool returns_argument =
        call.is_in_place() && call.num_args() > 0 && call.arg(0).is_node();
    value = returns_argument ? call.arg(0).as_node() : nullptr;
  }
  return input;
}

void NewStart::ReadSizesFrom(const std::vector<Node*>& inputs) {
  SizeSources sources;
  for (Node* input : inputs) sources.Add(input);
  Node* first = *graph_.nodes().begin();
  while (first->op() == Op::kPlaceholder) first = first->next();
  std::vector<Node*> sizes;
  for (Node* node : graph_.nodes()) {
    const std::string_view symbol = LoneSymbolOf(node->value());
    if (node->has_users() && sources.Find(symbol) != nullptr) sizes.push_back(node);
  }
  const InsertionScope scope = graph_.InsertingBefore(first);
  for (Node* size : sizes) {
    Node* source = sources.Read(std::string(LoneSymbolOf(size->value())));
    if (source != size) size->ReplaceAllUsesWith(source);
  }
}

void NewStart::Finish() {
  for (Node* input : old_inputs_) {
    if (!input->has_users()) graph_.EraseNode(input);
  }
}

}  // namespace fxir::internal
