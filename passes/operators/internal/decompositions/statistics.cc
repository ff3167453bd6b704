#include "fxir/passes/operators/internal/decompositions/statistics.h"

#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

Term Steps(const Term& x, Int dim) { return Slice(x, dim, 1, {}) - Slice(x, dim, 0, -1); }

// The areas between neighbours.
Term Trapezoids(Context& call, const Term& y) {
  const size_t axis = y.shape().Axis(call.Number("dim"));
  const Term heights = Slice(y, axis, 0, -1) + Slice(y, axis, 1, {});
  if (!call.Has("x")) return heights * (call["dx"].as_double() / 2);
  const Term x = call["x"];
  if (x.rank() > y.rank()) GiveUp("its points have more dimensions than its values");
  const Term points = x.rank() == 1 ? Along(x, axis, y.rank()) : x;
  return heights *
         Steps(Reshape(points, Join(Sizes(y.rank() - points.rank(), 1), points.sizes())), axis) / 2;
}

// At the first element, or if `is_last` at the last: the slope of the line or parabola through the
// nearest ones. `near` and `far` are the distances to the second and from that to the third.
Term EdgeSlope(const Term& y, size_t axis, bool is_last, Int order, const Term& near,
               const Term& far) {
  const auto at = [&](int i) {
    return is_last ? Slice(y, axis, -i - 1, i == 0 ? Term() : Term(-i)) : Slice(y, axis, i, i + 1);
  };
  const auto slope = [&](int i, const Term& step) {
    return (is_last ? at(i) - at(i + 1) : at(i + 1) - at(i)) / step;
  };
  Term first = slope(0, near);
  if (order == 1) return first;
  const Term share = near.is_tensor() ? near / (near + far) : Term(0.5);
  return first + (first - slope(1, far)) * share;
}

// `spacing` is the distance between neighbours, or a vector of their coordinates.
Term Derivative(const Term& y, size_t axis, const Term& spacing, Int order) {
  const Term left = Slice(y, axis, 0, -2);
  const Term right = Slice(y, axis, 2, {});
  if (!spacing.is_tensor() || spacing.rank() == 0) {
    return Concat({EdgeSlope(y, axis, false, order, spacing, spacing), (right - left) / spacing / 2,
                   EdgeSlope(y, axis, true, order, spacing, spacing)},
                  axis);
  }
  const Term steps = Along(Steps(Cast(spacing, y.dtype()), 0), axis, y.rank());
  const Int dim = Int(axis) - y.rank();
  const Term before = Slice(steps, dim, 0, -1);
  const Term after = Slice(steps, dim, 1, {});
  const Term slopes = Steps(y, dim) / steps;
  const Term inside =
      (Slice(slopes, dim, 0, -1) * after + Slice(slopes, dim, 1, {}) * before) / (before + after);
  return Concat(
      {EdgeSlope(y, axis, false, order, Slice(steps, dim, 0, 1), Slice(steps, dim, 1, 2)), inside,
       EdgeSlope(y, axis, true, order, Slice(steps, dim, -1, {}), Slice(steps, dim, -2, -1))},
      axis);
}

}  // namespace

// A sort puts NaN last, so a row with any has its last element for each quantile.
BuiltinDecomposition Quantile(bool skips_nan) {
  return [=](Context& call) -> Arg {
    const Term x = call[0];
    const Term rows = call.Has("dim") && x.rank() > 0 ? MoveAxis(x, call.Number("dim"), -1)
                                                      : Reshape(x, {x.shape().numel()});
    const Term sorted = rows.Emit("sort.default")[0];
    const Term q = AsTensor(x, call["q"], x.dtype());
    const Term shares = Reshape(q, {q.shape().numel()});
    const Dim last = rows.size(-1) - 1;
    Term ranks;
    if (skips_nan) {
      ranks = Clamp(shares * (Sum(Not(IsNan(sorted)), {rows.rank() - 1}, true) - 1), 0);
    } else {
      ranks = Where(IsNan(Slice(sorted, -1, -1, {})), AsTensor(x, last, x.dtype()), shares * last);
    }
    const auto at = [&](std::string_view rounding) {
      return sorted.Emit("gather", {-1, Cast(ranks.Emit(rounding), DType::kInt64)});
    };
    const std::string how = call.Text("interpolation");
    Term result = at(how == "higher" ? "ceil" : how == "nearest" ? "round.default" : "floor");
    if (how == "linear") result = result.Emit("lerp", {at("ceil"), ranks - ranks.Emit("floor")});
    if (how == "midpoint") result = result.Emit("lerp", {at("ceil"), 0.5});
    return Reshape(MoveAxis(result, -1, 0), call.result().sizes);
  };
}

Arg Covariance(Context& call) {
  if (call.Has("fweights") || call.Has("aweights")) GiveUp("it checks the values of its weights");
  const Term x = Operand(call, 0);
  const Term rows = x.rank() == 2 ? x : Reshape(x, {1, x.shape().numel()});
  const Term centred = rows - Mean(rows, {1}, true);
  const Term columns = Transpose(centred, 0, 1);
  const Term products = centred.Emit("mm", {columns.Emit("conj_physical")});
  const Dim freedom = Max(rows.size(1) - call.Size("correction", 1), 0);
  return call.AsResult(Reshape(products / freedom, call.result().sizes));
}

Arg Correlation(Context& call) {
  const Term covariance = RequireReal(Operand(call, 0)).Emit("cov");
  if (covariance.rank() == 0) return call.AsResult(covariance.Emit("div.Tensor", {covariance}));
  const Term deviations = Sqrt(covariance.Emit("diagonal"));
  return call.AsResult(Clamp(covariance / Unsqueeze(deviations, 1) / deviations, -1, 1));
}

Arg Integral(Context& call) {
  if (ItemSize(call[0].dtype()) == 1) GiveUp("its sums overflow in another order than torch's");
  // With even steps, torch sums integers in a wider dtype. Two neighbours could overflow theirs.
  const Term y = call.Has("x") ? call[0] : Operand(call, 0);
  return call.AsResult(Trapezoids(call, y).Emit("sum.dim_IntList", {Ints{call.Number("dim")}}));
}

Arg CumulativeIntegral(Context& call) {
  return Trapezoids(call, call[0]).Emit("cumsum", {call["dim"]});
}

Arg Gradient(Context& call) {
  const Term y = Operand(call, 0);
  const Axes axes = ReducedAxes(call);
  const Term given = call.Has("spacing") ? call["spacing"] : Term(1);
  const std::vector<Term> spacings =
      inference::IsSequence(given.value()) ? given.items() : std::vector(axes.size(), given);
  if (spacings.size() != axes.size()) GiveUp("its spacing does not fit its dimensions");
  std::vector<Term> results;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Term derivative = Derivative(y, axes[i], spacings[i], call.Number("edge_order"));
    results.push_back(Cast(derivative, call.result(i).dtype));
  }
  return ListOf(results);
}

// `linalg.vander` always has the powers rising.
Arg Vandermonde(Context& call) {
  const Term x = RequireReal(Operand(call, 0));
  const Sizes sizes = call.result().sizes;
  const Term rising = Arange(x, 0, sizes.back());
  const bool is_rising = call.Number("increasing", 1) != 0;
  const Term points = Reshape(x, Join(Part(sizes, 0, -1), {1}));
  return call.AsResult(Pow(points, is_rising ? rising : sizes.back() - 1 - rising));
}

}  // namespace fxir::internal::lowering
