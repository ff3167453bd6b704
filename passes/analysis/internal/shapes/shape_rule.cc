// Applying an operator's shape rule to one call, with what holds for every operator.

#include "fxir/passes/analysis/internal/shapes/shape_rule.h"

#include <algorithm>
#include <utility>

namespace fxir::internal::inference {
namespace {

// ---- Autocast casts a call's operands before the operator sees them.

std::optional<DType> AutocastDType(const Modes& modes, std::string_view device) {
  for (auto region = modes.autocast.rbegin(); region != modes.autocast.rend(); ++region) {
    if (device.substr(0, device.find(':')) == region->device_type) return region->dtype;
  }
  return std::nullopt;
}

bool CanBeCast(const Value& value) {
  return value.is_tensor() && IsFloating(value.tensor().dtype) &&
         value.tensor().dtype != DType::kFloat64;
}

void CastOperands(const Step& step, std::span<Value> operands) {
  const AutocastPolicy policy = Resolver::BindingOf(step.call).autocast;
  const bool has_float32 = std::ranges::any_of(operands, [](const Value& value) {
    return CanBeCast(value) && value.tensor().dtype == DType::kFloat32;
  });
  for (Value& operand : operands) {
    operand = MapTensors(operand, [&](const Value& tensor) -> Value {
      const bool may_be_cast = policy.on_cpu != Autocast::kNone || policy.on_gpu != Autocast::kNone;
      if (may_be_cast && tensor.tensor().device.empty() && CanBeCast(tensor)) {
        // For a proof, ProvedValues takes no such dtype as fixed. But a cast may change the
        // strides.
        return WithoutStrides(tensor);
      }
      const std::optional<DType> lower = AutocastDType(*step.modes, tensor.tensor().device);
      if (!lower || !CanBeCast(tensor)) return tensor;
      const Shape shape = Shape::Of(tensor);
      const Autocast cast = shape.is_on_cpu() ? policy.on_cpu : policy.on_gpu;
      if (cast == Autocast::kUnknown) throw Undetermined{"its dtype under autocast is not known"};
      if (cast == Autocast::kNone || (cast == Autocast::kWidest && !has_float32)) return tensor;
      const DType dtype = cast == Autocast::kLower ? *lower : DType::kFloat32;
      return dtype == shape.dtype ? tensor : Value(shape.Fresh().As(dtype));
    });
  }
}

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
