// Packs blocks of given sizes and lifetimes into one range of addresses.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_PLACEMENT_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace fxir::internal {

struct Block {
  int64_t size;
  size_t first;  // The steps at which it is alive, both included.
  size_t last;
};

struct Placement {
  std::vector<int64_t> offsets;  // One for each block. Each is a sum of sizes, and so as aligned.
  int64_t size = 0;
  int64_t lower_bound = 0;  // The most that is alive at one step.
};

// Blocks that are alive together do not overlap. The best placement is NP-hard to find; this makes
// a fixed number of attempts at most, each about O(n log n). Throws if the sizes' sum overflows.
Placement Place(std::span<const Block> blocks);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_MEMORY_PLACEMENT_H_
