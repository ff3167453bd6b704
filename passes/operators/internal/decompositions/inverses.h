// For each view, the value that its base has once the view holds another. None of them needs to
// know the tensors' sizes unless it says so, since a traced graph promises none.
//
// For a list of views, `view` is a list that ends in the one that changed.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INVERSES_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INVERSES_H_

#include <cstdint>
#include <optional>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// ---- Views of all elements.

Arg UndoAlias(Context& call, const Arg& base, const Arg& view);
Arg UndoReshape(Context& call, const Arg& base, const Arg& view);
Arg UndoUnsqueeze(Context& call, const Arg& base, const Arg& view);
// Only where it is proved to repeat no element.
Arg UndoExpand(Context& call, const Arg& base, const Arg& view);
// For one that is its own inverse, as `transpose` is.
Arg ApplyAgain(Context& call, const Arg& base, const Arg& view);
// For `_conj` and `_neg_view`, which only mark a tensor.
Arg UndoMark(Context& call, const Arg& base, const Arg& view);
Arg UndoPermute(Context& call, const Arg& base, const Arg& view);
Arg UndoMoveDim(Context& call, const Arg& base, const Arg& view);
Arg UndoViewAsReal(Context& call, const Arg& base, const Arg& view);
Arg UndoViewAsComplex(Context& call, const Arg& base, const Arg& view);

// ---- Views of some elements.

Arg UndoSlice(Context& call, const Arg& base, const Arg& view);
Arg UndoNarrow(Context& call, const Arg& base, const Arg& view);
Arg UndoSelect(Context& call, const Arg& base, const Arg& view);
Arg UndoDiagonal(Context& call, const Arg& base, const Arg& view);
Arg UndoAsStrided(Context& call, const Arg& base, const Arg& view);
// Only where the windows are proved not to overlap.
Arg UndoUnfold(Context& call, const Arg& base, const Arg& view);
Arg UndoReal(Context& call, const Arg& base, const Arg& view);
Arg UndoImag(Context& call, const Arg& base, const Arg& view);
Arg UndoGetItem(Context& call, const Arg& base, const Arg& view);
Arg UndoGetAttr(Context& call, const Arg& base, const Arg& view);

// ---- Lists of views.

Arg UndoUnbind(Context& call, const Arg& base, const Arg& view);
Arg UndoSplit(Context& call, const Arg& base, const Arg& view);
Arg UndoChunk(Context& call, const Arg& base, const Arg& view);
// Along `dim`, or else along the call's own. A vector has only one to be split along.
InverseRule UndoTensorSplit(std::optional<int64_t> dim = {});

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_INVERSES_H_
