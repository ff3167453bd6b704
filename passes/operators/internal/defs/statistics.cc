// Quantiles, covariances, and numerical derivatives and integrals.

#include "fxir/passes/operators/internal/decompositions/statistics.h"

#include <algorithm>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

// A vector of quantiles adds a dimension in front, which is the innermost in memory.
Value Quantile(ShapeContext& call) {
  const Shape each = Reduced(call, call.Tensor().dtype);
  if (!call.IsTensor("q") || call.Tensor("q").rank() == 0) return each;
  Axes order = AllAxes(each.rank() + 1);
  std::ranges::rotate(order, order.begin() + 1);
  return LaidOut(each.With(Join({call.Tensor("q").numel()}, each.sizes)), order);
}

// Of a single variable it is a number.
Value Covariance(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim variables = input.rank() == 2 ? input.sizes[0] : 1;
  const DType dtype = FloatingOrDefault(input.dtype);
  if (variables.Is(1)) return input.With({}, dtype);
  if (!ProvedUnequal(variables, 1) && !call.known().ProveAtMost(2, variables)) {
    throw Undetermined{Cat("its rank depends on whether ", Describe(variables), " is 1")};
  }
  return input.With({variables, variables}, dtype);
}

// The areas between neighbours along `axis`.
struct Trapezoids {
  explicit Trapezoids(const ShapeContext& call) : all(call.Tensor()) {
    axis = all.Axis(call.Number("dim"));
    if (all.size(axis).Is(0)) throw Undetermined{"it integrates over nothing"};
    const Dim count = Max(all.size(axis) - 1, 0);
    DType dtype = all.dtype;
    Sizes sizes = all.Narrowed(axis, 0, 1).sizes;
    if (call.Has("x")) {
      const Shape x = call.Tensor("x");
      if (x.rank() > all.rank())
        throw Undetermined{"its points have more dimensions than its values"};
      Sizes points = Join(Sizes(all.rank() - x.rank(), 1), x.sizes);
      points[axis] = 1;
      if (x.rank() != 1) sizes = call.Broadcast(sizes, points);
      dtype = Promote(dtype, x.dtype);
    }
    sizes[axis] = count;
    all = all.With(sizes, FloatingOrDefault(dtype));
  }

  Shape all;
  size_t axis;
};

Value Integral(ShapeContext& call) {
  const auto [all, axis] = Trapezoids(call);
  return all.With(all.Without(axis).sizes);
}

Value Gradient(ShapeContext& call) {
  const Shape input = call.Tensor();
  const DType dtype = FloatingOrDefault(input.dtype);
  if (HasTensor(call.Get("spacing"))) {
    for (const Shape& points : call.Tensors("spacing")) {
      if (points.dtype != input.dtype) throw Undetermined{"its spacing has another dtype"};
    }
  }
  const size_t count = call.Has("dim") ? call.Numbers("dim").size() : input.rank();
  return Value::List(std::vector<Value>(count, ContiguousIfInputsAre(call, input.As(dtype))));
}

// Integers are raised to their powers in int64.
Value Vandermonde(ShapeContext& call) {
  const Shape input = call.Tensor();
  const bool is_integer = FloatingOrDefault(input.dtype) != input.dtype;
  const Sizes points = input.rank() == 0 ? Sizes{1} : input.sizes;
  return input.With(Join(points, {call.Size("N", points.back())}),
                    is_integer ? DType::kInt64 : input.dtype);
}

Value ReduceSegments(ShapeContext& call) {
  const Shape data = call.Tensor();
  const Dim count =
      call.Has("offsets") ? call.Tensor("offsets").size(-1) - 1 : call.Tensor("lengths").size(-1);
  return data.With(data.Narrowed(data.Axis(call.Number("axis")), 0, count).sizes);
}

}  // namespace

void DefineStatistics(Definitions& def) {
  def("quantile").Shape(Quantile).Decompose(lowering::Quantile(false));
  def("nanquantile").Shape(Quantile).Decompose(lowering::Quantile(true));
  def("cov")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(Covariance)
      .Decompose(lowering::Covariance);
  def("corrcoef")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(Covariance)
      .Decompose(lowering::Correlation);
  def("trapezoid trapz")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .Shape(Integral)
      .Work(ReducesFirst(3))
      .Decompose(lowering::Integral);
  def("cumulative_trapezoid")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .Shape([](ShapeContext& call) -> Value { return Trapezoids(call).all; })
      .Work(GathersResult)
      .Decompose(lowering::CumulativeIntegral);
  def("gradient").Shape(Gradient).Decompose(lowering::Gradient);
  def("vander linalg_vander")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .Shape(Vandermonde)
      .Work(GathersResult)
      .Decompose(lowering::Vandermonde);
  def("segment_reduce")
      .Function("torch._segment_reduce")
      .Shape(ReduceSegments)
      .Work(ReducesFirst());
}

}  // namespace fxir::internal::inference
