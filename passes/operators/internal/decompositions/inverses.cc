// Each names its overloads in full, so that none is chosen by values that may be unknown.

#include "fxir/passes/operators/internal/decompositions/inverses.h"

#include <ranges>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/common.h"
#include "fxir/passes/operators/internal/decompositions/indexed_view.h"

namespace fxir::internal::lowering {
namespace {

Term Scatter(Context& call, const Arg& base, const Arg& view, const Term& dim, const Term& start,
             const Term& end, const Term& step = 1) {
  return call.Emit("slice_scatter.default", {call.Of(base), call.Of(view), dim, start, end, step});
}

size_t PlaceIn(const Arg& pieces) { return pieces.size() - 1; }
Arg PieceIn(const Arg& pieces) { return pieces[PlaceIn(pieces)]; }

}  // namespace

// ---- Views of all elements.

Arg UndoAlias(Context& /*call*/, const Arg& /*base*/, const Arg& view) { return view; }

Arg UndoReshape(Context& call, const Arg& base, const Arg& view) {
  const Term old = call.Of(base);
  const Value asked = call.Get(1);
  if (call.Takes("dtype") || inference::IsKind(asked, Arg::Kind::kDType)) {
    const Term dense = call.Emit("contiguous.default", {call.Of(view)});
    return call.Emit("view.dtype", {dense, old.dtype()});
  }
  return call.Emit("reshape_as.default", {call.Of(view), old});
}

Arg UndoUnsqueeze(Context& call, const Arg& /*base*/, const Arg& view) {
  return call.Emit("squeeze.dim", {call.Of(view), call["dim"]});
}

Arg UndoExpand(Context& call, const Arg& base, const Arg& view) {
  const bool is_known = call.Of(base).value().is_tensor() && call.result_value().is_tensor();
  if (!is_known || !call.ProveEqual(call.Of(base).shape().numel(), call.result().numel())) {
    GiveUp("several of its elements may be one place in memory");
  }
  return call.Emit("reshape_as.default", {call.Of(view), call.Of(base)});
}

Arg ApplyAgain(Context& call, const Arg& /*base*/, const Arg& view) {
  return call.Forward(Cat(call.name(), ".", call.overload()), {{"self", call.Of(view)}});
}

// The copy carries the mark out. Views such as `view_as_real` would refuse a marked base.
Arg UndoMark(Context& call, const Arg& base, const Arg& view) {
  return call.Of(ApplyAgain(call, base, view)).Emit("clone.default");
}

Arg UndoPermute(Context& call, const Arg& /*base*/, const Arg& view) {
  const Ints dims = call.Numbers(1);
  Axes back(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) back[WrapAxis(dims[i], dims.size())] = i;
  return call.Emit("permute.default", {call.Of(view), back});
}

Arg UndoMoveDim(Context& call, const Arg& /*base*/, const Arg& view) {
  return call.Emit("movedim.intlist", {call.Of(view), call.Numbers(2), call.Numbers(1)});
}

Arg UndoViewAsReal(Context& call, const Arg& /*base*/, const Arg& view) {
  return call.Emit("view_as_complex.default", {call.Emit("contiguous.default", {call.Of(view)})});
}

Arg UndoViewAsComplex(Context& call, const Arg& /*base*/, const Arg& view) {
  return call.Emit("view_as_real.default", {call.Emit("resolve_conj.default", {call.Of(view)})});
}

// ---- Views of some elements.

Arg UndoSlice(Context& call, const Arg& base, const Arg& view) {
  return Scatter(call, base, view, call["dim"], call["start"], call["end"], call["step"]);
}

Arg UndoNarrow(Context& call, const Arg& base, const Arg& view) {
  Dim start = call.Size("start");
  if (!call.ProveAtMost(0, start)) {
    if (!call.ProveAtMost(start, -1)) GiveUp("its start may be negative or not");
    const Dim end = start + call.Size("length");
    if (end.is_int() && !call.Size("length").Is(0)) {
      return Scatter(call, base, view, call["dim"], start, end.Is(0) ? Term() : Term(end));
    }
    start += call.Of(base).size(call.Number("dim"));
  }
  return Scatter(call, base, view, call["dim"], start, start + call.Size("length"));
}

Arg UndoSelect(Context& call, const Arg& base, const Arg& view) {
  return call.Emit("select_scatter.default",
                   {call.Of(base), call.Of(view), call["dim"], call["index"]});
}

Arg UndoDiagonal(Context& call, const Arg& base, const Arg& view) {
  return call.Emit("diagonal_scatter.default",
                   {call.Of(base), call.Of(view), call["offset"], call["dim1"], call["dim2"]});
}

// Whether, from the least stride on, each dimension steps over all that those before it reach.
bool IsProvedApart(Context& call, const inference::Sizes& sizes, const inference::Sizes& strides) {
  inference::Axes rest = inference::AllAxes(std::min(sizes.size(), strides.size()));
  for (Dim reach = 1; !rest.empty();) {
    const auto is_least = [&](size_t axis) {
      return std::ranges::all_of(
          rest, [&](size_t other) { return call.ProveAtMost(strides[axis], strides[other]); });
    };
    auto next = std::ranges::find_if(rest, [&](size_t i) { return call.ProveAtMost(sizes[i], 1); });
    if (next == rest.end()) {
      next = std::ranges::find_if(rest, is_least);
      if (next == rest.end() || !call.ProveAtMost(reach, strides[*next])) return false;
      reach += (sizes[*next] - 1) * strides[*next];
    }
    rest.erase(next);
  }
  return true;
}

Arg UndoAsStrided(Context& call, const Arg& base, const Arg& view) {
  const inference::Shape& shape = call.result();
  if (!inference::IsProvedDense(shape) && !IsProvedApart(call, shape.sizes, shape.strides)) {
    GiveUp("its elements may overlap");
  }
  return call.Emit("as_strided_scatter.default", {call.Of(base), call.Of(view), call["size"],
                                                  call["stride"], call["storage_offset"]});
}

// The same windows over the positions along the dimension say where each element belongs.
Arg UndoUnfold(Context& call, const Arg& base, const Arg& view) {
  if (!call.ProveAtMost(call.Size("size"), call.Size("step"))) GiveUp("its windows may overlap");
  const Term old = call.Of(base);
  if (old.rank() == 0) return UndoExpand(call, base, view);
  const auto dim = static_cast<int64_t>(old.shape().Axis(call.Number("dimension")));
  const Term places = Arange(old, 0, old.size(dim)).Emit("unfold", {0, call["size"], call["step"]});
  const Term windows = MoveAxis(call.Of(view), -1, dim + 1);
  std::vector<Term> indices(dim);
  indices.push_back(places);
  return call.Emit("index_put.default", {old, indices, windows});
}

Arg UndoReal(Context& call, const Arg& base, const Arg& view) {
  const Term old = call.Of(base);
  if (!IsComplex(old.dtype())) return view;
  return call.Emit("complex.default", {call.Of(view), call.Emit("imag.default", {old})});
}

Arg UndoImag(Context& call, const Arg& base, const Arg& view) {
  return call.Emit("complex.default", {call.Emit("real.default", {call.Of(base)}), call.Of(view)});
}

Arg UndoGetItem(Context& call, const Arg& base, const Arg& view) {
  const IndexedView indexed = ApplyIndex(call.Of(base), call["index"]);
  Term value = call.Of(view);
  for (const IndexedView::Part& part : std::views::reverse(indexed.parts)) {
    if (part.index.is_none()) {
      value = call.Emit("squeeze.dim", {value, part.dim});
    } else if (part.index.arg().kind() == Arg::Kind::kSlice) {
      const auto bound = [&](size_t i) { return call.Of(part.index.arg()[i]); };
      value = Scatter(call, part.whole, value, part.dim, bound(0), bound(1), bound(2));
    } else {
      value = call.Emit("select_scatter.default", {part.whole, value, part.dim, part.index});
    }
  }
  return value;
}

Arg UndoGetAttr(Context& call, const Arg& base, const Arg& view) {
  const std::string name = call.Text(1);
  if (name == "data") return view;
  if (name == "real") return UndoReal(call, base, view);
  if (name == "imag") return UndoImag(call, base, view);
  return call.EmitFunction("builtins.getattr", {call.Of(view), name});  // One of the transposes.
}

// ---- Lists of views.

Arg UndoUnbind(Context& call, const Arg& base, const Arg& view) {
  return call.Emit("select_scatter.default",
                   {call.Of(base), call.Of(PieceIn(view)), call["dim"], PlaceIn(view)});
}

Arg UndoSplit(Context& call, const Arg& base, const Arg& view) {
  const size_t place = PlaceIn(view);
  const Sizes lengths =
      inference::IsSequence(call.Get(1)) ? call.SizeList(1) : Sizes(place + 1, call.Size(1));
  if (place >= lengths.size()) GiveUp("it has no piece ", place);
  Dim start = 0;
  for (size_t i = 0; i < place; ++i) start += lengths[i];
  return Scatter(call, base, PieceIn(view), call["dim"], start, start + lengths[place]);
}

// All pieces but the last have one length, and a slice stops at the end by itself.
Arg UndoChunk(Context& call, const Arg& base, const Arg& view) {
  const Term old = call.Of(base);
  const size_t place = PlaceIn(view);
  const Dim count = call.Size(1);
  if (old.value().is_tensor()) {
    const Dim length = CeilDiv(old.size(call.Number("dim")), count);
    return Scatter(call, base, PieceIn(view), call["dim"], length * place, length * (place + 1));
  }
  const Term size = call.Emit("sym_size.int", {old, call["dim"]});
  const Term length = call.EmitFunction(
      "operator.floordiv", {call.EmitFunction("operator.add", {size, count - 1}), count});
  const Term start = call.EmitFunction("operator.mul", {length, place});
  return Scatter(call, base, PieceIn(view), call["dim"], start,
                 call.EmitFunction("operator.add", {start, length}));
}

InverseRule UndoTensorSplit(std::optional<int64_t> dim) {
  return [=](Context& call, const Arg& base, const Arg& view) -> Arg {
    const Term old = call.Of(base);
    const Int axis = !dim ? call.Number("dim") : *dim == 1 && old.rank() == 1 ? 0 : *dim;
    const size_t place = PlaceIn(view);
    if (inference::IsSequence(call.Get(1))) {
      const Sizes cuts = call.SizeList(1);
      return Scatter(call, base, PieceIn(view), axis, place > 0 ? Term(cuts[place - 1]) : Term(),
                     place < cuts.size() ? Term(cuts[place]) : Term());
    }
    const Dim size = old.size(axis);
    const Dim count = call.Size(1);
    const auto start = [&](size_t i) { return size / count * i + Min(size % count, i); };
    return Scatter(call, base, PieceIn(view), axis, start(place), start(place + 1));
  };
}

}  // namespace fxir::internal::lowering
