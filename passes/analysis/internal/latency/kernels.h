// The kernels that eager torch launches for each primitive: what the latency model times.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_KERNELS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_KERNELS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/cost/primitives.h"
#include "fxir/passes/analysis/internal/shapes/step.h"
#include "fxir/passes/analysis/scope.h"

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

constexpr bool HasMacs(Family family) {
  return family >= Family::kMatmul && family < Family::kRelayout;
}

struct Kernel {
  Family family = Family::kPointwise;
  DType dtype = DType::kFloat32;
  Int operations{};
  Int bytes{};
  Int steps{};
  Int times = 1;  // How often it is launched.
};

// With the copies that torch's libraries add on their own account, which take time but are no
// Work. With `is_fused`, there are no copies between the products; see FusedAttention.
std::vector<Kernel> KernelsOf(std::span<const Primitive> primitives, bool is_fused = false);

// The calls of MultiheadAttention that a front end took apart, though eager mode fuses them.
absl::flat_hash_set<const ModuleCall*> FusedAttention(const Run& run, const ModuleCalls& calls);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_LATENCY_KERNELS_H_
