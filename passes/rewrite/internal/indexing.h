// Python's indexing of a tensor, as the ATen calls that export records for it:
//
//   x[0, ..., None, 2:]   -->   select(x, 0, 0), then unsqueeze(-2), then slice(-1, 2)

#ifndef FXIR_PASSES_REWRITE_INTERNAL_INDEXING_H_
#define FXIR_PASSES_REWRITE_INTERNAL_INDEXING_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "fxir/passes/operators/call.h"

namespace fxir::internal {

struct IndexStep {
  std::string_view op;  // "select", "slice" or "unsqueeze".
  int64_t dim;
  Arg item;  // The position, the slice or None.
};

// In the order in which they apply, and without those for `:`. A node counts as a position. Empty
// if the index holds anything else, such as a list.
std::vector<IndexStep> ReadIndex(const Arg& index);

// The bounds of a slice, with None for each that has its default.
Arg BoundsOf(const Arg& slice);
Arg BoundsOf(const Call& slice);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_INDEXING_H_
