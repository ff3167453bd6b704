// Applying an operator's shape rule to one call, with what holds for every operator.

#include "fxir/passes/analysis/internal/shapes/shape_rule.h"

#include <utility>

#include "fxir/passes/analysis/internal/shapes/autocast.h"

namespace fxir::internal::inference {
namespace {

// ---- The rule itself.

Value AskUser(const Definition& definition, const ShapeContext& context) {
  const Value value = context.Ask(definition.user_shape, !definition.user_shape_is_symbolic);
  const Value result = Substituted(value, {});
  return context.call().has(Trait::kView) ? context.View(result) : result;
}

Value RunRule(ShapeContext& context) {
  const Call& call = context.call();
  const Binding& binding = Resolver::BindingOf(call);
  if (call.is_known()) {
    const Definition& definition = *binding.callee->definition;
    if (definition.user_shape) return AskUser(definition, context);
    if (definition.shape) return definition.shape(context);
    if (binding.overload->signature.returns_nothing && !call.is_in_place()) return None();
  }
  const bool has_hooks = call.module() != nullptr && call.module()->has_custom_call();
  throw Undetermined{has_hooks ? "its layer has hooks or a forward of its own"
                               : Cat("there is no rule for '", OperatorName(call), "'")};
}

// ---- Forms that return an argument.

// Unless it changes how its argument is viewed, it leaves that as it is, with a rule or without.
void FinishInPlace(Outcome& outcome, const ShapeContext& context) {
  const Value target = context.Get(0);
  if (!target.is_tensor() || IsNone(outcome.value)) return;
  Value result = std::move(outcome.value);
  if (!context.call().has(Trait::kInPlaceView)) {
    if (result.is_tensor() && Conflict(Shape::Of(result).sizes, Shape::Of(target).sizes)) {
      Mismatch("a result of ", result.ToString(), " cannot be written to ", target.ToString());
    }
    result = target;
  }
  outcome = {.value = std::move(result),
             .base = context.OperandOf(0),
             .is_base_itself = true,
             .failure = std::move(outcome.failure)};
}

// `out` keeps its dtype, and is resized if it must be.
Value WrittenTo(const Value& out, const Value& result) {
  if (!out.is_tensor() || !result.is_tensor()) return {};
  if (out.tensor().sizes == result.tensor().sizes) return out;
  return Shape::Of(result).As(out.tensor().dtype).WithUnknownStrides();
}

void FinishOut(Outcome& outcome, const Step& step) {
  const auto& outs = Resolver::BindingOf(step.call).out_operands;
  const Value result = std::move(outcome.value);
  outcome = {.failure = std::move(outcome.failure)};
  if (outs.size() == 1 && !result.is_sequence()) {
    outcome.value = WrittenTo(step.operands[outs[0]], result);
    outcome.base = outs[0];
    outcome.is_base_itself = true;
  } else if (outs.size() == result.items().size()) {
    std::vector<Value> items;
    for (const size_t out : outs) {
      items.push_back(WrittenTo(step.operands[out], result.items()[items.size()]));
      outcome.item_bases.emplace_back(out);
    }
    outcome.value = Value::Tuple(std::move(items));
  }
}

}  // namespace

void ApplyShapeRule(Step& step, Environment& environment) {
  const Call& call = step.call;
  Outcome& outcome = step.outcome;
  auto operands = step.operands;
  ShapeContext context(step, operands, environment);
  std::optional<std::string> failure = Attempt(call, "shape", [&] {
    if (!step.modes->autocast.empty() && !call.is_in_place() && !call.is_out()) {
      CastOperands(step, {operands.data(), operands.size()});
    }
    outcome.value = RunRule(context);
  });
  if (failure) {
    outcome = {.failure = std::move(failure)};
    step.nested.clear();
  }
  if (call.is_in_place() || call.is_out()) {
    Attempt(call, "shape",
            [&] { call.is_out() ? FinishOut(outcome, step) : FinishInPlace(outcome, context); });
  }
  // A tensor within vmap shows one member of a batch, whose layout is not followed.
  if (!step.modes->vmap_sizes.empty() && !outcome.is_base_itself) {
    outcome.value = WithoutStrides(outcome.value);
  }
}

}  // namespace fxir::internal::inference
