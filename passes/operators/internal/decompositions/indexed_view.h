// Python's `tensor[index]` as ATen's views, for the rules that write through one.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INDEXED_VIEW_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INDEXED_VIEW_H_

#include <cstdint>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/context.h"

namespace fxir::internal::lowering {

struct IndexedView {
  // One view: a number, a slice or None, applied to a dimension of `whole`.
  struct Part {
    Term whole;
    int64_t dim;
    Term index;
  };

  std::vector<Part> parts;
  Term view;  // What those give.
  // The tensors of the index, as `index` and `index_put` take them for `view`. Empty if it has
  // none.
  std::vector<Term> indices;
  // The rank of `tensor[index]` less that of `tensor`.
  int64_t added_rank = 0;
};

// It needs the tensor's rank only where a tensor in the index follows `...`.
IndexedView ApplyIndex(const Term& tensor, const Term& index);

// Its value, or the recorded example if nothing else is known.
Value ValueOrExample(const Term& term);

// Whether that is a plain or symbolic number.
bool IsNumber(const Term& term);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INDEXED_VIEW_H_
