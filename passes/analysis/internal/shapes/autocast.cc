#include "fxir/passes/analysis/internal/shapes/autocast.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {
namespace {

bool CanBeCast(const Value& value) {
  return value.is_tensor() && IsFloating(value.tensor().dtype) &&
         value.tensor().dtype != DType::kFloat64;
}

}  // namespace

std::optional<DType> AutocastDType(const Modes& modes, std::string_view device) {
  for (auto region = modes.autocast.rbegin(); region != modes.autocast.rend(); ++region) {
    if (device.substr(0, device.find(':')) == region->device_type) return region->dtype;
  }
  return std::nullopt;
}

bool IsAutocastOn(const Modes* modes) {
  const auto is_on = [](const Modes::AutocastRegion& region) { return region.dtype.has_value(); };
  return modes != nullptr && std::ranges::any_of(modes->autocast, is_on);
}

void CastOperands(const Step& step, std::span<Value> operands) {
  const AutocastPolicy policy = Resolver::BindingOf(step.call).autocast;
  const bool has_float32 = std::ranges::any_of(operands, [](const Value& value) {
    return CanBeCast(value) && value.tensor().dtype == DType::kFloat32;
  });
  for (Value& operand : operands) {
    operand = MapTensors(operand, [&](const Value& tensor) -> Value {
      if (MayBeCast(policy) && tensor.tensor().device.empty() && CanBeCast(tensor)) {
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

}  // namespace fxir::internal::inference
