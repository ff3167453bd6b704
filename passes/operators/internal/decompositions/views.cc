#include "fxir/passes/operators/internal/decompositions/views.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/defs/orders.h"

namespace fxir::internal::lowering {
namespace {

Term Conjugated(const Term& x) { return IsComplex(x.dtype()) ? x.Emit("_conj") : x; }

}  // namespace

BuiltinDecomposition CopyOfView(std::string_view name) {
  return [name = std::string(name)](Context& call) -> Arg {
    const auto copy = [](const Term& x) {
      return x.Emit("clone", {Arg::MemoryFormat("contiguous_format")});
    };
    // Unlike `view`, its copy takes any strides.
    if (name == "view" && call.Has("size")) return copy(call[0]).Emit("view.default", {call[1]});
    const Term view = call.Forward(name);
    if (view.is_tensor()) return copy(view);
    std::vector<Term> pieces = view.items();
    for (Term& piece : pieces) piece = copy(piece);
    return ListOf(pieces);
  };
}

Arg Alias(Context& call) { return call[0].Emit("alias"); }

Arg Conjugate(Context& call) { return Conjugated(call[0]); }

// No shape says whether a tensor is only marked as conjugated or negated. A copy never is.
Arg Resolve(Context& call) { return IsComplex(call[0].dtype()) ? UnprovedCopy(call[0]) : call[0]; }

Arg RealPart(Context& call) {
  return IsComplex(call[0].dtype()) ? Select(call[0].Emit("view_as_real"), -1, 0) : call[0];
}

// ---- New sizes.

// The call's own list may have a -1 in place of a size that would take calls to compute.
Arg ReshapeToResult(Context& call) {
  const Sizes& sizes = call.result().sizes;
  if (!call.Takes("shape") || inference::Identical(call[0].sizes(), sizes)) {
    return Reshape(call[0], sizes);
  }
  return Viewable(call[0], sizes).Emit("view.default", {call["shape"]});
}

Arg ViewAsResult(Context& call) {
  return call[0].Emit("view.default", {call.Takes("size") ? call["size"] : call.result().sizes});
}

Arg Ravel(Context& call) { return Reshape(Contiguous(call[0]), call.result().sizes); }

Arg View(Context& call) {
  if (call.result().dtype != call[0].dtype())
    GiveUp("core ATen cannot view a tensor as another dtype");
  return ViewAsResult(call);
}

Arg SqueezeAll(Context& call) { return call[0].Emit("squeeze.dims", {AllAxes(call[0].rank())}); }

Term WithRank(Term x, size_t rank) {
  while (x.rank() < rank) x = Unsqueeze(x, x.rank() == 2 ? 2 : 0);
  return x;
}

BuiltinDecomposition AtLeast(size_t rank) {
  return [=](Context& call) -> Arg {
    if (call.IsTensor(0)) return WithRank(call[0], rank);
    std::vector<Term> tensors = call[0].items();
    for (Term& tensor : tensors) tensor = WithRank(tensor, rank);
    return call.result_value().is_tensor() ? tensors[0] : TupleOf(tensors);
  };
}

// ---- New orders.

Axes InverseOrder(const Axes& order) {
  Axes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = i;
  return inverse;
}

Arg SwapAxes(Context& call) { return Transpose(call[0], call.Number(1), call.Number(2)); }

BuiltinDecomposition TransposeMatrices(bool conjugates) {
  return [=](Context& call) -> Arg {
    return Transpose(conjugates ? Conjugated(call[0]) : call[0], -2, -1);
  };
}

BuiltinDecomposition ReverseAxes(bool conjugates) {
  return [=](Context& call) -> Arg {
    Axes order = AllAxes(call[0].rank());
    std::ranges::reverse(order);
    return Permute(conjugates ? Conjugated(call[0]) : call[0], order);
  };
}

Arg MoveAxes(Context& call) {
  return Permute(call[0],
                 inference::OrderAfterMoving(call.Tensor(), call.Numbers(1), call.Numbers(2)));
}

// ---- Views that repeat elements.

Arg ExpandToResult(Context& call) { return Expand(call[0], call.result().sizes); }

Arg BroadcastInDim(Context& call) {
  Term x = call[0];
  const Ints kept = call.Numbers(2);
  for (const size_t axis : AllAxes(call.result().rank())) {
    if (std::ranges::count(kept, Int(axis)) == 0) x = Unsqueeze(x, axis);
  }
  return Expand(x, call.result().sizes);
}

Arg BroadcastTensors(Context& call) {
  std::vector<Term> tensors = call[0].items();
  for (Term& tensor : tensors) tensor = Expand(tensor, call.result(0).sizes);
  return TupleOf(tensors);
}

Arg Meshgrid(Context& call) {
  std::vector<Term> grids = call[0].items();
  Axes axes = AllAxes(grids.size());
  if (call.Text("indexing") == "xy" && axes.size() > 1) std::swap(axes[0], axes[1]);
  for (size_t i = 0; i < grids.size(); ++i) {
    Sizes sizes(grids.size(), 1);
    sizes[axes[i]] = grids[i].shape().numel();
    grids[i] = Expand(grids[i].Emit("view.default", {sizes}), call.result(0).sizes);
  }
  return TupleOf(grids);
}

Term WindowPositions(const Term& like, const Dim& count, const Dim& size, const Dim& step,
                     const Dim& dilation) {
  const Term starts = Unsqueeze(Times(Arange(like, 0, count), step), 1);
  return starts + Times(Arange(like, 0, size), dilation);
}

// It gathers, since `as_strided` would need the input's strides.
Arg Unfold(Context& call) {
  const Term x = call[0];
  if (x.rank() == 0) return Narrow(Unsqueeze(x, 0), 0, 0, call.Size("size"));
  const size_t axis = x.shape().Axis(call.Number("dimension"));
  std::vector<Term> indices(axis);
  indices.push_back(
      WindowPositions(x, call.result().sizes[axis], call.Size("size"), call.Size("step")));
  return MoveAxis(x.Emit("index.Tensor", {ListOf(indices)}), axis + 1, -1);
}

}  // namespace fxir::internal::lowering
