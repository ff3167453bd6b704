// One launch on a device: what rules hand to the latency model.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_KERNEL_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_KERNEL_H_

#include <cstddef>
#include <cstdint>

#include "fxir/ir/dtype.h"
#include "fxir/passes/analysis/internal/shapes/checked.h"

namespace fxir::internal::inference {

// Kernels of one family run at the same rates. Beside each: its operations, and its steps.
enum class Family : uint8_t {
  kPointwise,        // Elements. The operands are dense, and alike in layout and dtype.
  kCast,             // Elements. The dtypes differ.
  kStrided,          // Elements. An operand is broadcast, sliced or permuted.
  kTransposing,      // Elements. Neighbours in the result are not neighbours in an operand.
  kConcat,           // Elements.
  kReduce,           // Elements read; elements written.
  kSoftmax,          // Elements.
  kLayerNorm,        // Elements; rows.
  kBatchNorm,        // Elements; planes.
  kPool,             // Elements of all windows.
  kMatmul,           // MACs; length of one dot product.
  kMatmulUnaligned,  // The same, where rows do not start at multiples of 16 bytes.
  kAttention,        // MACs.
  kConv,             // MACs; length of one dot product.
  kConvThin,         // MACs. There are too few input channels to fill a tile.
  kConvGrouped,      // MACs, with each group's channels rounded up to a tile.
  kConvDepthwise,    // MACs; elements written.
  kRelayout,         // Elements, moved to or from the layout that a convolution works in.
};
inline constexpr size_t kNumFamilies = static_cast<size_t>(Family::kRelayout) + 1;

constexpr bool StepsAlongDotProduct(Family family) {
  return family == Family::kMatmul || family == Family::kMatmulUnaligned || family == Family::kConv;
}

struct Kernel {
  Family family = Family::kPointwise;
  DType dtype = DType::kFloat32;
  Int operations{};
  Int bytes{};
  Int steps{};
  Int times = 1;  // How often it is launched.
};

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_KERNEL_H_
