// A tensor as rules see it: sizes that may be symbolic, and strides that are right or unknown.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "fxir/ir/value.h"
#include "fxir/passes/analysis/internal/shapes/sizes.h"

namespace fxir::internal::inference {

struct Shape {
  DType dtype = DType::kFloat32;
  Sizes sizes{};
  Sizes strides{};  // As many as `sizes`. These and the offset may be Dim::Unknown().
  Dim offset{};
  std::string device = "cpu";

  // Throws Undetermined unless `value` is a tensor.
  static Shape Of(const Value& value);
  // Throws Undetermined if a size is unknown.
  operator Value() const;

  size_t rank() const { return sizes.size(); }
  Dim numel() const { return Product(sizes); }
  // Of the distinct elements: an expanded dimension counts once.
  Dim bytes() const;
  bool is_on_cpu() const { return device == "cpu"; }

  // A negative `dim` counts from the end. Both refuse one that is out of range; as in torch, a
  // tensor without dimensions passes for one of size 1.
  size_t Axis(Int dim) const;
  Dim size(Int dim) const;

  // ---- New tensors on this one's device.

  // Contiguous.
  Shape With(Sizes new_sizes) const;
  Shape With(Sizes new_sizes, DType new_dtype) const;
  // With the dimensions in the same order in memory: torch's `preserve_format`.
  Shape Fresh() const;
  // Channels last if this one is, and else contiguous: torch's `suggest_memory_format`.
  Shape InSameFormat(Sizes new_sizes) const;

  // ---- The same tensor, but for one thing.

  Shape As(DType new_dtype) const;
  // For a kernel whose layout depends on the device or on more than the rule knows.
  Shape WithUnknownStrides() const;

  // ---- Views.

  Shape Permuted(const Axes& order) const;
  Shape Without(size_t axis) const;
  Shape Unsqueezed(size_t axis) const;
  Shape Narrowed(size_t axis, const Dim& start, const Dim& length, const Dim& step = 1) const;
  Shape Expanded(const Sizes& new_sizes) const;
};

std::string Describe(const Shape& shape);

// ---- Layouts, in layout.cc. Where these give nothing, the answer depends on unknown strides or on
// the values of symbols. An order lists the dimensions as they lie in memory, outermost first.

Axes ChannelsLastOrder(size_t rank);
// `shape`, dense in that order; with unknown strides if there is none.
Shape LaidOut(Shape shape, const std::optional<Axes>& order);

std::optional<bool> IsDenseIn(const Shape& shape, const Axes& order);
inline bool IsProvedContiguous(const Shape& shape) {
  return IsDenseIn(shape, AllAxes(shape.rank())).value_or(false);
}
// Whether it is proved to be contiguous in some order of its dimensions.
bool IsProvedDense(const Shape& shape);
// Whether torch's kernels take it for channels last. It need not be dense.
std::optional<bool> IsChannelsLast(const Shape& shape);

// The order that an elementwise result of `sizes` takes after its `operands`.
std::optional<Axes> MemoryOrder(std::span<const Shape> operands, const Sizes& sizes);

struct Reshaping {
  std::optional<bool> is_view;  // Whether the strides allow a view.
  Shape result;                 // That view, or else a contiguous copy.
};
// What `reshape` does. The number of elements must be the same.
Reshaping Reshape(const Shape& shape, const Sizes& sizes);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_H_
