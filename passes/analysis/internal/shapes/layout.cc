// How torch lays results out in memory, and when it can view a tensor instead of copying it.
// The stride of a dimension of size 1 leads nowhere, so most questions here skip it.

#include <algorithm>
#include <utility>

#include "fxir/passes/analysis/internal/shapes/shape.h"

namespace fxir::internal::inference {
namespace {

bool AtMost(const Dim& a, const Dim& b) { return ProvedAtMost(a, b, Range::kRecorded); }
bool Less(const Dim& a, const Dim& b) { return ProvedLess(a, b, Range::kRecorded); }
bool Unequal(const Dim& a, const Dim& b) { return ProvedUnequal(a, b, Range::kRecorded); }

bool IsEmpty(const Shape& shape) {
  return std::any_of(shape.sizes.begin(), shape.sizes.end(), [](const Dim& n) { return n.Is(0); });
}

// The dimensions but those of size 1, innermost first, if each stride is the product of the sizes
// before it. That takes no proof of which stride is the greater.
std::optional<Axes> DenseAxes(const Shape& shape) {
  Axes rest;
  for (size_t axis = shape.rank(); axis-- > 0;) {
    if (!shape.sizes[axis].Is(1)) rest.push_back(axis);
  }
  Dim expected = 1;
  for (auto next = rest.begin(); next != rest.end(); ++next) {
    const auto found = std::find_if(
        next, rest.end(), [&](size_t axis) { return Identical(shape.strides[axis], expected); });
    if (found == rest.end()) return std::nullopt;
    std::rotate(next, found, found + 1);
    if (next + 1 != rest.end()) expected *= shape.sizes[*next];
  }
  return rest;
}

// Positive if the dimension `a` lies outside `b`, negative if inside, and 0 if they have one
// stride.
std::optional<int> CompareStrides(const Shape& shape, size_t a, size_t b) {
  const Dim& x = shape.strides[a];
  const Dim& y = shape.strides[b];
  if (Identical(x, y)) return 0;
  if (AtMost(x, y) || AtMost(y, x)) return AtMost(y, x) ? 1 : -1;
  const std::optional<Axes> axes = DenseAxes(shape);
  if (!axes || shape.sizes[a].Is(1) || shape.sizes[b].Is(1)) return std::nullopt;
  const auto place = [&](size_t axis) { return std::find(axes->begin(), axes->end(), axis); };
  return place(a) > place(b) ? 1 : -1;
}

// The same for a result, by the first operand that tells. One that is broadcast there does not.
std::optional<int> CompareAxes(std::span<const Shape> operands, const Sizes& sizes, size_t a,
                               size_t b) {
  for (const Shape& operand : operands) {
    const size_t missing = sizes.size() - operand.rank();
    if (a < missing || b < missing) continue;
    bool is_broadcast = false;
    for (const size_t axis : {a, b}) {
      const Dim& size = operand.sizes[axis - missing];
      const bool is_same = Identical(size, sizes[axis]) || Unequal(size, 1);
      if (!is_same && !size.Is(1)) return std::nullopt;
      is_broadcast = is_broadcast || !is_same || operand.strides[axis - missing].Is(0);
    }
    if (is_broadcast) continue;
    const std::optional<int> comparison = CompareStrides(operand, a - missing, b - missing);
    if (comparison != 0) return comparison;
    if (AtMost(sizes[a], sizes[b])) continue;
    return AtMost(sizes[b], sizes[a]) ? std::optional(1) : std::nullopt;
  }
  return 0;
}

// An insertion sort from the innermost dimension on, since some pairs have no order.
std::optional<Axes> SortAxes(std::span<const Shape> operands, const Sizes& sizes) {
  Axes order = AllAxes(sizes.size());
  std::reverse(order.begin(), order.end());
  for (size_t i = 1; i < order.size(); ++i) {
    size_t moving = i;
    for (size_t inner = i; inner-- > 0;) {
      const std::optional<int> comparison =
          CompareAxes(operands, sizes, order[inner], order[moving]);
      if (!comparison) return std::nullopt;
      if (*comparison < 0) break;
      if (*comparison > 0) std::swap(order[inner], order[std::exchange(moving, inner)]);
    }
  }
  std::reverse(order.begin(), order.end());
  return order;
}

bool HasStridesOf(const Shape& shape, const Axes& order) {
  return Identical(shape.strides, LaidOut(shape, order).strides);
}

}  // namespace

Axes ChannelsLastOrder(size_t rank) {
  Axes order = AllAxes(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape LaidOut(Shape shape, const std::optional<Axes>& order) {
  if (!order) return shape.WithUnknownStrides();
  shape.offset = 0;
  shape.strides.resize(shape.rank());
  Dim stride = 1;
  for (size_t i = order->size(); i-- > 0;) {
    const size_t axis = (*order)[i];
    shape.strides[axis] = stride;
    if (i > 0 && !shape.sizes[axis].Is(0)) stride *= shape.sizes[axis];
  }
  return shape;
}

std::optional<bool> IsDenseIn(const Shape& shape, const Axes& order) {
  if (IsEmpty(shape)) return true;
  std::optional<bool> is_dense = true;
  Dim expected = 1;
  for (size_t i = order.size(); i-- > 0;) {
    const Dim& size = shape.sizes[order[i]];
    const Dim& stride = shape.strides[order[i]];
    if (size.Is(1)) continue;
    if (!Identical(stride, expected)) {
      if (Less(1, size) && Unequal(stride, expected)) return false;
      is_dense.reset();
    }
    if (i > 0) expected *= size;
  }
  return is_dense;
}

bool IsProvedDense(const Shape& shape) { return DenseAxes(shape).has_value(); }

// The strides must ascend from the channels, over the image from its last dimension, to the batch.
std::optional<bool> IsChannelsLast(const Shape& shape) {
  if ((shape.rank() != 4 && shape.rank() != 5) || IsEmpty(shape) || shape.strides[1].Is(0) ||
      HasStridesOf(shape, AllAxes(shape.rank()))) {
    return false;
  }
  const Axes order = ChannelsLastOrder(shape.rank());
  if (HasStridesOf(shape, order)) return true;
  std::optional<bool> is_last = true;
  Dim least = 0;
  for (size_t i = order.size(); i-- > 0;) {
    const Dim& stride = shape.strides[order[i]];
    if (Less(stride, least) || (i == 0 && Identical(least, shape.strides[1]))) return false;
    if (!AtMost(least, stride)) is_last.reset();
    least = stride * shape.sizes[order[i]];
  }
  return is_last;
}

// Contiguous operands give a contiguous result, but for the strides of its dimensions of size 1.
// Where one is broadcast those come from the sort, and they can decide the order of a later result.
std::optional<Axes> MemoryOrder(std::span<const Shape> operands, const Sizes& sizes) {
  if (!std::ranges::all_of(operands, IsProvedContiguous)) return SortAxes(operands, sizes);
  const auto is_whole = [&](const Shape& each) { return Identical(each.sizes, sizes); };
  const auto is_plain = [](const Shape& each) { return HasStridesOf(each, AllAxes(each.rank())); };
  if (std::ranges::all_of(operands, is_whole) || std::ranges::all_of(operands, is_plain)) {
    return AllAxes(sizes.size());
  }
  return SortAxes(operands, sizes).value_or(AllAxes(sizes.size()));
}

// The dimensions fall into runs that are contiguous in themselves. There is a view if each run can
// be divided among whole new dimensions. If that fails on symbolic sizes, it may still succeed for
// some values of the symbols, unless each step of it was proved.
Reshaping Reshape(const Shape& shape, const Sizes& sizes) {
  if (Identical(shape.sizes, sizes)) return {true, shape};
  Shape view = shape.With(sizes);
  view.offset = shape.offset;
  if (IsProvedContiguous(shape)) return {true, view};

  bool is_proved = true;
  size_t unassigned = sizes.size();
  Dim run = 1;
  Dim run_stride = shape.strides.back();
  for (size_t i = shape.rank(); i-- > 0;) {
    run *= shape.sizes[i];
    if (i > 0) {
      const Dim continued = run * run_stride;
      if (shape.sizes[i - 1].Is(1) || Identical(shape.strides[i - 1], continued)) continue;
      is_proved =
          is_proved && Less(1, shape.sizes[i - 1]) && Unequal(shape.strides[i - 1], continued);
    }
    Dim covered = 1;
    while (unassigned > 0 && (!Identical(covered, run) || sizes[unassigned - 1].Is(1))) {
      is_proved = is_proved && (Identical(covered, run) || Unequal(covered, run));
      view.strides[--unassigned] = covered * run_stride;
      covered *= sizes[unassigned];
    }
    if (!Identical(covered, run)) {
      if (is_proved && Unequal(covered, run)) return {false, shape.With(sizes)};
      return {std::nullopt, view.WithUnknownStrides()};
    }
    if (i > 0) run_stride = shape.strides[i - 1];
    run = 1;
  }
  return {true, view};
}

}  // namespace fxir::internal::inference
