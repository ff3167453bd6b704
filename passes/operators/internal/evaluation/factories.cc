// Evaluates the operators that make a tensor from sizes and numbers.

#include <cstdint>
#include <utility>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::evaluation {
namespace {

// Sets the elements of a tensor with one dimension.
Arg Tabulate(const Array& result, absl::FunctionRef<Element(int64_t)> at) {
  int64_t position = 0;
  result.Map({}, [&](std::span<const Element>) { return at(position++); });
  return result;
}

void FillFrom(const Arg& data, const Array& result) {
  if (!data.is_sequence()) return result.CopyFrom(Context::ArrayOf(data));
  if (std::cmp_not_equal(data.size(), result.size(0))) Decline("its rows differ in length");
  for (size_t i = 0; i < data.size(); ++i) {
    FillFrom(data[i], result.Selected(0, static_cast<int64_t>(i)));
  }
}

}  // namespace

EvaluationRule Filled(int value) {
  return [=](Context& call) -> Arg {
    const Array result = call.Output();
    result.CopyFrom(Array::OfNumber(value));
    return result;
  };
}

EvaluationRule FilledWith(const char* parameter) {
  return [=](Context& call) -> Arg {
    const Array result = call.Output();
    result.CopyFrom(call.Input(parameter));
    return result;
  };
}

Arg Arange(Context& call) {
  const Array result = call.Output();
  const Element start = call.Scalar("start", 0);
  const Element step = call.Scalar("step", 1);
  if (!IsFloating(result.dtype()) && (start.is_real() || step.is_real())) {
    Decline("how it rounds its bounds depends on torch's release");
  }
  return Tabulate(result, [&](int64_t i) { return start + step * i; });
}

Arg Eye(Context& call) {
  const Array result = call.Output();
  for (int64_t i = 0; i < result.size(0) && i < result.size(1); ++i) result.Set({i, i}, 1);
  return result;
}

Arg FromData(Context& call) {
  const Array result = call.Output();
  FillFrom(call.Get("data"), result);
  return result;
}

// Each half counts from its own end, so both ends are exact.
Arg Linspace(Context& call) {
  const Array result = call.Output();
  const DType dtype = result.dtype();
  if (dtype != DType::kFloat32 && dtype != DType::kFloat64) {
    Decline("torch's kernels round its steps in different ways");
  }
  const Element start = call.Scalar("start", 0).As(dtype);
  const Element end = call.Scalar("end", 0).As(dtype);
  const int64_t last = result.numel() - 1;
  if (last <= 0) return Tabulate(result, [&](int64_t) { return start; });
  const Element step = Element((end - start).As(dtype).real() / Element(last).real()).As(dtype);
  return Tabulate(
      result, [&](int64_t i) { return 2 * i < last ? start + step * i : end - step * (last - i); });
}

Arg Uninitialized(Context&) { throw NotConstant(); }

}  // namespace fxir::internal::evaluation
