// Runs the shape rule on the constants' own layouts, and turns the values that it gives into
// tensors.

#include "fxir/passes/operators/internal/evaluation/context.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "fxir/passes/analysis/internal/shapes/shape_rule.h"

namespace fxir::internal::evaluation {
namespace {

// For a call on its own, under no mode. What depends on data is left to the evaluation rule.
class Isolated final : public inference::Environment {
 public:
  inference::Assumptions& assumptions() override { return assumptions_; }
  bool assumes_usual_kernels() const override { return false; }
  void SetModes(inference::Modes) override {}
  Expr NewSymbol(Symbol) override { Decline("the size of its result depends on data"); }
  inference::Run RunNested(std::string_view, const std::vector<Value>&) override {
    Decline("it runs a nested graph");
  }

 private:
  inference::Assumptions assumptions_;
};

bool IsPlainInteger(const Expr& size) { return size.is_int(); }

// Later views rely on the strides, so they must be those that torch would give.
std::optional<Tensor::Layout> LayoutOf(const Value& value) {
  if (!value.is_tensor()) return std::nullopt;
  const TensorType& type = value.tensor();
  if (type.device.empty() || !type.strides || !type.offset.is_int() ||
      !std::ranges::all_of(type.sizes, IsPlainInteger) ||
      !std::ranges::all_of(*type.strides, IsPlainInteger)) {
    return std::nullopt;
  }
  Tensor::Layout layout{.dtype = type.dtype, .offset = type.offset.as_int(), .device = type.device};
  for (const Expr& size : type.sizes) layout.sizes.push_back(size.as_int());
  for (const Expr& stride : *type.strides) layout.strides.push_back(stride.as_int());
  return layout;
}

// The constant that `value` describes, with its tensors on `storage` or else on absent ones.
std::optional<Arg> Realize(const Value& value, const std::shared_ptr<const Storage>& storage) {
  if (value.is_scalar()) {
    return value.scalar().kind() != Arg::Kind::kSymbolic ? std::optional(value.scalar())
                                                         : std::nullopt;
  }
  if (std::optional<Tensor::Layout> layout = LayoutOf(value)) {
    return Tensor(*std::move(layout), storage);
  }
  if (!value.is_sequence()) return std::nullopt;
  std::vector<Arg> items;
  for (const Value& item : value.items()) {
    std::optional<Arg> constant = Realize(item, storage);
    if (!constant) return std::nullopt;
    items.push_back(*std::move(constant));
  }
  return value.kind() == Value::Kind::kList ? Arg(List(items)) : Arg(Tuple(items));
}

template <typename T>
T Known(std::optional<T> result) {
  if (!result) Decline("the layout of its result is not known");
  return *std::move(result);
}

// Those that only its spelling has, such as `requires_grad`.
bool HasExtraArguments(const Call& call) {
  return std::ranges::any_of(Resolver::BindingOf(call).args,
                             [](const Slot& slot) { return slot.parameter == nullptr; });
}

}  // namespace

Context::Context(const Call& call, std::span<const Arg> operands)
    : step_(call), operands_(operands) {
  static const auto* const kNoModes = new auto(std::make_shared<const inference::Modes>());
  // A user's rule need not tell the strides or the offset truly.
  if (!call.is_known() || !definition().shape || definition().user_shape) return;
  step_.modes = *kNoModes;
  for (const Arg& operand : operands) step_.operands.push_back(inference::ValueOf(operand));
  Isolated environment;
  ApplyShapeRule(step_, environment);
  // Whether a scatter into a slice keeps the gaps differs between torch's real and fake kernels.
  // Any view that is possible with them is possible without.
  if (call.FindArg("src") && value().is_tensor() && !value().tensor().strides &&
      Get(0).kind() == Arg::Kind::kTensor && definition().evaluation) {
    const Value dense = inference::Shape::Of(inference::ValueOf(Get(0))).Fresh();
    if (inference::SameShapes(dense, value())) step_.outcome.value = dense;
  }
  if (!call.effects().checks && !inference::HasTensor(value())) plain_ = Realize(value(), nullptr);
}

const Definition& Context::definition() const {
  return *Resolver::BindingOf(call()).callee->definition;
}

// Other calls that share memory may also change how it is read, as `conj` does.
bool Context::IsPlainView() const {
  if (!step_.outcome.base) return false;
  return step_.outcome.is_base_itself || call().has(Trait::kReshape) ||
         (call().has(Trait::kView) && !definition().evaluation);
}

bool Context::needs_no_data() const {
  const bool shares = step_.outcome.base || !step_.outcome.item_bases.empty();
  const bool checks_metadata = call().effects().checks && call().has(Trait::kReadsMetadata);
  return plain_ || IsPlainView() || (has_rule() && (shares || checks_metadata));
}

std::optional<Arg> Context::Outline() const { return Realize(value(), nullptr); }

bool Context::has_rule() const { return call().is_known() && definition().evaluation; }

Arg Context::Compute() {
  if (plain_) return *plain_;
  if (call().is_known() && definition().user_shape) Decline("it has a user's shape rule");
  if (IsPlainView()) return AsView();
  if (!has_rule()) Decline("fxir cannot compute it without torch");
  return definition().evaluation(*this);
}

Arg Context::Get(Param param) const {
  const std::optional<size_t> index = param.index ? param.index : call().FindArg(param.name);
  if (!index || *index >= call().num_args()) return {};
  const Slot& slot = Resolver::BindingOf(call()).args[*index];
  size_t next = slot.first_operand;
  return slot.value.MapNodes([&](Node*) { return operands_[next++]; });
}

Array Context::ArrayOf(const Arg& constant) {
  return constant.kind() == Arg::Kind::kTensor ? Array::Of(constant.as_tensor())
                                               : Array::OfNumber(constant);
}

Element Context::Scalar(Param param, Element fallback) const {
  return Has(param) ? Input(param).Reshaped({}).Get() : fallback;
}

int64_t Context::Integer(Param param, int64_t fallback) const {
  return Scalar(param, fallback).integer();
}

Index Context::Integers(Param param) const {
  const Arg list = Get(param);
  if (!list.is_none() && !list.is_sequence()) return {Integer(param)};
  Index integers;
  for (const Arg& item : list) integers.push_back(ArrayOf(item).Get().integer());
  return integers;
}

Array Context::Output() const {
  if (const std::optional<std::string>& failure = step_.outcome.failure) Decline(*failure);
  if (HasExtraArguments(call())) Decline("it has an argument that ATen lacks");
  return Array::New(Known(LayoutOf(value())));
}

Array Context::Output(size_t item) const {
  return Array::New(
      Known(LayoutOf(item < value().items().size() ? value().items()[item] : Value())));
}

Arg Context::ViewOf(const Tensor& base, const BuiltinShapeRule& shape_rule) const {
  inference::Step step(call());
  step.modes = step_.modes;
  Isolated environment;
  inference::ShapeContext context(step, step_.operands, environment);
  return Known(Realize(shape_rule(context), base.storage()));
}

Arg Context::AsView() const {
  const inference::Outcome& outcome = step_.outcome;
  const auto view = [&](const Value& value, std::optional<size_t> operand) {
    if (!operand || operands_[*operand].kind() != Arg::Kind::kTensor) Decline("it is no view");
    return Known(Realize(value, operands_[*operand].as_tensor().storage()));
  };
  if (outcome.is_base_itself && outcome.base) return operands_[*outcome.base];
  if (outcome.item_bases.empty()) return view(value(), outcome.base);
  std::vector<Arg> items;
  for (const Value& item : value().items()) {
    items.push_back(view(item, outcome.item_bases.at(items.size())));
  }
  return Tuple(items);
}

}  // namespace fxir::internal::evaluation
