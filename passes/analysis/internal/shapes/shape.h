// A tensor whose sizes are all known, and torch's rules for layouts, broadcasting and promotion.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/value.h"
#include "fxir/passes/analysis/internal/shapes/checked.h"

namespace fxir::internal::inference {

using Sizes = absl::InlinedVector<Int, 6>;
using Axes = absl::InlinedVector<size_t, 6>;

// Past these a value is unknown, which keeps each rule's time bounded.
inline constexpr size_t kMaxRank = 64;
inline constexpr int64_t kMaxItems = 1 << 14;

// Thrown by a rule that cannot tell. The call is then unknown, which is no error.
struct Undetermined {
  std::string reason;  // Empty where the cause is an unknown input.
};

struct Shape {
  DType dtype = DType::kFloat32;
  Sizes sizes{};
  Sizes strides{};  // As many as `sizes`.
  Int offset{};
  std::string device = "cpu";

  // Strides that are not recorded are taken to be contiguous. Throws Undetermined unless `value`
  // is a tensor of known sizes.
  static Shape Of(const Value& value);
  operator Value() const;

  size_t rank() const { return sizes.size(); }
  Int numel() const;
  // Of the distinct elements: an expanded dimension counts once.
  Int bytes() const;
  // A negative `dim` counts from the end. Both refuse one that is out of range; as in torch, a
  // tensor without dimensions passes for one of size 1.
  size_t Axis(Int dim) const;
  Int size(Int dim) const;

  bool IsContiguous() const;
  bool IsChannelsLast() const;  // And not contiguous as well.
  bool IsDense() const;         // Contiguous in some order of its dimensions.

  // New tensors on this one's device. The first two are contiguous; `Fresh` keeps the order of the
  // dimensions in memory, and `InSameFormat` keeps channels last.
  Shape With(Sizes new_sizes) const;
  Shape With(Sizes new_sizes, DType new_dtype) const;
  Shape Fresh() const;
  Shape InSameFormat(Sizes new_sizes) const;
  Shape As(DType new_dtype) const;

  // Views.
  Shape Permuted(const Axes& order) const;
  Shape Without(size_t axis) const;
  Shape Unsqueezed(size_t axis) const;
  Shape Narrowed(size_t axis, Int start, Int length, Int step = 1) const;
  Shape Expanded(const Sizes& new_sizes) const;
  // Nothing if the strides allow no such view. The number of elements must be the same.
  std::optional<Shape> Viewed(const Sizes& new_sizes) const;
};

std::string Describe(const Shape& shape);
std::string Describe(const Sizes& sizes);

// Refuses a call whose arguments do not fit together. The caller adds the node's name.
template <typename... Parts>
[[noreturn]] void Mismatch(const Parts&... parts) {
  const auto text = [](const auto& part) {
    if constexpr (requires { Describe(part); }) {
      return Describe(part);
    } else if constexpr (requires { part.get(); }) {
      return Cat(part.get());
    } else {
      return Cat(part);
    }
  };
  throw Error(ErrorCode::kInvalidGraph, Cat(text(parts)...));
}

Int Product(std::span<const Int> sizes);
// The sizes from `first` up to `last`, which both count from the end if negative and are clamped.
Sizes Part(const Sizes& sizes, Int first, Int last = kMaxItems);
Sizes Join(Sizes head, const Sizes& tail);
size_t WrapAxis(Int dim, size_t rank);
Axes AllAxes(size_t rank);

// Dimensions in the order in which they lie in memory, outermost first.
Axes ChannelsLastOrder(size_t rank);
// The order that an elementwise result of `sizes` takes after its `operands`.
Axes MemoryOrder(std::span<const Shape> operands, const Sizes& sizes);
// `shape`, dense in that order.
Shape LaidOut(Shape shape, const Axes& order);

Sizes Broadcast(const Sizes& a, const Sizes& b);

// torch.result_type, of tensors and numbers.
DType ResultType(std::span<const Value> operands);
DType Promote(DType a, DType b);
DType FloatingOrDefault(DType dtype);
DType RealOf(DType dtype);
DType ComplexOf(DType dtype);
// float32 for the 16-bit floats, in which sums are not kept.
DType Accumulator(DType dtype);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_H_
