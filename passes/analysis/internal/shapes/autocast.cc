#include "fxir/passes/analysis/internal/shapes/autocast.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {
namespace {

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

}  // namespace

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

}  // namespace fxir::internal::inference
