#include "fxir/passes/operators/internal/decompositions/common.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <utility>

#include "fxir/passes/operators/internal/decompositions/emitter_state.h"

namespace fxir::internal::lowering {
namespace {

Term DeviceOf(const Term& like) {
  if (like.shape().device.empty()) GiveUp("the device of its input is not known");
  return Arg::Device(like.shape().device);
}

// `proof` is what the strides say of whether a copy could be spared.
Term ContiguousCopy(const Term& x, std::optional<bool> proof) {
  return proof ? x.Emit("clone", {Arg::MemoryFormat("contiguous_format")}) : UnprovedCopy(x);
}

// Whether `scalar_tensor` may refuse `number` as too large for `dtype`.
bool MayOverflow(const Arg& number, DType dtype) {
  if (number.is_float()) {
    return dtype == DType::kFloat32 && std::isfinite(number.as_float()) &&
           std::abs(number.as_float()) > std::numeric_limits<float>::max();
  }
  if (!number.is_int()) return false;
  if (dtype == DType::kUInt8) return !std::in_range<uint8_t>(number.as_int());
  if (dtype == DType::kInt8) return !std::in_range<int8_t>(number.as_int());
  if (dtype == DType::kInt16) return !std::in_range<int16_t>(number.as_int());
  return dtype == DType::kInt32 && !std::in_range<int32_t>(number.as_int());
}

}  // namespace

Arg Itself(Context& call) { return call.emitter().state().anchor(); }

Term Masked(Context& call, std::vector<Term> gradients) {
  const Sizes wanted = call.SizeList("output_mask", gradients.size(), 1);
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = wanted[i].Is(0) ? Term() : Cast(gradients[i], call.result(i).dtype);
  }
  return TupleOf(gradients);
}

Term Cast(const Term& x, DType dtype) {
  return !x.is_tensor() || x.dtype() == dtype ? x : x.Emit("_to_copy", {dtype});
}

Term Widened(const Term& x) {
  if (!x.is_tensor()) return x;
  const DType dtype = x.dtype();
  return Cast(x, dtype == DType::kComplex32 ? DType::kComplex64 : inference::Accumulator(dtype));
}

DType ResultType(Terms operands) {
  std::vector<Value> values;
  for (const Term& operand : operands) {
    if (!operand.is_none()) values.push_back(operand.value());
  }
  return inference::ResultType(values);
}

Term Full(const Term& like, const Sizes& sizes, const Term& value, DType dtype) {
  return like.context().Emit("full", {sizes, value},
                             {{"dtype", dtype}, {"device", DeviceOf(like)}});
}

Term FullLike(const Term& like, const Term& value) { return like.Emit("full_like", {value}); }

Term AsTensor(const Term& like, const Term& number, DType dtype) {
  if (number.is_tensor()) return number;
  // Arithmetic wraps such a number around, or rounds it to infinity, as a cast does.
  if (MayOverflow(number, dtype)) {
    return Cast(AsTensor(like, number, IsFloating(dtype) ? DType::kFloat64 : DType::kInt64), dtype);
  }
  return like.context().Emit("scalar_tensor", {number},
                             {{"dtype", dtype}, {"device", DeviceOf(like)}});
}

Term Arange(const Term& like, const Term& start, const Term& end, const Term& step, DType dtype) {
  return like.context().Emit("arange.start_step", {start, end, step},
                             {{"dtype", dtype}, {"device", DeviceOf(like)}});
}

Term UnprovedCopy(const Term& x, std::string_view format) {
  x.context().emitter().state().copies_without_proof = true;
  return x.Emit("clone", {Arg::MemoryFormat(format)});
}

Term Viewable(const Term& x, const Sizes& sizes) {
  const std::optional<bool> is_view = inference::Reshape(x.shape(), sizes).is_view;
  return is_view == true ? x : ContiguousCopy(x, is_view);
}

Term Reshape(const Term& x, const Sizes& sizes) {
  if (inference::Identical(x.sizes(), sizes)) return x;
  return Viewable(x, sizes).Emit("view.default", {sizes});
}

Term Contiguous(const Term& x) {
  const std::optional<bool> is_already = inference::IsDenseIn(x.shape(), AllAxes(x.rank()));
  return is_already == true ? x : ContiguousCopy(x, is_already);
}

Term Expand(const Term& x, const Sizes& sizes) {
  return inference::Identical(x.sizes(), sizes) ? x : x.Emit("expand", {sizes});
}

Term Permute(const Term& x, const Axes& order) {
  return order == AllAxes(x.rank()) ? x : x.Emit("permute", {order});
}

Term Transpose(const Term& x, Int first, Int second) {
  Axes order = AllAxes(x.rank());
  if (x.rank() > 1) std::swap(order[x.shape().Axis(first)], order[x.shape().Axis(second)]);
  return Permute(x, order);
}

Term MoveAxis(const Term& x, Int from, Int to) {
  if (x.rank() < 2) return x;
  Axes order = AllAxes(x.rank());
  const size_t axis = x.shape().Axis(from);
  order.erase(order.begin() + axis);
  order.insert(order.begin() + x.shape().Axis(to), axis);
  return Permute(x, order);
}

Term Unsqueeze(const Term& x, Int dim) { return x.Emit("unsqueeze", {dim}); }
Term Squeeze(const Term& x, Int dim) { return x.Emit("squeeze.dims", {Ints{dim}}); }

Term Select(const Term& x, Int dim, const Dim& index) { return x.Emit("select.int", {dim, index}); }

Term Narrow(const Term& x, Int dim, const Dim& start, const Dim& length) {
  if (start.Is(0) && Identical(length, x.size(dim))) return x;
  return x.Emit("slice.Tensor", {dim, start, start + length});
}

Term Concat(Terms tensors, Int dim) {
  if (tensors.empty()) GiveUp("it joins no tensors");
  return tensors.size() == 1 ? tensors[0]
                             : tensors[0].context().Emit("cat", {ListOf(tensors), dim});
}

Term Where(const Term& condition, const Term& a, const Term& b) {
  if (a.is_tensor() && b.is_tensor()) return condition.Emit("where.self", {a, b});
  const DType dtype = ResultType({a, b});
  return condition.Emit("where.self",
                        {AsTensor(condition, a, dtype), AsTensor(condition, b, dtype)});
}

Term Sum(const Term& x, const Axes& axes, bool keepdim) {
  return axes.empty() ? x : x.Emit("sum.dim_IntList", {axes, keepdim});
}

Term Mean(const Term& x, const Axes& axes, bool keepdim) {
  return axes.empty() ? x : x.Emit("mean.dim", {axes, keepdim});
}

}  // namespace fxir::internal::lowering
