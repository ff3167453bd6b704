// The arithmetic of sliding windows, which convolutions of every kind share.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DEFS_WINDOWS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DEFS_WINDOWS_H_

#include "fxir/passes/analysis/internal/shapes/shape_rule.h"

namespace fxir::internal::inference {

// Each has one entry for each dimension of the image.
struct Windows {
  Sizes kernel, stride, padding, dilation;
};

// Takes `stride`, `padding` and `dilation` from the call.
inline Windows WindowsOf(const Arguments& call, const Sizes& kernel) {
  const size_t count = kernel.size();
  const bool is_named =
      !call.Text("padding").empty();  // "valid", or "same" for its caller to see to.
  return {kernel, call.SizeList("stride", count, 1),
          is_named ? Sizes(count, 0) : call.SizeList("padding", count, 0),
          call.SizeList("dilation", count, 1)};
}

// How often the window fits along each of the last dimensions of `input`. Refuses an image that
// has no room for one.
inline Sizes Placements(const ShapeContext& call, const Shape& input, const Windows& windows) {
  const auto& [kernel, stride, padding, dilation] = windows;
  if (input.rank() < kernel.size()) Mismatch("the input ", input, " is no image");
  Sizes counts = Part(input.sizes, input.rank() - kernel.size());
  for (size_t i = 0; i < counts.size(); ++i) {
    const Dim room = counts[i] + 2 * padding[i] - dilation[i] * (kernel[i] - 1) - 1;
    counts[i] = room / stride[i] + 1;
    call.RequireAtMost(0, room, "the input ", input, " is too small for a window of ", kernel);
    call.known().AssumeAtMost(1, counts[i]);
  }
  return counts;
}

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DEFS_WINDOWS_H_
