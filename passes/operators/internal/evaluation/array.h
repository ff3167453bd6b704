// A tensor's elements where they lie in memory, for evaluation rules to read, view and fill.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_ARRAY_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_ARRAY_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "fxir/ir/arg.h"
#include "fxir/passes/operators/internal/evaluation/element.h"

namespace fxir::internal::evaluation {

// Sizes, strides, or the position of an element.
using Index = absl::InlinedVector<int64_t, 6>;

// Every access is checked, and declines what is out of bounds: a rule may trust neither a graph's
// indices nor that a shape rule has refused all that torch would.
class Array {
 public:
  // Copies the storage only if it is not in this process's memory. Throws if it has no data.
  static Array Of(const Tensor& tensor);
  // Zeros. Only these arrays and their views may be written.
  static Array New(Tensor::Layout layout);
  // A number as float64, int64 or bool, without dimensions.
  static Array OfNumber(const Arg& number);

  // The whole tensor that this is, or is a view of.
  operator Arg() const { return tensor_; }

  DType dtype() const { return tensor_.dtype(); }
  const Index& sizes() const { return sizes_; }
  size_t rank() const { return sizes_.size(); }
  int64_t size(size_t axis) const;
  int64_t numel() const;
  // A negative `dim` counts from the end.
  size_t Axis(int64_t dim) const;

  Element Get(const Index& index = {}) const { return Element::Load(At(index), dtype()); }
  void Set(const Index& index, Element value) const { value.Store(At(index), dtype()); }

  // ---- Views.

  Array Expanded(const Index& sizes) const;  // Broadcasts.
  Array Narrowed(size_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  Array Selected(size_t axis, int64_t position) const;
  Array Unsqueezed(size_t axis) const;
  Array Flipped(size_t axis) const;
  // With `axes` first, in that order.
  Array WithFirst(std::span<const size_t> axes) const;
  // Without its first dimensions, at that position in them.
  Array Part(const Index& position) const;
  // As torch treats a tensor without dimensions where a call names one.
  Array AtLeast1d() const { return rank() == 0 ? Unsqueezed(0) : *this; }
  // The same elements in row-major order, under other sizes. A copy unless it is contiguous.
  Array Reshaped(const Index& sizes) const;

  // ---- All elements, in row-major order.

  // Broadcasts and converts `source`. Between equal dtypes it moves bytes, so any dtype will do.
  void CopyFrom(const Array& source) const;
  // Sets each element to what `compute` makes of those at its place in `sources`, which broadcast.
  void Map(std::span<const Array> sources,
           absl::FunctionRef<Element(std::span<const Element>)> compute) const;
  void ForEach(absl::FunctionRef<void(Element)> visit) const;

 private:
  explicit Array(const Tensor& tensor);

  std::byte* At(const Index& index) const;
  bool IsContiguous() const;
  // Visits the places of each element in `arrays`, which all have the same sizes.
  static void Walk(std::span<const Array> arrays,
                   absl::FunctionRef<void(std::span<std::byte* const>)> visit);

  Tensor tensor_;
  Index sizes_;
  Index strides_;       // In bytes, as is the offset. They may be negative.
  int64_t offset_ = 0;  // From `bytes_`.
  std::byte* bytes_;
};

// Visits each position within `sizes`, in row-major order.
void ForEachIndex(const Index& sizes, absl::FunctionRef<void(const Index&)> visit);

}  // namespace fxir::internal::evaluation

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_ARRAY_H_
