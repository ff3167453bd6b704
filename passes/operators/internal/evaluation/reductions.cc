// Evaluates the operators that combine elements along dimensions. Reals add up in double, so a
// result may differ from torch's in its last digits, as those of two devices do.

#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::evaluation {
namespace {

using Combine = absl::FunctionRef<Element(Element, Element)>;

Element Plus(Element a, Element b) { return a + b; }
Element Times(Element a, Element b) { return a * b; }

// The dimensions that are not among `dims`; with none named, none.
std::vector<size_t> KeptAxes(const Array& array, const Index& dims) {
  std::vector<size_t> kept(dims.empty() ? 0 : array.rank());
  std::iota(kept.begin(), kept.end(), 0);
  for (const int64_t dim : dims) std::erase(kept, array.Axis(dim));
  return kept;
}

// Sets each element of `result` from the part of the input that is reduced to it.
Arg Reduce(const Context& call, const Array& result, absl::FunctionRef<Element(const Array&)> of) {
  const Array given = call.Input().AtLeast1d();
  const std::vector<size_t> kept = KeptAxes(given, call.Integers("dim"));
  const Array input = given.WithFirst(kept);
  const Index sizes(input.sizes().begin(), input.sizes().begin() + kept.size());
  const Array reduced =
      Array::New({.dtype = result.dtype(), .sizes = {sizes.begin(), sizes.end()}});
  ForEachIndex(sizes, [&](const Index& at) { reduced.Set(at, of(input.Part(at))); });
  result.CopyFrom(reduced.Reshaped(result.sizes()));
  return result;
}

// The elements are first converted to `dtype`, as torch does for a call that names one.
Element Accumulate(const Array& part, DType dtype, Element total, Combine combine) {
  part.ForEach([&](Element each) { total = combine(total, each.As(dtype)); });
  return total;
}

Arg Fold(const Context& call, Element start, Combine combine) {
  const Array result = call.Output();
  return Reduce(call, result, [&](const Array& part) {
    return Accumulate(part, result.dtype(), start, combine);
  });
}

// Here an empty list of dimensions means none.
Arg Quantify(const Context& call, bool is_all) {
  if (call.Has("dim") && call.Integers("dim").empty()) Decline("it reduces no dimension");
  return Reduce(call, call.Output(), [&](const Array& part) {
    return Accumulate(part, DType::kBool, is_all, is_all ? Smaller : Larger);
  });
}

// The first of the largest or least elements, or the first NaN, and its position.
std::pair<Element, int64_t> FindExtreme(const Array& part, bool is_largest) {
  if (part.numel() == 0) Decline("it reduces an empty dimension");
  std::pair<Element, int64_t> best;
  int64_t position = 0;
  part.ForEach([&](Element each) {
    const bool is_better = each.is_nan() || (is_largest ? each > best.first : each < best.first);
    if (position == 0 || (is_better && !best.first.is_nan())) best = {each, position};
    ++position;
  });
  return best;
}

// Visits each line of the input along the call's dimension, and that of the result.
Arg AlongLines(const Context& call, absl::FunctionRef<void(const Array&, const Array&)> visit) {
  const Array result = call.Output().AtLeast1d();
  if (!call.Has("dim")) Decline("it names no dimension");
  if (result.numel() == 0) return result;
  const std::vector<size_t> kept = KeptAxes(result, call.Integers("dim"));
  const Array from = call.Input().AtLeast1d().WithFirst(kept);
  const Array to = result.WithFirst(kept);
  ForEachIndex({to.sizes().begin(), to.sizes().end() - 1},
               [&](const Index& at) { visit(from.Part(at), to.Part(at)); });
  return result;
}

Arg Scan(const Context& call, Element start, Combine combine) {
  return AlongLines(call, [&](const Array& from, const Array& to) {
    Element total = start;
    to.Map({&from, 1},
           [&](std::span<const Element> x) { return total = combine(total, x[0].As(to.dtype())); });
  });
}

}  // namespace

Arg All(Context& call) { return Quantify(call, true); }
Arg Any(Context& call) { return Quantify(call, false); }
Arg Product(Context& call) { return Fold(call, 1, Times); }
Arg Sum(Context& call) { return Fold(call, 0, Plus); }
Arg CumulativeProduct(Context& call) { return Scan(call, 1, Times); }
Arg CumulativeSum(Context& call) { return Scan(call, 0, Plus); }

Arg Mean(Context& call) {
  const Array result = call.Output();
  const DType dtype = inference::Accumulator(result.dtype());
  return Reduce(call, result, [&](const Array& part) {
    return Accumulate(part, dtype, 0, Plus).real() / Element(part.numel()).real();
  });
}

Arg VectorNorm(Context& call) {
  const double order = call.Scalar("ord", 2).real();
  if (order != 1 && order != 2) Decline("it is neither a 1-norm nor a 2-norm");
  return Reduce(call, call.Output(), [&](const Array& part) {
    const Element total = Accumulate(part, DType::kFloat64, 0, [&](Element sum, Element x) {
      return sum + (order == 1 ? std::abs(x.real()) : x * x);
    });
    return order == 1 ? total : std::sqrt(total.real());
  });
}

EvaluationRule Extreme(bool is_largest) {
  return [=](Context& call) -> Arg {
    if (call.Has("other")) {
      if (!call.shapes().IsTensor("other")) Decline("its dimension is given by a node");
      return is_largest ? Maximum(call) : Minimum(call);
    }
    const auto value = [&](const Array& part) { return FindExtreme(part, is_largest).first; };
    const auto position = [&](const Array& part) { return FindExtreme(part, is_largest).second; };
    if (!call.value().is_sequence()) return Reduce(call, call.Output(), value);
    return Tuple{Reduce(call, call.Output(0), value), Reduce(call, call.Output(1), position)};
  };
}

EvaluationRule PositionOfExtreme(bool is_largest) {
  return [=](Context& call) {
    return Reduce(call, call.Output(),
                  [&](const Array& part) { return FindExtreme(part, is_largest).second; });
  };
}

Arg Softmax(Context& call) {
  return AlongLines(call, [](const Array& from, const Array& to) {
    const DType dtype = to.dtype();
    const Element most = Accumulate(from, dtype, -HUGE_VAL, Larger);
    const auto weight = [&](Element x) { return std::exp((x.As(dtype) - most).real()); };
    const double total =
        Accumulate(from, dtype, 0, [&](Element sum, Element x) { return sum + weight(x); }).real();
    to.Map({&from, 1}, [&](std::span<const Element> x) { return weight(x[0]) / total; });
  });
}

Arg Difference(Context& call) {
  if (call.Integer("n", 1) != 1) Decline("it takes differences more than once");
  const Array result = call.Output();
  const size_t axis = result.Axis(call.Integer("dim", -1));
  if (result.numel() == 0) return result;
  const int64_t length = result.size(axis);
  Tensor::Layout layout{.dtype = result.dtype(),
                        .sizes = {result.sizes().begin(), result.sizes().end()}};
  ++layout.sizes[axis];
  const Array joined = Array::New(std::move(layout));
  int64_t start = 0;
  for (const char* name : {"prepend", "self", "append"}) {
    if (!call.Has(name)) continue;
    const Array part = call.Input(name);
    joined.Narrowed(axis, start, part.size(axis)).CopyFrom(part);
    start += part.size(axis);
  }
  result.Map(std::vector{joined.Narrowed(axis, 1, length), joined.Narrowed(axis, 0, length)},
             [](std::span<const Element> x) { return x[0] - x[1]; });
  return result;
}

}  // namespace fxir::internal::evaluation
