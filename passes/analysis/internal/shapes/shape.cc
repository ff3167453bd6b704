// Sizes and strides, as torch works them out.

#include "fxir/passes/analysis/internal/shapes/shape.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fxir::internal::inference {
namespace {

std::optional<Sizes> Plain(const std::vector<Expr>& exprs) {
  Sizes sizes;
  for (const Expr& expr : exprs) {
    if (!expr.is_int()) return std::nullopt;
    sizes.push_back(expr.as_int());
  }
  return sizes;
}

std::vector<Expr> Exprs(const Sizes& sizes) {
  std::vector<Expr> exprs;
  exprs.reserve(sizes.size());
  for (const Int size : sizes) exprs.emplace_back(size.get());
  return exprs;
}

bool IsDenseIn(const Shape& shape, const Axes& order) {
  Int expected = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (shape.sizes[*axis] == 1) continue;
    if (shape.strides[*axis] != expected) return shape.numel() == 0;
    expected *= shape.sizes[*axis];
  }
  return true;
}

// Positive if `a` lies outside `b` in the first operand that tells, negative if inside.
int CompareAxes(std::span<const Shape> operands, const Sizes& sizes, size_t a, size_t b) {
  for (const Shape& operand : operands) {
    const size_t missing = sizes.size() - operand.rank();
    if (a < missing || b < missing) continue;
    if (operand.sizes[a - missing] != sizes[a] || operand.sizes[b - missing] != sizes[b]) continue;
    const Int stride_a = operand.strides[a - missing];
    const Int stride_b = operand.strides[b - missing];
    if (stride_a == 0 || stride_b == 0) continue;
    if (stride_a != stride_b) return stride_a > stride_b ? 1 : -1;
    if (sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

}  // namespace

Shape Shape::Of(const Value& value) {
  if (!value.is_known()) throw Undetermined{};
  if (!value.is_tensor())
    throw Undetermined{Cat("it is given ", value.ToString(), " for a tensor")};
  const TensorType& type = value.tensor();
  if (type.sizes.size() > kMaxRank) throw Undetermined{"an input has too many dimensions"};
  std::optional<Sizes> sizes = Plain(type.sizes);
  if (!sizes) {
    throw Undetermined{Cat("the sizes of ", value.ToString(), " depend on data; bind the symbols")};
  }
  Shape shape{.dtype = type.dtype, .sizes = *std::move(sizes), .device = type.device};
  std::optional<Sizes> strides = type.strides ? Plain(*type.strides) : std::nullopt;
  if (!strides) return shape.With(shape.sizes);
  shape.strides = *std::move(strides);
  shape.offset = type.offset.is_int() ? type.offset.as_int() : 0;
  return shape;
}

Shape::operator Value() const {
  if (rank() > kMaxRank) throw Undetermined{"its result has too many dimensions"};
  if (std::ranges::any_of(sizes, [](Int size) { return size < 0; })) {
    Mismatch("the result would have the sizes ", sizes);
  }
  static_cast<void>(numel());  // Throws on overflow.
  return TensorType{.dtype = dtype,
                    .sizes = Exprs(sizes),
                    .strides = Exprs(strides),
                    .offset = offset.get(),
                    .device = device};
}

Int Shape::numel() const { return Product(sizes); }

Int Shape::bytes() const {
  Int bytes = ItemSize(dtype);
  for (size_t i = 0; i < rank(); ++i) bytes *= strides[i] == 0 ? Min(sizes[i], 1) : sizes[i];
  return bytes;
}

size_t Shape::Axis(Int dim) const {
  const Int bound = Max(rank(), 1);
  if (dim < -bound || dim >= bound) Mismatch(*this, " has no dimension ", dim);
  return WrapAxis(dim, rank());
}

Int Shape::size(Int dim) const {
  const size_t axis = Axis(dim);
  return sizes.empty() ? 1 : sizes[axis];
}

bool Shape::IsContiguous() const { return IsDenseIn(*this, AllAxes(rank())); }

bool Shape::IsChannelsLast() const {
  if (rank() != 4 && rank() != 5) return false;
  Int least = 0;
  const Axes order = ChannelsLastOrder(rank());
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (strides[*axis] < least || strides[*axis] == 0) return false;
    least = strides[*axis] * sizes[*axis];
  }
  return !IsContiguous();
}

bool Shape::IsDense() const {
  Axes order = AllAxes(rank());
  std::ranges::sort(order, [&](size_t a, size_t b) { return strides[a] > strides[b]; });
  return IsDenseIn(*this, order);
}

Shape Shape::With(Sizes new_sizes) const { return With(std::move(new_sizes), dtype); }

Shape Shape::With(Sizes new_sizes, DType new_dtype) const {
  const Axes order = AllAxes(new_sizes.size());
  return LaidOut({.dtype = new_dtype, .sizes = std::move(new_sizes), .device = device}, order);
}

Shape Shape::Fresh() const { return LaidOut(*this, MemoryOrder({this, 1}, sizes)); }

Shape Shape::InSameFormat(Sizes new_sizes) const {
  Shape result = With(std::move(new_sizes));
  if (result.rank() != rank() || !IsChannelsLast()) return result;
  return LaidOut(std::move(result), ChannelsLastOrder(rank()));
}

Shape Shape::As(DType new_dtype) const {
  Shape result = *this;
  result.dtype = new_dtype;
  return result;
}

Shape Shape::Permuted(const Axes& order) const {
  if (!std::ranges::is_permutation(order, AllAxes(rank()))) {
    Mismatch(Sizes(order.begin(), order.end()), " is no order of the dimensions of ", *this);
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
  const Int stride = axis < rank() ? sizes[axis] * strides[axis] : 1;
  result.sizes.insert(result.sizes.begin() + axis, 1);
  result.strides.insert(result.strides.begin() + axis, stride);
  return result;
}

Shape Shape::Narrowed(size_t axis, Int start, Int length, Int step) const {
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
    if (new_sizes[i] == -1 || new_sizes[i] == result.sizes[i]) continue;
    if (result.sizes[i] != 1) Mismatch(*this, " cannot be expanded to ", new_sizes);
    result.sizes[i] = new_sizes[i];
    result.strides[i] = 0;
  }
  return result;
}

// Each run of dimensions that is contiguous in itself must be divided among whole new ones.
std::optional<Shape> Shape::Viewed(const Sizes& new_sizes) const {
  Shape result = With(new_sizes);
  result.offset = offset;
  if (numel() <= 1) return result;
  size_t unassigned = new_sizes.size();
  Int run_stride = strides.back();
  Int run = 1;
  for (size_t i = rank(); i-- > 0;) {
    run *= sizes[i];
    if (i > 0 && (sizes[i - 1] == 1 || strides[i - 1] == run * run_stride)) continue;
    Int covered = 1;
    while (unassigned > 0 && (covered < run || new_sizes[unassigned - 1] == 1)) {
      result.strides[--unassigned] = covered * run_stride;
      covered *= new_sizes[unassigned];
    }
    if (covered != run) return std::nullopt;
    if (i > 0) run_stride = strides[i - 1];
    run = 1;
  }
  return result;
}

std::string Describe(const Shape& shape) {
  return Cat(DTypeName(shape.dtype), Describe(shape.sizes));
}

std::string Describe(const Sizes& sizes) {
  std::string text = "[";
  for (const Int size : sizes) Append(text, text.size() > 1 ? ", " : "", size.get());
  return text + "]";
}

Int Product(std::span<const Int> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Int(1), std::multiplies<>());
}

Sizes Part(const Sizes& sizes, Int first, Int last) {
  const auto place = [&](Int i) {
    return sizes.begin() + std::clamp<Int>(i < 0 ? i + sizes.size() : i, 0, sizes.size()).get();
  };
  return Sizes(place(first), std::max(place(first), place(last)));
}

Sizes Join(Sizes head, const Sizes& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

size_t WrapAxis(Int dim, size_t rank) {
  const Int bound = Max(rank, 1);
  if (dim < -bound || dim >= bound) Mismatch("there is no dimension ", dim, " among ", rank);
  return static_cast<size_t>((dim % bound).get());
}

Axes AllAxes(size_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes ChannelsLastOrder(size_t rank) {
  Axes order = AllAxes(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

// An insertion sort from the innermost dimension on, since some pairs have no order.
Axes MemoryOrder(std::span<const Shape> operands, const Sizes& sizes) {
  Axes order = AllAxes(sizes.size());
  if (std::ranges::all_of(operands, &Shape::IsContiguous)) return order;
  std::ranges::reverse(order);
  for (size_t i = 1; i < order.size(); ++i) {
    size_t moving = i;
    for (size_t inner = i; inner-- > 0;) {
      const int comparison = CompareAxes(operands, sizes, order[inner], order[moving]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[inner], order[std::exchange(moving, inner)]);
    }
  }
  std::ranges::reverse(order);
  return order;
}

Shape LaidOut(Shape shape, const Axes& order) {
  shape.offset = 0;
  shape.strides.resize(shape.rank());
  Int stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    shape.strides[*axis] = stride;
    stride *= Max(shape.sizes[*axis], 1);
  }
  return shape;
}

Sizes Broadcast(const Sizes& a, const Sizes& b) {
  Sizes result = a.size() >= b.size() ? a : b;
  const Sizes& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Int& size = result[result.size() - shorter.size() + i];
    if (size == 1) size = shorter[i];
    if (shorter[i] != 1 && shorter[i] != size) Mismatch(a, " and ", b, " do not broadcast");
  }
  return result;
}

}  // namespace fxir::internal::inference
