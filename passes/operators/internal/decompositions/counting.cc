#include "fxir/passes/operators/internal/decompositions/counting.h"

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {

Arg Nonzero(Context& call) {
  return call[0].Emit(call.Flag("as_tuple") ? "where.default" : "nonzero.default");
}

Arg NonzeroColumns(Context& call) { return call[0].Emit("where.default"); }

Arg MaskedSelect(Context& call) {
  const Sizes both = inference::Broadcast(call[0].sizes(), call["mask"].sizes());
  const Sizes sizes = both.empty() ? Sizes{1} : both;
  return Expand(call[0], sizes).Emit("index.Tensor", {ListOf({Expand(call["mask"], sizes)})});
}

// It compares each element with each candidate, in memory that grows with their product.
Arg IsIn(Context& call) {
  constexpr int kMostCandidates = 1024;
  Term found;
  if (call.IsTensor(1)) {
    const Dim count = call[1].shape().numel();
    if (count.is_int() && count.as_int() > kMostCandidates)
      GiveUp("it has too many candidates to compare");
    const Term elements = call.IsTensor(0) ? Unsqueeze(call[0], -1) : call[0];
    const DType dtype = ResultType({call[0], call[1]});
    found = Eq(Cast(elements, dtype), Cast(Reshape(call[1], {count}), dtype)).Emit("any.dim", {-1});
  } else {
    found = Eq(call[0], call[1]);
  }
  return call.Flag("invert") ? Not(found) : found;
}

}  // namespace fxir::internal::lowering
