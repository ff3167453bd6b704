// How a call of core ATen on members of a batch becomes a call on the whole batch.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_BATCHING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_BATCHING_H_

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/operators/internal/decompositions/context.h"

namespace fxir::internal::lowering {

struct Batch {
  Dim size;
  // For each node that is one member, all of them: a tensor whose first dimension is the batch.
  absl::flat_hash_map<const Node*, Arg> wholes;

  bool Has(const Term& x) const { return x.arg().is_node() && wholes.contains(x.arg().as_node()); }
  // A tensor that is the same for all members is expanded.
  Term Whole(const Term& x) const;
};

// What `call` gives for all members. An operator without a rule is called for each of a few.
Term OnBatches(Context& call, const Batch& batch);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_BATCHING_H_
