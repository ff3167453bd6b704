#include "fxir/passes/analysis/internal/shapes/shape.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace fxir::internal::inference {
namespace {

Sizes Dims(const std::vector<Expr>& exprs) {
  Sizes sizes;
  for (const Expr& expr : exprs) sizes.emplace_back(expr);
  return sizes;
}

std::vector<Expr> Exprs(const Sizes& sizes) {
  std::vector<Expr> exprs;
  exprs.reserve(sizes.size());
  for (const Dim& size : sizes) exprs.push_back(size.ToExpr());
  return exprs;
}

bool AllAreKnown(const Sizes& sizes) {
  return std::all_of(sizes.begin(), sizes.end(), [](const Dim& size) { return size.is_known(); });
}

}  // namespace

Shape Shape::Of(const Value& value) {
  if (!value.is_known()) throw Undetermined{};
  if (!value.is_tensor()) {
    throw Undetermined{Cat("it is given ", value.ToString(), " for a tensor")};
  }
  const TensorType& type = value.tensor();
  if (type.sizes.size() > kMaxRank) throw Undetermined{"an input has too many dimensions"};
  Shape shape{.dtype = type.dtype, .sizes = Dims(type.sizes), .device = type.device};
  if (!type.strides) return shape.WithUnknownStrides();
  shape.strides = Dims(*type.strides);
  shape.offset = Dim(type.offset);
  return shape;
}

Shape::operator Value() const {
  if (rank() > kMaxRank) throw Undetermined{"its result has too many dimensions"};
  if (!AllAreKnown(sizes)) throw Undetermined{"its sizes are too complex to write down"};
  Int numel = 1;  // Throws on overflow.
  for (const Dim& size : sizes) {
    if (ProvedLess(size, 0)) Mismatch("the result would have the sizes ", sizes);
    if (size.is_int()) numel *= size.as_int();
  }
  TensorType type{.dtype = dtype, .sizes = Exprs(sizes), .device = device};
  if (AllAreKnown(strides)) {
    type.strides = Exprs(strides);
    type.offset = offset.ToExpr();
  }
  return type;
}

Dim Shape::bytes() const {
  Dim bytes = ItemSize(dtype);
  for (size_t i = 0; i < rank(); ++i) bytes *= strides[i].Is(0) ? Min(sizes[i], 1) : sizes[i];
  return bytes;
}

size_t Shape::Axis(Int dim) const {
  const Int bound = std::max<size_t>(rank(), 1);
  if (dim < -bound || dim >= bound) Mismatch(*this, " has no dimension ", dim);
  return WrapAxis(dim, rank());
}

Dim Shape::size(Int dim) const {
  const size_t axis = Axis(dim);
  return sizes.empty() ? 1 : sizes[axis];
}

Shape Shape::With(Sizes new_sizes) const { return With(std::move(new_sizes), dtype); }

Shape Shape::With(Sizes new_sizes, DType new_dtype) const {
  const Axes order = AllAxes(new_sizes.size());
  return LaidOut({.dtype = new_dtype, .sizes = std::move(new_sizes), .device = device}, order);
}

Shape Shape::Fresh() const {
  if (!IsProvedDense(*this)) return LaidOut(*this, MemoryOrder({this, 1}, sizes));
  Shape result = *this;
  result.offset = 0;
  return result;
}

Shape Shape::InSameFormat(Sizes new_sizes) const {
  Shape result = With(std::move(new_sizes));
  const std::optional<bool> is_last = result.rank() == rank() ? IsChannelsLast(*this) : false;
  if (!is_last) return result.WithUnknownStrides();
  return *is_last ? LaidOut(std::move(result), ChannelsLastOrder(rank())) : result;
}

Shape Shape::As(DType new_dtype) const {
  Shape result = *this;
  result.dtype = new_dtype;
  return result;
}

Shape Shape::WithUnknownStrides() const {
  Shape result = *this;
  result.strides.assign(rank(), Dim::Unknown());
  result.offset = Dim::Unknown();
  return result;
}

Shape Shape::Permuted(const Axes& order) const {
  const Axes all = AllAxes(rank());
  if (!std::is_permutation(order.begin(), order.end(), all.begin(), all.end())) {
    Mismatch(Ints(order.begin(), order.end()), " is no order of the dimensions of ", *this);
  }
  Shape result = *this;
  for (size_t i = 0; i < rank(); ++i) {
    result.sizes[i] = sizes[order[i]];
    result.strides[i] = strides[order[i]];
  }
  return result;
}

Shape Shape::Without(size_t axis) const {
  if (axis >= rank()) Mismatch(*this, " has no dimension ", axis);
  Shape result = *this;
  result.sizes.erase(result.sizes.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

Shape Shape::Unsqueezed(size_t axis) const {
  if (axis > rank()) Mismatch(*this, " has no dimension ", axis);
  Shape result = *this;
  const Dim stride = axis < rank() ? sizes[axis] * strides[axis] : 1;
  result.sizes.insert(result.sizes.begin() + axis, 1);
  result.strides.insert(result.strides.begin() + axis, stride);
  return result;
}

Shape Shape::Narrowed(size_t axis, const Dim& start, const Dim& length, const Dim& step) const {
  if (axis >= rank()) Mismatch(*this, " has no dimension ", axis);
  Shape result = *this;
  result.offset += start * strides[axis];
  result.sizes[axis] = length;
  result.strides[axis] *= step;
  return result;
}

Shape Shape::Expanded(const Sizes& new_sizes) const {
  if (new_sizes.size() < rank()) Mismatch(*this, " cannot be expanded to ", new_sizes);
  Shape result = *this;
  while (result.rank() < new_sizes.size()) result = result.Unsqueezed(0);
  for (size_t i = 0; i < new_sizes.size(); ++i) {
    const Dim& size = result.sizes[i];
    if (new_sizes[i].Is(-1) || Identical(new_sizes[i], size)) continue;
    if (Conflict(size, 1) && Conflict(size, new_sizes[i])) {
      Mismatch(*this, " cannot be expanded to ", new_sizes);
    }
    if (size.Is(1)) {
      result.strides[i] = 0;
    } else if (!ProvedUnequal(size, 1, Range::kRecorded)) {
      result.strides[i] = Dim::Unknown();
    }
    result.sizes[i] = new_sizes[i];
  }
  return result;
}

std::string Describe(const Shape& shape) {
  return Cat(DTypeName(shape.dtype), Describe(shape.sizes));
}

}  // namespace fxir::internal::inference
