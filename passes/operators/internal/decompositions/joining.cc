#include "fxir/passes/operators/internal/decompositions/joining.h"

#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/views.h"

namespace fxir::internal::lowering {
namespace {

// Into pieces that follow each other, of the sizes that the call's results have.
Term SplitLikeResult(Context& call, Int dim) {
  Sizes lengths;
  const size_t count = inference::ItemsOf(call.result_value()).size();
  for (size_t i = 0; i < count; ++i) lengths.push_back(call.result(i).size(dim));
  return call[0].Emit("split_with_sizes", {lengths, dim});
}

}  // namespace

Arg Stack(Context& call) {
  std::vector<Term> tensors = call[0].items();
  const size_t axis = call.result().Axis(call.Number("dim"));
  if (axis + 1 < call.result().rank() && tensors[0].rank() > 1) {
    return Reshape(Concat(tensors, axis), call.result().sizes);
  }
  for (Term& tensor : tensors) tensor = Unsqueeze(tensor, axis);
  return Concat(tensors, axis);
}

BuiltinDecomposition StackWithRank(size_t rank, int dim) {
  return [=](Context& call) -> Arg {
    std::vector<Term> tensors = call[0].items();
    for (Term& tensor : tensors) tensor = WithRank(tensor, rank);
    return Concat(tensors, tensors[0].rank() == 1 ? 0 : dim);
  };
}

Arg StackColumns(Context& call) {
  std::vector<Term> tensors = call[0].items();
  for (Term& tensor : tensors) {
    while (tensor.rank() < 2) tensor = Unsqueeze(tensor, -1);
  }
  return Concat(tensors, 1);
}

Arg BlockDiagonal(Context& call) {
  std::vector<Term> rows = call[0].items();
  Dim left = 0;
  for (Term& row : rows) {
    const Term block = call.AsResult(WithRank(row, 2));
    const Dim right = call.result().size(1) - left - block.size(1);
    row = block.Emit("constant_pad_nd", {Sizes{left, right}});
    left += block.size(1);
  }
  return Concat(rows, 0);
}

Arg CartesianProduct(Context& call) {
  std::vector<Term> columns = call[0].items();
  if (columns.size() == 1) return columns[0];
  columns = call.Emit("meshgrid.default", {ListOf(columns)}).items();
  return Reshape(call.Emit("stack", {ListOf(columns), -1}), call.result().sizes);
}

Arg JoinChunks(Context& call) {
  std::vector<Term> tensors = call[0].items();
  const size_t axis = tensors[0].shape().Axis(call.Number("dim"));
  const Dim chunks = call.Size("num_chunks");
  for (Term& tensor : tensors) {
    const Dim length = CeilDiv(tensor.size(axis), chunks);
    Sizes padding(2 * (tensor.rank() - axis), 0);
    padding.back() = length * chunks - tensor.size(axis);
    const Sizes sizes = Join(Part(tensor.sizes(), 0, axis),
                             {chunks, length * Product(Part(tensor.sizes(), axis + 1))});
    tensor =
        Reshape(padding.back().Is(0) ? tensor : tensor.Emit("constant_pad_nd", {padding}), sizes);
  }
  return Concat(tensors, -1);
}

// ---- Pieces.

Arg Split(Context& call) {
  if (!inference::IsSequence(call.Get(1))) return SplitLikeResult(call, call.Number("dim"));
  return call[0].Emit("split_with_sizes", {call[1], call["dim"]});
}

BuiltinDecomposition SplitAt(std::optional<int> fixed_dim) {
  return [=](Context& call) -> Arg {
    const Term x = call[0];
    const Int dim = !fixed_dim ? call.Number("dim") : x.rank() == 1 ? 0 : *fixed_dim;
    if (call.IsTensor(1)) GiveUp("its pieces depend on data");
    if (!inference::IsSequence(call.Get(1))) return SplitLikeResult(call, dim);
    std::vector<Term> ends = call[1].items();
    ends.emplace_back();
    std::vector<Term> pieces;
    for (size_t i = 0; i < ends.size(); ++i) {
      pieces.push_back(Slice(x, dim, i == 0 ? 0 : ends[i - 1], ends[i]));
    }
    return TupleOf(pieces);
  };
}

Arg Unbind(Context& call) {
  std::vector<Term> pieces;
  const size_t count = inference::ItemsOf(call.result_value()).size();
  for (size_t i = 0; i < count; ++i) pieces.push_back(Select(call[0], call.Number("dim"), i));
  return TupleOf(pieces);
}

}  // namespace fxir::internal::lowering
