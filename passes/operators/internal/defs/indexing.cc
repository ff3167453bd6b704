// Operators that pick elements by position: slices, Python's indexing, gathers and scatters.

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

Shape Sliced(const Shape& input, size_t axis, const Value& from, const Value& to, const Value& by) {
  const Int size = input.size(axis);
  const auto place = [&](const Value& bound, Int fallback) {
    const Int index = IsNone(bound) ? fallback : IntOf(bound);
    return std::clamp<Int>(index < 0 ? index + size : index, 0, size);
  };
  const Int step = IsNone(by) ? 1 : IntOf(by);
  if (step <= 0) Mismatch(input, " cannot be sliced with a step of ", step);
  const Int start = place(from, 0);
  const Int length = CeilDiv(Max(place(to, size) - start, 0), step);
  return input.Narrowed(axis, start, length, length > 1 ? step : 1);
}

Shape Selected(const Shape& input, size_t axis, const Value& index) {
  // The sizes do not depend on an index that depends on data.
  if (IsSymbolic(index) || index.is_tensor()) return input.Without(axis);
  const Int size = input.size(axis);
  const Int position = IntOf(index);
  if (position < -size || position >= size) {
    Mismatch(input, " has no index ", position, " in dimension ", axis);
  }
  return input.Narrowed(axis, position % size, 1).Without(axis);
}

Value Slice(Site& site) {
  const Shape input = site.Tensor();
  return site.View(Sliced(input, input.Axis(site.Number("dim")), site.Get("start"), site.Get("end"),
                          site.Get("step")));
}

Value Select(Site& site) {
  const Shape input = site.Tensor();
  return site.View(Selected(input, input.Axis(site.Number("dim")), site.Get("index")));
}

// A tensor of indices, and the dimension that it indexes.
struct Picker {
  size_t axis;
  Shape indices;
};

bool IsMask(const Shape& indices) {
  return indices.dtype == DType::kBool || indices.dtype == DType::kUInt8;
}

// The indices' common sizes take the place of the dimensions that they index if those are
// adjacent, and otherwise come first.
Value Picked(Site& site, const Shape& input, const std::vector<Picker>& pickers) {
  Sizes common;
  Int index_bytes = 0;
  Shape rest = input;
  for (auto picker = pickers.rbegin(); picker != pickers.rend(); ++picker) {
    if (IsMask(picker->indices)) {
      Reduce(site, picker->indices, input.With({}));
      Gather(site, input.Fresh());
      return Value();
    }
    common = Broadcast(picker->indices.sizes, common);
    index_bytes += picker->indices.bytes();
    rest = rest.Without(picker->axis);
  }
  const bool adjacent =
      !pickers.empty() && pickers.back().axis - pickers.front().axis + 1 == pickers.size();
  const size_t place = adjacent ? pickers.front().axis : 0;
  const Sizes sizes = Join(Join(Part(rest.sizes, 0, place), common), Part(rest.sizes, place));
  return Gather(site, input.With(sizes), index_bytes);
}

Value Index(Site& site) {
  const std::vector<Value> indices = ItemsOf(site.Get("indices"));
  std::vector<Picker> pickers;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (!IsNone(indices[axis])) pickers.push_back({axis, Shape::Of(indices[axis])});
  }
  return Picked(site, site.Tensor(), pickers);
}

bool IsKind(const Value& value, Arg::Kind kind) {
  return value.is_scalar() && value.scalar().kind() == kind;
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
  if (!part.is_tensor() && !IsSequence(part)) return 1;
  const Shape indices = AsIndices(part);
  return IsMask(indices) ? indices.rank() : 1;
}

// For NumPy's sake, torch reads a short list of slices or lists as it would a tuple.
std::vector<Value> PartsOf(const Value& index) {
  if (!IsSequence(index)) return {index};
  const std::vector<Value> items = ItemsOf(index);
  const bool has_only_numbers = std::ranges::all_of(items, [](const Value& item) {
    return IsKind(item, Arg::Kind::kInt) || IsKind(item, Arg::Kind::kBool);
  });
  const bool is_one_index =
      index.kind() == Value::Kind::kList && (has_only_numbers || items.size() >= 32);
  return is_one_index ? std::vector{index} : items;
}

Value SetItem(Site& site) {
  if (!site.IsTensor(0)) throw Undetermined{"it writes to a container"};
  const Value place = IndexTensor(site, site.Tensor(), site.Get("index"));
  if (site.step().kernels.empty() && place.is_tensor()) {
    const Shape target = Shape::Of(place);
    Write(site, target, site.IsTensor("value") ? std::vector{target} : std::vector<Shape>());
  }
  site.step().view_of = nullptr;
  return None();
}

// Whole rows are copied at full speed.
Value CopyRows(Site& site, const Shape& result, const Shape& indices) {
  site.Launch(
      {Family::kPointwise, result.dtype, result.numel(), 2 * result.bytes() + indices.bytes()});
  return result;
}

Value IndexSelect(Site& site) {
  const Shape input = site.Tensor();
  const Shape indices = site.Tensor("index");
  const size_t axis = input.Axis(site.Number("dim"));
  Sizes sizes = input.sizes;
  if (!sizes.empty()) sizes[axis] = indices.numel();
  if (axis == 0) return CopyRows(site, input.With(sizes), indices);
  return Gather(site, input.With(sizes), indices.bytes());
}

Value Embedding(Site& site) {
  const Shape weight = site.Tensor("weight");
  const Shape indices = site.Tensor(site.Either({"indices", "self"}));
  return CopyRows(site, weight.With(Join(indices.sizes, Part(weight.sizes, 1))), indices);
}

// ATen's also returns what its backward needs, whose sizes depend on the device.
Value EmbeddingBag(Site& site) {
  const Shape weight = site.Tensor("weight");
  const Shape indices = site.Tensor(site.Either({"indices", "self"}));
  const Int bags = indices.rank() == 2
                       ? indices.size(0)
                       : site.Tensor("offsets").numel() - site.Flag("include_last_offset");
  const Shape result = Reduce(site, weight.With({indices.numel(), weight.size(1)}),
                              weight.With({bags, weight.size(1)}));
  if (!site.Text("mode").empty()) return result;
  return Value::Tuple({result, Value(), Value(), Value()});
}

Value EmbeddingBackward(Site& site) {
  const Shape gradient = site.Tensor();
  site.Count(&Work::other_flops, Gather(site, gradient).numel());
  return Write(site, gradient.With({site.Number("num_weights"), gradient.size(-1)}));
}

Value GatherElements(Site& site) {
  const Shape indices = site.Tensor("index");
  return Gather(site, site.Tensor().With(indices.sizes), indices.bytes());
}

Value TakeAlongDim(Site& site) {
  Shape input = site.Tensor();
  const Shape indices = site.Tensor("indices");
  if (!site.Has("dim")) return Gather(site, input.With({indices.numel()}), indices.bytes());
  if (input.rank() > 0) input.sizes[input.Axis(site.Number("dim"))] = 1;
  return Gather(site, input.With(Broadcast(input.sizes, indices.sizes)), indices.bytes());
}

// Copies the first argument, unless the call works in place, and overwrites part of it.
Value Scatter(Site& site) {
  Shape input = site.Tensor();
  if (site.Has("mask")) input = input.Expanded(Broadcast(input.sizes, site.Tensor("mask").sizes));
  const Shape result = site.call().is_in_place() ? input : Write(site, input.Fresh(), {input});
  const Param source = site.Either({"src", "source", "values", "index", "mask"});
  Gather(site, site.IsTensor(source) ? site.Tensor(source) : input);
  return result;
}

// The gradient of a view: zeros of the input's sizes, with `grad_output` in its place.
Value ViewBackward(Site& site) {
  const Shape gradient = site.Tensor();
  Gather(site, gradient);
  return Write(site, gradient.With(site.Numbers("input_sizes")));
}

Value OneHot(Site& site) {
  const Shape input = site.Tensor();
  const Int classes = site.Number("num_classes", -1);
  if (classes < 0) throw Undetermined{"the number of classes depends on data"};
  Gather(site, input);
  return Write(site, input.With(Join(input.sizes, {classes})));
}

// The result's sizes depend on the data. The cost is that of one pass over it.
Value Filter(Site& site) {
  Reduce(site, site.Tensor(), site.Tensor());
  return Value();
}

}  // namespace

Value IndexTensor(Site& site, const Shape& tensor, const Value& index) {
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
      view = Sliced(view, axis++, bound(0), bound(1), bound(2));
    } else if (!part.is_tensor() && !IsSequence(part)) {
      view = Selected(view, axis, part);
    } else if (const Shape indices = AsIndices(part); indices.rank() == 0 && !IsMask(indices)) {
      view = Selected(view, axis, part);
    } else {
      pickers.push_back({axis, indices});
      axis += Consumed(part);
    }
  }
  return pickers.empty() ? site.View(view) : Picked(site, view, pickers);
}

std::vector<RuleRow> IndexingRules() {
  return {
      {"slice", Slice},
      {"select", Select},
      {"index _unsafe_index", Index},
      {"setitem", SetItem},
      {"index_select", IndexSelect},
      {"embedding", Embedding},
      {"embedding_bag _embedding_bag _embedding_bag_forward_only", EmbeddingBag},
      {"embedding_dense_backward", EmbeddingBackward},
      {"gather take", GatherElements},
      {"take_along_dim", TakeAlongDim},
      {"scatter scatter_add scatter_reduce index_put _index_put_impl _unsafe_index_put index_add "
       "index_copy index_fill index_reduce masked_scatter put slice_scatter select_scatter "
       "diagonal_scatter as_strided_scatter fill_diagonal",
       Scatter},
      {"slice_backward select_backward diagonal_backward unfold_backward", ViewBackward},
      {"one_hot", OneHot},
      {"nonzero argwhere masked_select unique _unique _unique2 unique_dim unique_consecutive "
       "bincount",
       Filter},
  };
}

}  // namespace fxir::internal::inference
