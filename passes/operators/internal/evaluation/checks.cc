// Evaluates asserts. One that passes can go; one that fails stays, to raise when the model runs.

#include <algorithm>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::evaluation {
namespace {

Arg Passed(bool holds) {
  if (!holds) Decline("the check may fail");
  return {};
}

}  // namespace

Arg AssertTruth(Context& call) { return Passed(call.Scalar(0, 0) != 0); }

Arg AssertMetadata(Context& call) {
  const Arg tensor = call.Get(0);
  if (tensor.kind() != Arg::Kind::kTensor) return Passed(false);
  const Tensor::Layout& layout = tensor.as_tensor().layout();
  const auto has_numbers = [&](Param param, const std::vector<int64_t>& numbers) {
    return !call.Has(param) || std::ranges::equal(call.Integers(param), numbers);
  };
  const auto has = [&](Param param, const Arg& value) {
    return !call.Has(param) || call.Get(param) == value;
  };
  return Passed(has_numbers("size", layout.sizes) && has_numbers("stride", layout.strides) &&
                has("dtype", layout.dtype) && has("device", Arg::Device(layout.device)) &&
                has("layout", Arg::Layout("strided")));
}

}  // namespace fxir::internal::evaluation
