// Removes the regions of `vmap` from a graph whose calls are core ATen.
//
// Within a region a *batched* value shows the sizes of one member of the batch. Each call on such
// values is replaced by one on whole batches, whose first dimension is the batch.

#ifndef FXIR_PASSES_INTERNAL_LOWERING_UNBATCH_H_
#define FXIR_PASSES_INTERNAL_LOWERING_UNBATCH_H_

#include "fxir/passes/internal/lowering/driver.h"

namespace fxir::internal::lowering {

bool EntersVmap(const Call& call);

// The new calls need not be core ATen. A region is removed whole or not at all: `report.left` then
// gets the call that enters it. O(size times the depth of the regions).
void Unbatch(Graph& graph, const AssumedValues& values, Report& report);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_INTERNAL_LOWERING_UNBATCH_H_
