#include "fxir/passes/operators/internal/decompositions/indexing.h"

#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"
#include "fxir/passes/operators/internal/decompositions/views.h"

namespace fxir::internal::lowering {
namespace {

Term Flat(const Term& x) { return Reshape(x, {x.shape().numel()}); }

// `index_put` along the call's `dim`, at its `index`.
Term PutAlong(Context& call, const Term& values, bool accumulates) {
  const Term x = WithRank(call[0], 1);
  std::vector<Term> indices(x.shape().Axis(call.Number("dim")));
  indices.push_back(WithRank(call["index"], 1));
  return Reshape(x.Emit("index_put", {ListOf(indices), values, accumulates}), call[0].sizes());
}

// Where the mask is false, an index may be out of range.
Term ClampedIndices(Context& call) {
  std::vector<Term> indices = call["indices"].items();
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (indices[axis].is_none()) continue;
    const Dim size = call[0].size(axis);
    indices[axis] = Clamp(indices[axis], -size, size - 1);
  }
  return ListOf(indices);
}

}  // namespace

Arg NarrowToSlice(Context& call) {
  const Term x = call[0];
  const Int dim = call.Number("dim");
  const Dim length = call.Size("length");
  const Dim start = call.IsTensor("start") ? Dim::Unknown() : call.Size("start");
  if (start.is_known() && call.ProveAtMost(0, start)) return Narrow(x, dim, start, length);
  if (start.is_known() && call.ProveAtMost(start, -1)) {
    return Narrow(x, dim, start + x.size(dim), length);
  }
  const Term positions = Arange(x, 0, length) + call["start"];
  return x.Emit("index_select", {dim, Where(positions < 0, positions + x.size(dim), positions)});
}

// ---- Gathers.

Arg MaskedIndex(Context& call) {
  const Term x = call[0];
  if (x.shape().numel().Is(0)) return Full(x, call.result().sizes, call["fill"], x.dtype());
  const Term picked = x.Emit("index.Tensor", {ClampedIndices(call)});
  return Where(call["mask"], picked, AsTensor(x, call["fill"], x.dtype()));
}

Arg Take(Context& call) { return Flat(call[0]).Emit("index.Tensor", {ListOf({call["index"]})}); }

Arg TakeAlongDim(Context& call) {
  const Term x = call[0];
  if (!call.Has("dim")) return Flat(x).Emit("gather", {0, Flat(call["indices"])});
  if (x.rank() == 0) return x;
  const size_t axis = x.shape().Axis(call.Number("dim"));
  Sizes sizes = call.result().sizes;
  sizes[axis] = x.size(axis);
  const Term indices = call["indices"].Emit("remainder", {Max(sizes[axis], 1)});
  return Expand(x, sizes).Emit("gather", {axis, Expand(indices, call.result().sizes)});
}

Arg OneHot(Context& call) {
  const Term x = call[0];
  const Dim classes = call.Size("num_classes");
  if (classes.Is(-1)) GiveUp("its number of classes depends on data");
  return call.AsResult(Eq(Unsqueeze(x, -1), Arange(x, 0, classes)));
}

// torch.nn's names the mode, and takes a matrix for bags of one length.
Arg EmbeddingBag(Context& call) {
  const std::string mode = call.Text("mode");
  if (mode.empty()) return call.Forward("_embedding_bag");
  if (call.Has("max_norm")) GiveUp("it rescales its weight");
  const Term indices = call["indices"];
  const Term weights = call["per_sample_weights"];
  const bool is_matrix = indices.rank() == 2;
  const Dim padding = call.Size("padding_idx", 0);
  const Term offsets =
      is_matrix ? Arange(indices, 0, indices.size(0), 1, indices.dtype()) * indices.size(1)
                : call["offsets"];
  return call.Forward(
      "_embedding_bag",
      {{"indices", Flat(indices)},
       {"offsets", offsets},
       {"mode", mode == "sum"    ? 0
                : mode == "mean" ? 1
                                 : 2},
       {"per_sample_weights", weights.is_none() ? weights : Flat(weights)},
       {"include_last_offset", !is_matrix && call.Flag("include_last_offset")},
       {"padding_idx", call.Has("padding_idx") ? padding % call["weight"].size(0) : -1}})[0];
}

// ---- Scatters.

Arg MaskedIndexPut(Context& call) {
  const Term x = call[0];
  if (x.shape().numel().Is(0)) return x;
  return x.Emit("index_put",
                {ClampedIndices(call), ZeroUnless(call["mask"], call["values"]), true});
}

Arg Put(Context& call) {
  const Term indices = ListOf({Flat(call["index"])});
  return Reshape(
      Flat(call[0]).Emit("index_put", {indices, Flat(call["source"]), call["accumulate"]}),
      call[0].sizes());
}

Arg IndexAdd(Context& call) {
  const Term source = call["source"];
  const bool is_scaled = !call["alpha"].Is(1);
  return PutAlong(
      call,
      is_scaled ? call.AsResult(Operand(call, "source") * TensorOperand(call, "alpha")) : source,
      true);
}

Arg IndexCopy(Context& call) { return PutAlong(call, call["source"], false); }

Arg IndexFill(Context& call) {
  const DType dtype = call[0].dtype();
  return PutAlong(call, AsTensor(call[0], Cast(call["value"], dtype), dtype), false);
}

Arg IndexReduce(Context& call) {
  const Term x = WithRank(call[0], 1);
  const Term source = WithRank(call["source"], 1);
  const size_t axis = x.shape().Axis(call.Number("dim"));
  const Term index =
      Expand(Along(Cast(call["index"], DType::kInt64), axis, x.rank()), source.sizes());
  return Reshape(
      x.Emit("scatter_reduce", {axis, index, source, call["reduce"], call["include_self"]}),
      call[0].sizes());
}

Arg ScatterWithReduction(Context& call) {
  const Term x = call[0];
  const Term index = call["index"];
  const Term source =
      call.Has("src") ? call["src"] : Full(x, index.sizes(), call["value"], x.dtype());
  if (call.Text("reduce") == "add") return x.Emit("scatter_add", {call["dim"], index, source});
  return x.Emit("scatter_reduce", {call["dim"], index, source, "prod"});
}

// With the two dimensions last, the diagonal's elements are the last dimension of what they index.
Arg DiagonalScatter(Context& call) {
  const Term x = call[0];
  const size_t row = x.shape().Axis(call.Number("dim1"));
  const size_t column = x.shape().Axis(call.Number("dim2"));
  Axes order;
  for (const size_t axis : AllAxes(x.rank())) {
    if (axis != row && axis != column) order.push_back(axis);
  }
  std::vector<Term> indices(order.size());
  order.insert(order.end(), {row, column});

  const Dim offset = call.Size("offset");
  for (const Dim& start : {Max(-offset, 0), Max(offset, 0)}) {
    indices.push_back(Arange(x, start, start + call["src"].size(-1)));
  }
  const Term values = Cast(call["src"], x.dtype());
  return Permute(Permute(x, order).Emit("index_put", {ListOf(indices), values}),
                 InverseOrder(order));
}

// ---- Gradients.

BuiltinDecomposition ViewBackward(std::string_view scatter) {
  return [=](Context& call) -> Arg {
    const Term gradient = call[0];
    const Term zeros = Full(gradient, call.result().sizes, 0, gradient.dtype());
    return call.Forward(scatter, {{"self", zeros}, {"src", gradient}});
  };
}

Arg UnfoldBackward(Context& call) {
  const Term gradient = call[0];
  const Shape& result = call.result();
  if (result.rank() == 0) return Sum(gradient, AllAxes(gradient.rank()));
  const size_t axis = result.Axis(call.Number("dim"));
  std::vector<Term> indices(axis);
  indices.push_back(
      WindowPositions(gradient, gradient.size(axis), call.Size("size"), call.Size("step")));
  return Full(gradient, result.sizes, 0, result.dtype)
      .Emit("index_put", {ListOf(indices), MoveAxis(gradient, -1, axis + 1), true});
}

}  // namespace fxir::internal::lowering
