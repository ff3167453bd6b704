#include "fxir/passes/transforms/internal/pinned_inputs.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "fxir/ir/internal/input_checks.h"
#include "fxir/passes/analysis/internal/alias/written_values.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/internal/lowering/general_rules.h"

namespace fxir::internal {
namespace {

constexpr const char* kAssert = "torch.ops.aten._assert_scalar.default";

// An object is not recorded either, but no operator of ATen would have taken one.
bool IsOnlyOptionalArgument(const Node* input, CallResolver& resolver) {
  return std::ranges::all_of(input->users(), [&](const Node* user) {
    const Call call = resolver.Resolve(user);
    const bool is_of_torch = call.module() != nullptr ? call.is_known() : !call.overload().empty();
    return is_of_torch && !call.is_python_operator() && user->operand(0) != input;
  });
}

// The assert compares with `==`, which no NaN passes.
bool HoldsNan(const Arg& constant) {
  return constant.is_float() ? std::isnan(constant.as_float())
                             : std::ranges::any_of(constant, HoldsNan);
}

bool HoldsList(const Arg& constant) {
  return constant.kind() == Arg::Kind::kList || std::ranges::any_of(constant, HoldsList);
}

std::optional<Arg> ConstantOf(const Node* input, CallResolver& resolver) {
  if (input->contract().promises_anything() || input->target().str().starts_with('*')) return {};
  const Value recorded = inference::RecordedValue(input);
  if (recorded.is_known()) {
    return inference::IsSymbolic(recorded) ? std::nullopt : lowering::AsArgument(recorded);
  }
  const bool is_none = input->num_args() == 1 && input->arg(0).is_none();
  return is_none && IsOnlyOptionalArgument(input, resolver) ? std::optional(Arg()) : std::nullopt;
}

}  // namespace

size_t PinConstantInputs(GraphModule& module) {
  Graph& graph = module.graph();
  const std::vector<Node*> inputs = graph.FindNodes(Op::kPlaceholder);
  const auto has_example = [](const Node* input) {
    return inference::RecordedValue(input).is_tensor();
  };
  if (std::ranges::none_of(inputs, has_example)) return 0;
  CallResolver resolver(graph);
  std::optional<NodeMap<bool>> is_written;
  size_t pinned = 0;
  for (Node* input : inputs) {
    const std::optional<Arg> constant = ConstantOf(input, resolver);
    if (!constant || HoldsNan(*constant)) continue;
    if (HoldsList(*constant)) {  // Each use would get a list of its own, and so miss a write.
      if (!is_written) is_written = FindWrittenValues(graph, EffectAnalysis(graph));
      if ((*is_written)[input]) continue;
    }
    const Value value = inference::ValueOf(*constant);
    if (!input->value().is_known()) input->SetMeta(WithValue(input->meta(), value));
    std::vector<Node*> users;
    for (Node* user : input->users()) {
      if (!ComparesPinnedInput(user) && !IsExportGuard(user)) users.push_back(user);
    }
    if (users.empty()) continue;

    for (Node* user : users) {
      ReplaceInputs(user, [&](Node* each) { return each == input ? *constant : Arg(each); });
    }
    const InsertionScope scope = graph.InsertingBefore(inputs.back()->next());
    Node* is_given = graph.CallFunction("operator.eq", {input, *constant});
    is_given->SetMeta({.value = Value::Scalar(true)});
    graph.CallFunction(kAssert, {is_given, Cat("the graph was lowered for ", input->target().str(),
                                               "=", value.ToString())});
    ++pinned;
  }
  return pinned;
}

bool ComparesPinnedInput(const Node* node) {
  return CallsFunction(node, "operator.eq") && node->num_operands() == 1 &&
         node->operand(0)->op() == Op::kPlaceholder && node->has_users() &&
         std::ranges::all_of(node->users(),
                             [](const Node* user) { return CallsFunction(user, kAssert); });
}

}  // namespace fxir::internal
