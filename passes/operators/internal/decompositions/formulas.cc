#include "fxir/passes/operators/internal/decompositions/formulas.h"

#include <algorithm>

namespace fxir::internal::lowering {
namespace {

DType ComputedIn(const Context& call) {
  const DType dtype = (call.result_value().is_sequence() ? call.result(0) : call.result()).dtype;
  return dtype == DType::kComplex32 ? DType::kComplex64 : inference::Accumulator(dtype);
}

}  // namespace

Term Operand(Context& call, Param param) { return Cast(call[param], ComputedIn(call)); }

Term TensorOperand(Context& call, Param param) {
  const Term like = call[call.IsTensor(0) ? 0 : 1];
  return AsTensor(like, Operand(call, param), ComputedIn(call));
}

Term RequireReal(const Term& x) {
  if (IsComplex(x.dtype())) GiveUp("core ATen cannot take a complex number apart");
  return x;
}

Term Times(const Term& x, const Term& factor) {
  return factor.is_none() || factor.Is(1) ? x : x * factor;
}

Axes ReducedAxes(const Context& call) {
  const Shape input = call.Tensor();
  const Ints dims = call.Numbers(call.Either({"dim", "dims"}));
  if (dims.empty() || input.rank() == 0) return AllAxes(input.rank());
  Axes axes;
  for (const Int dim : dims) axes.push_back(input.Axis(dim));
  return axes;
}

Term Slice(const Term& x, Int dim, const Term& start, const Term& end) {
  return x.Emit("slice.Tensor", {dim, start, end});
}

Term Along(const Term& vector, size_t axis, size_t rank) {
  Sizes sizes(rank - axis, 1);
  sizes[0] = vector.shape().numel();
  return Reshape(vector, sizes);
}

Term Extremum(std::string_view name, const Term& x, const Axes& axes, bool keepdim,
              double identity) {
  if (axes.empty()) return x;
  Ints padding(2 * x.rank(), 0);
  for (const size_t axis : axes) {
    if (!x.context().ProveAtMost(1, x.sizes()[axis])) padding[padding.size() - 1 - 2 * axis] = 1;
  }
  const bool may_be_empty = std::ranges::count(padding, Int(1)) > 0;
  return (may_be_empty ? x.Emit("constant_pad_nd", {padding, identity}) : x)
      .Emit(name, {axes, keepdim});
}

}  // namespace fxir::internal::lowering
