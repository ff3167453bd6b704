// Operators that pick elements by position: slices, Python's indexing, gathers and scatters.

#include "fxir/passes/operators/internal/decompositions/indexing.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/arithmetic.h"
#include "fxir/passes/operators/internal/decompositions/inverses.h"
#include "fxir/passes/operators/internal/decompositions/views.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/tensor_syntax.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"
namespace fxir::internal::inference {
namespace {

// ---- Slices.

// Counts a negative index from the end. For one of either sign, min(max(-i, 0), 1) tells which.
Dim Wrapped(const Dim& index, const Dim& size, const Assumptions& known) {
  if (known.ProveAtMost(0, index)) return index;
  return index + size * (known.ProveAtMost(index, -1) ? 1 : Min(Max(-index, 0), 1));
}

Shape Sliced(const Shape& input, size_t axis, const Value& from, const Value& to, const Value& by,
             Assumptions& known) {
  const Dim size = input.size(axis);
  known.AssumeAtMost(0, size);
  const auto place = [&](const Value& bound, const Dim& fallback) {
    if (IsNone(bound) || DimOf(bound).Is(INT64_MAX)) return IsNone(bound) ? fallback : size;
    return known.Max(Wrapped(DimOf(bound), size, known), 0);
  };
  const Dim step = IsNone(by) ? 1 : DimOf(by);
  if (IsRefuted(1, step)) Mismatch(input, " cannot be sliced with a step of ", step);
  const Dim start = place(from, 0);
  const Dim end = known.Min(size, place(to, size));
  const Dim length = CeilDiv(start.Is(0) ? end : known.Max(end - start, 0), step);
  const bool may_overflow = step.is_int() && step.as_int() > INT32_MAX && ProvedAtMost(length, 1);
  return input.Narrowed(axis, known.Min(start, size), length, may_overflow ? 1 : step);
}

Shape Selected(const Shape& input, size_t axis, const Value& index, Assumptions& known) {
  if (index.is_tensor()) return input.Narrowed(axis, Dim::Unknown(), 1).Without(axis);
  const Dim size = input.size(axis);
  const Dim position = DimOf(index);
  if (IsRefuted(-size, position) || IsRefuted(position, size - 1)) {
    Mismatch(input, " has no index ", position, " in dimension ", axis);
  }
  known.AssumeAtMost(position, size - 1);
  return input.Narrowed(axis, Wrapped(position, size, known), 1).Without(axis);
}

Value Slice(ShapeContext& call) {
  const Shape input = call.Tensor();
  return call.View(Sliced(input, input.Axis(call.Number("dim")), call.Get("start"), call.Get("end"),
                          call.Get("step"), call.known()));
}

Value Select(ShapeContext& call) {
  const Shape input = call.Tensor();
  return call.View(
      Selected(input, input.Axis(call.Number("dim")), call.Get("index"), call.known()));
}

Value Narrow(ShapeContext& call) {
  const Shape input = call.Tensor();
  const size_t axis = input.Axis(call.Number("dim"));
  const Dim size = input.size(axis);
  const Dim start =
      call.IsTensor("start") ? Dim::Unknown() : Wrapped(call.Size("start"), size, call.known());
  const Dim length = call.Size("length");
  if (IsRefuted(0, start) || IsRefuted(start + length, size)) {
    Mismatch(input, " has no ", length, " items from ", start, " on in dimension ", axis);
  }
  return call.View(input.Narrowed(axis, start, length));
}

// ---- Indexing with tensors.

// A tensor of indices or a mask, and the first dimension that it indexes.
struct Picker {
  size_t axis;
  Shape indices;
};

bool IsMask(const Shape& indices) {
  return indices.dtype == DType::kBool || indices.dtype == DType::kUInt8;
}

size_t DimensionsOf(const Shape& indices) { return IsMask(indices) ? indices.rank() : 1; }

// The indices' common sizes take the place of the dimensions that they index if those are
// adjacent, and otherwise come first. A mask stands for the indices at which it is true.
Selection Picked(const Shape& input, const std::vector<Picker>& pickers, const Assumptions& known,
                 const std::function<Dim(const Dim&)>& count_true) {
  Sizes common;
  Dim index_bytes = 0;
  Shape rest = input;
  bool are_adjacent = true;
  bool are_contiguous = true;
  for (size_t i = pickers.size(); i-- > 0;) {
    const auto& [axis, indices] = pickers[i];
    common = Broadcast(IsMask(indices) ? Sizes{count_true(indices.numel())} : indices.sizes, common,
                       known);
    index_bytes += indices.bytes();
    for (size_t k = 0; k < DimensionsOf(indices); ++k) rest = rest.Without(axis);
    are_adjacent &= i + 1 == pickers.size() || pickers[i + 1].axis == axis + DimensionsOf(indices);
    are_contiguous &= IsMask(indices) || IsProvedContiguous(indices) || indices.rank() < 2;
  }
  const size_t place = are_adjacent && !pickers.empty() ? pickers.front().axis : 0;
  const Shape result =
      input.With(Join(Join(Part(rest.sizes, 0, place), common), Part(rest.sizes, place)));
  // The result takes its order in memory from those of the indices and the other dimensions.
  are_contiguous &= rest.rank() < 2 || MemoryOrder({&rest, 1}, rest.sizes) == AllAxes(rest.rank());
  return {are_contiguous ? result : result.WithUnknownStrides(), false, index_bytes};
}

Selection IndexByList(const Arguments& call, const Assumptions& known,
                      const std::function<Dim(const Dim&)>& count_true) {
  std::vector<Picker> pickers;
  size_t axis = 0;
  for (const Value& indices : ItemsOf(call.Get("indices"))) {
    if (!IsNone(indices)) pickers.push_back({axis, Shape::Of(indices)});
    axis += IsNone(indices) ? 1 : DimensionsOf(pickers.back().indices);
  }
  return Picked(call.Tensor(), pickers, known, count_true);
}

Value IndexTensor(ShapeContext& call) {
  return IndexByList(call, call.known(), [&](const Dim& most) { return call.NewSize(most); })
      .result;
}

// With a mask, it counts as if that picked every element.
void IndexTensorWork(WorkContext& call) {
  const Selection selection =
      IndexByList(call, Assumptions(), [](const Dim& most) { return most; });
  call.Gather(selection.result, selection.index_bytes);
}

// The tensor that torch makes of a list that is used as an index.
Shape AsIndices(Value index) {
  if (index.is_tensor()) return Shape::Of(index);
  Sizes sizes;
  while (IsSequence(index)) {
    const std::vector<Value> items = ItemsOf(index);
    sizes.push_back(items.size());
    index = items.empty() ? Integer(0) : items[0];
  }
  if (!index.is_scalar()) throw Undetermined{"it indexes with a list of tensors"};
  return Shape().With(sizes, IsKind(index, Arg::Kind::kBool) ? DType::kBool : DType::kInt64);
}

// How many dimensions one part of an index consumes.
size_t Consumed(const Value& part) {
  if (!part.is_known()) throw Undetermined{};
  if (IsKind(part, Arg::Kind::kBool)) throw Undetermined{"it indexes with True or False"};
  if (IsNone(part) || IsKind(part, Arg::Kind::kEllipsis)) return 0;
  return part.is_tensor() || IsSequence(part) ? DimensionsOf(AsIndices(part)) : 1;
}

// For NumPy's sake, torch reads a short list of slices or lists as it would a tuple.
std::vector<Value> PartsOf(const Value& index) {
  if (!IsSequence(index)) return {index};
  const std::vector<Value> items = ItemsOf(index);
  const bool has_only_numbers =
      std::ranges::all_of(items, [](const Value& item) { return AsNumber(item).has_value(); });
  const bool is_one_index =
      index.kind() == Value::Kind::kList && (has_only_numbers || items.size() >= 32);
  return is_one_index ? std::vector{index} : items;
}

// ---- Gathers.

Value IndexSelect(ShapeContext& call) {
  const Shape input = call.Tensor();
  const size_t axis = input.Axis(call.Number("dim"));
  Sizes sizes = input.sizes;
  if (!sizes.empty()) sizes[axis] = call.Tensor("index").numel();
  return input.With(sizes);
}

void CopyRows(const WorkContext& call, const Shape& indices) {
  call.Add({primitive::Copy{primitive::Copy::Kind::kRows, call.Output(), {}, indices.bytes()}});
}

void GathersByIndex(WorkContext& call) {
  call.Gather(call.Output(), call.Tensor(call.Either({"index", "indices"})).bytes());
}

void IndexSelectWork(WorkContext& call) {
  call.Tensor().Axis(call.Number("dim")) == 0 ? CopyRows(call, call.Tensor("index"))
                                              : GathersByIndex(call);
}

// Where the mask is false, it gives a number in place of an element.
Value MaskedIndex(ShapeContext& call) {
  const Shape picked = Shape::Of(IndexTensor(call));
  return picked.With(call.Broadcast(picked.sizes, call.Tensor("mask").sizes));
}

Value GatherElements(ShapeContext& call) { return call.Tensor().With(call.Tensor("index").sizes); }

Value TakeAlongDim(ShapeContext& call) {
  Shape input = call.Tensor();
  const Shape indices = call.Tensor("indices");
  if (!call.Has("dim")) return input.With({indices.numel()});
  if (input.rank() > 0) input.sizes[input.Axis(call.Number("dim"))] = 1;
  return input.With(call.Broadcast(input.sizes, indices.sizes));
}

Shape IndicesOf(const Arguments& call) { return call.Tensor(call.Either({"indices", "self"})); }

Value Embedding(ShapeContext& call) {
  const Shape weight = call.Tensor("weight");
  return weight.With(Join(IndicesOf(call).sizes, Part(weight.sizes, 1)));
}

// ATen's also returns what its backward needs, whose sizes depend on the device.
Value EmbeddingBag(ShapeContext& call) {
  const Shape weight = call.Tensor("weight");
  const Shape indices = IndicesOf(call);
  const Dim bags = indices.rank() == 2
                       ? indices.size(0)
                       : call.Tensor("offsets").numel() - call.Flag("include_last_offset");
  const Shape result = weight.With({bags, weight.size(1)});
  return call.Text("mode").empty() ? Value::Tuple({result, Value(), Value(), Value()})
                                   : Value(result);
}

void EmbeddingBagWork(WorkContext& call) {
  const Shape result = call.Output();
  call.Reduce(result.With({IndicesOf(call).numel(), result.size(1)}), result);
}

Value EmbeddingBackward(ShapeContext& call) {
  const Shape gradient = call.Tensor();
  return gradient.With({call.Size("num_weights"), gradient.size(-1)});
}

// ---- Scatters.

Value MaskedScatter(ShapeContext& call) {
  const Shape input = call.Tensor();
  return input.With(call.Broadcast(input.sizes, call.Tensor("mask").sizes));
}

// Copies the first argument, unless the call works in place, and overwrites part of it.
void ScatterWork(WorkContext& call) {
  if (!call.call().is_in_place()) call.Write(call.Output(), {call.Tensor()});
  const Param source = call.Either({"src", "source", "values", "index", "mask"});
  call.Gather(call.IsTensor(source) ? call.Tensor(source) : call.Output());
}

// The gradient of a view: zeros of the input's sizes, with `grad_output` in its place.
Value ViewBackward(ShapeContext& call) {
  return call.Tensor().With(call.SizeList(call.Either({"input_sizes", "sizes"})));
}

// Clears the result, and puts each element of the first argument somewhere in it.
BuiltinWorkRule SpreadsFirst(int flops) {
  return [=](WorkContext& call) {
    call.Gather(call.Tensor(), 0, flops);
    call.Write(call.Output());
  };
}

Value OneHot(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim classes = call.Size("num_classes", -1);
  return input.With(Join(input.sizes, {classes.Is(-1) ? call.NewSize() : classes}));
}

void DefineEmbeddings(Definitions& def) {
  def("embedding")
      .Nn("Embedding",
          "weight=None, padding_idx=None, max_norm=None, norm_type=2.0, scale_grad_by_freq=False, "
          "sparse=False",
          "input->indices")
      .Writes("weight", "max_norm?")
      .Is(Trait::kDenseResult)
      .Shape(Embedding)
      .Work([](WorkContext& call) { CopyRows(call, IndicesOf(call)); })
      .Evaluate(evaluation::Embedding)
      .Decompose(lowering::SameAs("embedding"));
  constexpr std::string_view kBag =
      "max_norm=None, norm_type=2.0, scale_grad_by_freq=False, mode='mean', sparse=False";
  constexpr std::string_view kBagEnd = "include_last_offset=False, padding_idx=None";
  def("embedding_bag")
      .Functional("embedding_bag", Cat("input->indices, weight, offsets=None, ", kBag,
                                       ", per_sample_weights=None, ", kBagEnd))
      .Layer("EmbeddingBag",
             Cat("input->indices, offsets=None, per_sample_weights=None; weight=None, ", kBag, ", ",
                 kBagEnd))
      .Writes("weight, indices", "max_norm?")  // It swaps them if their dtypes suggest so.
      .Shape(EmbeddingBag)
      .Work(EmbeddingBagWork)
      .Decompose(lowering::EmbeddingBag);
  def("_embedding_bag _embedding_bag_forward_only")
      .Shape(EmbeddingBag)
      .Work(EmbeddingBagWork)
      .Decompose(lowering::EmbeddingBag);
  def("embedding_dense_backward").Shape(EmbeddingBackward).Work(SpreadsFirst(1));
}

}  // namespace

Selection Index(const Shape& tensor, const Value& index, Assumptions& known,
                const std::function<Dim(const Dim& most)>& count_true) {
  const std::vector<Value> parts = PartsOf(index);
  if (parts.size() > 2 * kMaxRank) throw Undetermined{"its index has too many parts"};
  size_t consumed = 0;
  for (const Value& part : parts) consumed += Consumed(part);
  if (consumed > tensor.rank()) Mismatch(tensor, " has too few dimensions for ", index.ToString());

  Shape view = tensor;
  std::vector<Picker> pickers;
  size_t axis = 0;
  for (const Value& part : parts) {
    if (IsNone(part)) {
      view = view.Unsqueezed(axis++);
    } else if (IsKind(part, Arg::Kind::kEllipsis)) {
      axis += tensor.rank() - std::exchange(consumed, tensor.rank());
    } else if (IsKind(part, Arg::Kind::kSlice)) {
      const auto bound = [&](size_t i) { return Value::Scalar(part.scalar()[i]); };
      view = Sliced(view, axis++, bound(0), bound(1), bound(2), known);
    } else if (!part.is_tensor() && !IsSequence(part)) {
      view = Selected(view, axis, part, known);
    } else if (const Shape indices = AsIndices(part); indices.rank() == 0 && !IsMask(indices)) {
      view = Selected(view, axis, part, known);
    } else {
      pickers.push_back({axis, indices});
      axis += Consumed(part);
    }
  }
  return pickers.empty() ? Selection{view} : Picked(view, pickers, known, count_true);
}

void DefineIndexing(Definitions& def) {
  def("slice").Is(Trait::kView, Trait::kReshape).Shape(Slice).Inverse(lowering::UndoSlice);
  def("narrow")
      .Is(Trait::kView, Trait::kReshape)
      .Shape(Narrow)
      .Inverse(lowering::UndoNarrow)
      .Decompose(lowering::NarrowToSlice);
  def("select").Is(Trait::kView).Shape(Select).Inverse(lowering::UndoSelect);
  def("slice_copy")
      .Shape(CopyOf(Slice))
      .Work(GathersResult)
      .Evaluate(evaluation::CopyOfView(Slice))
      .Decompose(lowering::CopyOfView("slice"));
  def("narrow_copy")
      .Shape(CopyOf(Narrow))
      .Work(GathersResult)
      .Evaluate(evaluation::CopyOfView(Narrow))
      .Decompose(lowering::CopyOfView("narrow"));
  def("select_copy")
      .Shape(CopyOf(Select))
      .Work(GathersResult)
      .Evaluate(evaluation::CopyOfView(Select))
      .Decompose(lowering::CopyOfView("select"));

  def("index _unsafe_index")
      .Shape(IndexTensor)
      .Work(IndexTensorWork)
      .Evaluate(evaluation::IndexTensor)
      .Decompose(lowering::SameAs("index"));
  def("index_select").Shape(IndexSelect).Work(IndexSelectWork).Evaluate(evaluation::IndexSelect);
  def("_unsafe_masked_index")
      .Shape(MaskedIndex)
      .Work(GathersResult)
      .Decompose(lowering::MaskedIndex);
  def("gather").Shape(GatherElements).Work(GathersByIndex).Evaluate(evaluation::Gather);
  def("take").Shape(GatherElements).Work(GathersByIndex).Decompose(lowering::Take);
  def("take_along_dim").Shape(TakeAlongDim).Work(GathersByIndex).Decompose(lowering::TakeAlongDim);

  def("index_put").Shape(FreshLikeFirst).Work(ScatterWork).Evaluate(evaluation::IndexPut);
  const auto put = [&](std::string_view names) {
    return def(names).Shape(FreshLikeFirst).Work(ScatterWork);
  };
  put("_index_put_impl _unsafe_index_put").Decompose(lowering::SameAs("index_put"));
  put("_unsafe_masked_index_put_accumulate").Decompose(lowering::MaskedIndexPut);
  put("index_fill").Decompose(lowering::IndexFill);
  put("put").Decompose(lowering::Put);
  put("fill_diagonal");
  def("scatter")
      .Shape(ContiguousLikeFirst)
      .Work(ScatterWork)
      .Evaluate(evaluation::Scatter)
      .Decompose(lowering::ScatterWithReduction);
  def("scatter_add scatter_reduce").Shape(ContiguousLikeFirst).Work(ScatterWork);
  def("index_add").Shape(ContiguousLikeFirst).Work(ScatterWork).Decompose(lowering::IndexAdd);
  def("index_reduce").Shape(ContiguousLikeFirst).Work(ScatterWork).Decompose(lowering::IndexReduce);
  def("index_copy")
      .Autocasts(Autocast::kWidest, Autocast::kNone)
      .Shape(ContiguousLikeFirst)
      .Work(ScatterWork)
      .Decompose(lowering::IndexCopy);
  def("masked_scatter").Shape(MaskedScatter).Work(ScatterWork);
  def("slice_scatter")
      .Shape(LikeFirstWhereDense)
      .Work(ScatterWork)
      .Evaluate(evaluation::SliceScatter);
  def("select_scatter")
      .Shape(LikeFirstWhereDense)
      .Work(ScatterWork)
      .Evaluate(evaluation::SelectScatter);
  def("diagonal_scatter")
      .Shape(LikeFirstWhereDense)
      .Work(ScatterWork)
      .Decompose(lowering::DiagonalScatter);
  def("as_strided_scatter").Shape(LikeFirstWhereDense).Work(ScatterWork);
  const auto gradient = [&](std::string_view name) {
    return def(name).Shape(ViewBackward).Work(SpreadsFirst(0));
  };
  gradient("slice_backward").Decompose(lowering::ViewBackward("slice_scatter"));
  gradient("select_backward").Decompose(lowering::ViewBackward("select_scatter"));
  gradient("diagonal_backward").Decompose(lowering::ViewBackward("diagonal_scatter"));
  gradient("unfold_backward").Decompose(lowering::UnfoldBackward);
  gradient("masked_scatter_backward");
  def("one_hot").Shape(OneHot).Work(SpreadsFirst(0)).Decompose(lowering::OneHot);
  DefineEmbeddings(def);
}

}  // namespace fxir::internal::inference
