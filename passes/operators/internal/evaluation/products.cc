// Evaluates small matrix products. A large one is left to an Evaluator, which has a real kernel.

#include <cstdint>
#include <optional>
#include <vector>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::evaluation {
namespace {

constexpr int64_t kMaxMultiplications = int64_t{1} << 26;

// `alpha * (left @ right) + beta * bias`, with the broadcasting of `matmul`.
Arg Multiplied(const Context& call, Array left, Array right, const std::optional<Array>& bias) {
  if (left.dtype() != right.dtype()) Decline("its operands differ in dtype");
  const Array whole = call.Output();
  const int64_t depth = left.size(left.Axis(-1));
  if (Int(whole.numel()) * depth > kMaxMultiplications) {
    Decline("the product is too large to compute without torch");
  }
  // A vector stands for one column or one row, which the result then lacks.
  Array result = whole;
  if (right.rank() == 1) {
    right = right.Unsqueezed(1);
    result = result.Unsqueezed(result.rank());
  }
  if (left.rank() == 1) {
    left = left.Unsqueezed(0);
    result = result.Unsqueezed(result.rank() - 1);
  }
  const Index batch(result.sizes().begin(), result.sizes().begin() + result.Axis(-2));
  const int64_t rows = result.size(batch.size());
  const int64_t columns = result.size(batch.size() + 1);
  const auto elements = [&](const Array& matrices, const Index& at, int64_t height, int64_t width) {
    Index sizes = batch;
    sizes.insert(sizes.end(), {height, width});
    std::vector<Element> all;
    matrices.Expanded(sizes).Part(at).ForEach([&](Element each) { all.push_back(each); });
    return all;
  };

  const DType wide = inference::Accumulator(whole.dtype());
  const Element alpha = call.Scalar("alpha", 1).As(wide);
  const Element beta = call.Scalar("beta", 1).As(wide);
  // With a `beta` of 0, even a NaN in the bias is ignored.
  const Array added = (bias && beta != 0 ? *bias : Array::OfNumber(0))
                          .Expanded(whole.sizes())
                          .Reshaped(result.sizes());
  if (whole.numel() == 0) return whole;
  ForEachIndex(batch, [&](const Index& at) {
    const std::vector<Element> a = elements(left, at, rows, depth);
    const std::vector<Element> b = elements(right, at, depth, columns);
    const Array start = added.Part(at);
    int64_t place = 0;
    result.Part(at).Map({&start, 1}, [&](std::span<const Element> x) {
      const int64_t row = place / columns;
      const int64_t column = place++ % columns;
      Element sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum = sum + a[row * depth + k] * b[k * columns + column];
      return alpha * sum + beta * x[0];
    });
  });
  return whole;
}

}  // namespace

Arg Matmul(Context& call) { return Multiplied(call, call.Input(0), call.Input(1), std::nullopt); }

Arg AddMatmul(Context& call) {
  return Multiplied(call, call.Input(1), call.Input(2), call.Input(0));
}

Arg Linear(Context& call) {
  const Array weight = call.Input("weight");
  const size_t last = weight.Axis(-1);
  return Multiplied(call, call.Input(), weight.WithFirst({&last, 1}),
                    call.Has("bias") ? std::optional(call.Input("bias")) : std::nullopt);
}

Arg Outer(Context& call) {
  const Array result = call.Output();
  const DType dtype = result.dtype();
  result.Map(std::vector{call.Input(0).Unsqueezed(1), call.Input(1)},
             [&](std::span<const Element> x) { return x[0].As(dtype) * x[1].As(dtype); });
  return result;
}

}  // namespace fxir::internal::evaluation
