// Evaluates the resampling that core ATen keeps whole, as models apply it to position embeddings.

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::evaluation {
namespace {

constexpr int64_t kMostUneven = 16;

// The positions in the input, and their weights, that make up one position of the result.
using Taps = std::vector<std::pair<int64_t, double>>;
using FindTaps = absl::FunctionRef<Taps(int64_t position, int64_t from, int64_t to, double step)>;

// The scale factor that the call names for a dimension, or 0. Such arguments come last.
double FactorOf(const Context& call, size_t axis, size_t rank) {
  const Arg factors = call.Get("scale_factors");
  const Arg factor = call.shapes().Takes("scale_factors")
                         ? (factors.is_none() ? factors : factors[axis - 2])
                         : call.Get(call.call().num_args() - rank + axis);
  return factor.is_none() ? 0 : Array::OfNumber(factor).Get().real();
}

// One dimension after the other, in double.
Arg Resample(const Context& call, FindTaps find_taps) {
  const Array result = call.Output();
  if (result.dtype() != DType::kFloat32) Decline("it resamples another dtype than float32");
  if (result.numel() == 0) return result;
  Array input = call.Input();
  for (size_t axis = 2; axis < result.rank(); ++axis) {
    const int64_t from = input.size(axis);
    const int64_t to = result.size(axis);
    const double factor = FactorOf(call, axis, result.rank());
    // torch's kernels disagree on whether a factor counts that leaves the size as it is.
    if (factor > 0 && (from == to || 2 * from == to) && factor != (from == to ? 1 : 2)) {
      Decline("its scale factor is not that of its sizes");
    }
    const double step = factor > 0 ? 1 / factor : Element(from).real() / Element(to).real();
    Tensor::Layout layout{.dtype = DType::kFloat64,
                          .sizes = {input.sizes().begin(), input.sizes().end()}};
    layout.sizes[axis] = to;
    if (Tensor(layout).numel() > std::max(input.numel(), result.numel()) * kMostUneven) {
      Decline("it stretches one dimension and shrinks another too far");
    }
    const Array output = Array::New(std::move(layout));
    for (int64_t i = 0; i < to; ++i) {
      const Taps taps = find_taps(i, from, to, Element(step).As(DType::kFloat32).real());
      std::vector<Array> sources;
      for (const auto& tap : taps) sources.push_back(input.Selected(axis, tap.first));
      output.Selected(axis, i).Map(sources, [&](std::span<const Element> x) {
        Element sum = x[0] * taps[0].second;
        for (size_t k = 1; k < x.size(); ++k) sum = sum + x[k] * taps[k].second;
        return sum;
      });
    }
    input = output;
  }
  result.CopyFrom(input);
  return result;
}

}  // namespace

Arg UpsampleLinear(Context& call) {
  const bool aligns_corners = call.Integer("align_corners") != 0;
  return Resample(call, [&](int64_t position, int64_t from, int64_t to, double step) -> Taps {
    const double i = Element(position).real();
    const double place =
        aligns_corners ? i * Element(from - 1).real() / Element(std::max<int64_t>(to - 1, 1)).real()
                       : std::max((i + 0.5) * step - 0.5, 0.0);
    const int64_t lower = std::min(Element(place).integer(), from - 1);
    const double share = std::min(place - Element(lower).real(), 1.0);
    return {{lower, 1 - share}, {std::min(lower + 1, from - 1), share}};
  });
}

// torch finds the position in float32.
Arg UpsampleNearest(Context& call) {
  return Resample(call, [](int64_t position, int64_t from, int64_t, double step) -> Taps {
    return {{std::min((Element(position) * step).As(DType::kFloat32).integer(), from - 1), 1}};
  });
}

}  // namespace fxir::internal::evaluation
