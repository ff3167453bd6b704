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
constexpr const char* kAssertMetadata = "torch.ops.aten._assert_tensor_metadata.default";
constexpr const char* kFull = "torch.ops.aten.full.default";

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

// An argument that torch converts to the type of its parameter gives the same for 2 and for 2.0.
bool MayDependOnType(const Call& call, const Node* input) {
  if (!call.is_known()) return true;
  const std::vector<Slot>& slots = Resolver::BindingOf(call).args;
  bool may_depend = false;
  for (size_t i = 0; i < slots.size(); ++i) {
    const Type type = slots[i].parameter != nullptr ? slots[i].parameter->type : Type::kAny;
    if (type == Type::kInt || type == Type::kFloat || type == Type::kBool) continue;
    ForEachNode(call.arg(i), [&](const Node* node) { may_depend |= node == input; });
  }
  return may_depend;
}

// Whether it equals a number of another type, as 1, 1.0 and True do, or holds such a number.
bool HoldsWholeNumber(const Arg& constant) {
  if (constant.is_float()) return std::fmod(constant.as_float(), 1) == 0;
  return constant.is_int() || constant.is_bool() || std::ranges::any_of(constant, HoldsWholeNumber);
}

// Core ATen cannot ask for a number's type, but `full` takes its dtype from that.
void AssertTypes(Node* given, const Arg& constant) {
  Graph& graph = given->graph();
  if (constant.is_sequence()) {
    for (size_t i = 0; i < constant.size(); ++i) {
      if (HoldsWholeNumber(constant[i]))
        AssertTypes(graph.CallFunction("operator.getitem", {given, i}), constant[i]);
    }
    return;
  }
  const DType dtype = constant.is_bool()  ? DType::kBool
                      : constant.is_int() ? DType::kInt64
                                          : DType::kFloat32;
  Node* tensor = graph.CreateNode(Op::kCallFunction, kFull, Tuple{List{}, given}, {},
                                  Cat("type_of_", given->name()));
  graph.CallFunction(kAssertMetadata, {tensor}, {{"dtype", dtype}});
}

// The recursion follows the nesting of a constant.
bool OnlyFeedsAsserts(const Node* node) {
  const auto is_part_of_check = [](const Node* user) {
    return CallsFunction(user, kAssert) || CallsFunction(user, kAssertMetadata) ||
           OnlyFeedsAsserts(user);
  };
  return (CallsFunction(node, "operator.eq") || CallsFunction(node, kFull) || TakesItem(node)) &&
         node->has_users() && std::ranges::all_of(node->users(), is_part_of_check);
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
      if (!ChecksPinnedInput(user) && !IsExportGuard(user)) users.push_back(user);
    }
    if (users.empty()) continue;

    const bool needs_types =
        HoldsWholeNumber(*constant) && std::ranges::any_of(users, [&](const Node* user) {
          return MayDependOnType(resolver.Resolve(user), input);
        });
    for (Node* user : users) {
      ReplaceInputs(user, [&](Node* each) { return each == input ? *constant : Arg(each); });
    }
    const InsertionScope scope = graph.InsertingBefore(inputs.back()->next());
    Node* is_given = graph.CallFunction("operator.eq", {input, *constant});
    is_given->SetMeta({.value = Value::Scalar(true)});
    graph.CallFunction(kAssert, {is_given, Cat("the graph was lowered for ", input->target().str(),
                                               "=", value.ToString())});
    if (needs_types) AssertTypes(input, *constant);
    ++pinned;
  }
  return pinned;
}

bool ChecksPinnedInput(const Node* node) {
  const Node* source = node->num_operands() == 1 ? node->operand(0) : node;
  while (TakesItem(source)) source = source->operand(0);
  return source->op() == Op::kPlaceholder && OnlyFeedsAsserts(node);
}

}  // namespace fxir::internal
