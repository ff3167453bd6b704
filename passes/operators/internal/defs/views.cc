// Operators that only describe memory anew, and those that copy where the strides do not allow it.

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// `sizes` with its -1 worked out, so that it has `numel` elements.
Sizes Completed(Sizes sizes, Int numel, const Shape& input) {
  const Sizes asked = sizes;
  if (const auto free = std::ranges::find(sizes, Int(-1)); free != sizes.end()) {
    *free = 1;
    const Int rest = Product(sizes);
    *free = rest > 0 ? numel / rest : 0;
  }
  if (Product(sizes) != numel || std::ranges::any_of(sizes, [](Int size) { return size < 0; })) {
    Mismatch(input, " cannot be reshaped to ", asked);
  }
  return sizes;
}

Value Reshaped(Site& site, const Shape& input, const Sizes& asked) {
  const Sizes sizes = Completed(asked, input.numel(), input);
  if (const std::optional<Shape> view = input.Viewed(sizes)) return site.View(*view);
  // Inferred strides can differ from a device's, so a `view` that they forbid is no mismatch.
  if (site.name().find("view") != std::string_view::npos) return site.View(input.With(sizes));
  return Write(site, input.With(input.sizes), {input}).With(sizes);
}

Value Reshape(Site& site) {
  const Shape input = site.Tensor();
  const Value target = site.Get(1);
  if (target.is_tensor()) return Reshaped(site, input, Shape::Of(target).sizes);
  const Value first =
      IsSequence(target) && ItemsOf(target).size() == 1 ? ItemsOf(target)[0] : target;
  if (!first.is_scalar() || first.scalar().kind() != Arg::Kind::kDType) {
    return Reshaped(site, input, IntsOf(target));
  }
  const DType dtype = first.scalar().as_dtype();
  if (ItemSize(dtype) == ItemSize(input.dtype)) return site.View(input.As(dtype));
  const Int last = input.size(-1) * ItemSize(input.dtype) / ItemSize(dtype);
  return site.View(input.With(Join(Part(input.sizes, 0, -1), {last}), dtype));
}

Value Flatten(Site& site) {
  const Shape input = site.Tensor();
  const size_t first = input.Axis(site.Number("start_dim", 0));
  const size_t last = input.Axis(site.Number("end_dim", -1));
  if (first > last) Mismatch(input, " cannot be flattened from ", first, " to ", last);
  const Sizes merged = {Product(Part(input.sizes, first, last + 1))};
  return Reshaped(site, input,
                  Join(Join(Part(input.sizes, 0, first), merged), Part(input.sizes, last + 1)));
}

Value Ravel(Site& site) {
  const Shape input = site.Tensor();
  if (input.IsContiguous()) return Flatten(site);
  return Write(site, input.With(input.sizes), {input}).With({input.numel()});
}

Value Unflatten(Site& site) {
  const Shape input = site.Tensor();
  const size_t axis = input.Axis(site.Number(1));
  const Sizes parts = Completed(site.Numbers(2), input.size(axis), input);
  return Reshaped(site, input,
                  Join(Join(Part(input.sizes, 0, axis), parts), Part(input.sizes, axis + 1)));
}

Value Alias(Site& site) { return site.View(site.Get(0)); }

Value Squeeze(Site& site) {
  const Shape input = site.Tensor();
  std::vector<bool> chosen(input.rank() + 1, !site.Has(1));
  for (const Int dim : site.Numbers(1)) chosen[input.Axis(dim)] = true;
  Shape result = input;
  for (size_t i = input.rank(); i-- > 0;) {
    if (chosen[i] && input.sizes[i] == 1) result = result.Without(i);
  }
  return site.View(result);
}

Value Unsqueeze(Site& site) {
  const Shape input = site.Tensor();
  return site.View(input.Unsqueezed(WrapAxis(site.Number("dim"), input.rank() + 1)));
}

Value Permute(Site& site) {
  const Shape input = site.Tensor();
  Axes order;
  for (const Int dim : site.Numbers(1)) order.push_back(input.Axis(dim));
  return site.View(input.Permuted(order));
}

Value Swapped(Site& site, Int first, Int second) {
  const Shape input = site.Tensor();
  Axes order = AllAxes(input.rank());
  if (input.rank() > 1) std::swap(order[input.Axis(first)], order[input.Axis(second)]);
  return site.View(input.Permuted(order));
}

Value Transpose(Site& site) { return Swapped(site, site.Number(1), site.Number(2)); }
Value TransposeMatrices(Site& site) { return Swapped(site, -2, -1); }

Value ReverseAxes(Site& site) {
  Axes order = AllAxes(site.Tensor().rank());
  std::ranges::reverse(order);
  return site.View(site.Tensor().Permuted(order));
}

Value MoveAxes(Site& site) {
  const Shape input = site.Tensor();
  const Sizes from = site.Numbers(1);
  const Sizes to = site.Numbers(2);
  if (from.size() != to.size()) Mismatch("it moves the dimensions ", from, " to ", to);
  if (input.rank() == 0) return site.View(input);
  const size_t vacant = input.rank();
  Axes order(input.rank(), vacant);
  for (size_t i = 0; i < from.size(); ++i) order[input.Axis(to[i])] = input.Axis(from[i]);
  for (const size_t axis : AllAxes(input.rank())) {
    const auto place = std::ranges::find(order, vacant);
    if (place != order.end() && std::ranges::count(order, axis) == 0) *place = axis;
  }
  return site.View(input.Permuted(order));
}

Value Expand(Site& site) {
  return site.View(
      site.Tensor().Expanded(site.IsTensor(1) ? site.Tensor(1).sizes : site.Numbers(1)));
}

Value BroadcastInDim(Site& site) {
  Shape result = site.Tensor();
  const Sizes sizes = site.Numbers(1);
  const Sizes kept = site.Numbers(2);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (std::ranges::count(kept, Int(i)) == 0) result = result.Unsqueezed(i);
  }
  return site.View(result.Expanded(sizes));
}

Value BroadcastTensors(Site& site) {
  const std::vector<Shape> tensors = site.Tensors(0);
  Sizes sizes;
  for (const Shape& tensor : tensors) sizes = Broadcast(sizes, tensor.sizes);
  std::vector<Value> results;
  for (const Shape& tensor : tensors) results.push_back(tensor.Expanded(sizes));
  return Value::List(std::move(results));
}

Value Meshgrid(Site& site) {
  const std::vector<Shape> tensors = site.Tensors(0);
  if (tensors.size() > kMaxRank) throw Undetermined{"it is given too many tensors"};
  Axes axes = AllAxes(tensors.size());
  if (site.Text("indexing") == "xy" && axes.size() > 1) std::swap(axes[0], axes[1]);
  Sizes sizes;
  for (const size_t axis : axes) sizes.push_back(tensors[axis].numel());
  std::vector<Value> results;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Sizes line(sizes.size(), 1);
    line[axes[i]] = tensors[i].numel();
    results.push_back(tensors[i].With(line).Expanded(sizes));
  }
  return Value::List(std::move(results));
}

Value Narrow(Site& site) {
  const Shape input = site.Tensor();
  const size_t axis = input.Axis(site.Number("dim"));
  const Int start = site.Number("start") + (site.Number("start") < 0 ? input.size(axis) : 0);
  const Int length = site.Number("length");
  if (start < 0 || start + length > input.size(axis)) {
    Mismatch(input, " has no ", length, " items from ", start, " on in dimension ", axis);
  }
  return site.View(input.Narrowed(axis, start, length));
}

Value Diagonal(Site& site) {
  const Shape input = site.Tensor();
  const size_t row = input.Axis(site.Number("dim1"));
  const size_t column = input.Axis(site.Number("dim2"));
  if (row == column) Mismatch("a diagonal of ", input, " needs two dimensions");
  const Int offset = site.Number("offset");
  Shape result = input.Without(std::max(row, column)).Without(std::min(row, column));
  const Int length = Min(input.sizes[row] + Min(offset, 0), input.sizes[column] - Max(offset, 0));
  result.sizes.push_back(Max(length, 0));
  result.strides.push_back(input.strides[row] + input.strides[column]);
  result.offset += offset >= 0 ? offset * input.strides[column] : -offset * input.strides[row];
  return site.View(result);
}

Value Unfold(Site& site) {
  const Shape input = site.Tensor();
  const size_t axis = input.Axis(site.Number("dimension"));
  const Int size = site.Number("size");
  const Int step = site.Number("step");
  if (size > input.size(axis)) Mismatch(input, " has no window of ", size, " in dimension ", axis);
  if (input.rank() == 0) return site.View(input.With({size}));
  Shape result = input.Narrowed(axis, 0, (input.sizes[axis] - size) / step + 1, step);
  result.sizes.push_back(size);
  result.strides.push_back(input.strides[axis]);
  return site.View(result);
}

Value AsStrided(Site& site) {
  Shape result = site.Tensor();
  result.sizes = site.Numbers("size");
  result.strides = site.Numbers("stride");
  result.offset = site.Number("storage_offset", result.offset);
  if (result.strides.size() != result.rank()) {
    Mismatch("the sizes ", result.sizes, " do not fit the strides ", result.strides);
  }
  return site.View(result);
}

Value Resize(Site& site) {
  return site.View(site.Tensor().With(site.IsTensor(1) ? site.Tensor(1).sizes : site.Numbers(1)));
}

Value ViewAsReal(Site& site) {
  const Shape input = site.Tensor();
  Shape result = input.As(RealOf(input.dtype));
  for (Int& stride : result.strides) stride *= 2;
  result.offset *= 2;
  result.sizes.push_back(2);
  result.strides.push_back(1);
  return site.View(result);
}

Value ViewAsComplex(Site& site) {
  const Shape input = site.Tensor();
  if (input.size(-1) != 2) Mismatch(input, " does not end in pairs");
  Shape result = input.Without(input.rank() - 1).As(ComplexOf(input.dtype));
  for (Int& stride : result.strides) stride = stride / 2;
  result.offset = result.offset / 2;
  return site.View(result);
}

Value ComplexPart(Site& site) {
  const Shape input = site.Tensor();
  if (!IsComplex(input.dtype)) return site.View(input);
  return Shape::Of(ViewAsReal(site)).Without(input.rank());
}

// ---- Splitting.

Value Pieces(Site& site, const Sizes& lengths) {
  const Shape input = site.Tensor();
  const size_t axis = input.Axis(site.Number("dim", 0));
  std::vector<Value> pieces;
  Int start = 0;
  for (const Int length : lengths) {
    pieces.push_back(input.Narrowed(axis, start, length));
    start += length;
  }
  if (start != input.size(axis)) {
    Mismatch(input, " cannot be split into ", lengths, " in dimension ", axis);
  }
  return site.View(Value::List(std::move(pieces)));
}

Sizes Repeated(Int count, Int length) {
  if (count < 0) Mismatch("it asks for ", count, " pieces");
  if (count > kMaxItems) throw Undetermined{"it makes too many pieces"};
  return Sizes(static_cast<size_t>(count.get()), length);
}

Int SplitSize(const Site& site) { return site.Tensor().size(site.Number("dim", 0)); }

Value EvenPieces(Site& site, Int length) {
  const Int size = SplitSize(site);
  Sizes lengths = Repeated(size / length, length);
  if (size % length != 0) lengths.push_back(size % length);
  return Pieces(site, lengths);
}

Value Split(Site& site) {
  if (IsSequence(site.Get(1))) return Pieces(site, site.Numbers(1));
  return SplitSize(site) == 0 ? Pieces(site, {0}) : EvenPieces(site, site.Number(1));
}

Value Chunk(Site& site) {
  if (SplitSize(site) == 0) return Pieces(site, Repeated(site.Number(1), 0));
  return EvenPieces(site, CeilDiv(SplitSize(site), site.Number(1)));
}

Value TensorSplit(Site& site) {
  const Int size = SplitSize(site);
  if (!IsSequence(site.Get(1))) {
    const Int count = site.Number(1);
    return Pieces(site, Join(Repeated(size % count, size / count + 1),
                             Repeated(count - size % count, size / count)));
  }
  Sizes lengths;
  Int start = 0;
  for (const Int cut : Join(site.Numbers(1), {size})) {
    const Int end = std::clamp<Int>(cut < 0 ? cut + size : cut, 0, size);
    if (end < start) throw Undetermined{"its indices do not ascend"};
    lengths.push_back(end - std::exchange(start, end));
  }
  return Pieces(site, lengths);
}

Value Unbind(Site& site) {
  const size_t axis = site.Tensor().Axis(site.Number("dim", 0));
  std::vector<Value> pieces = ItemsOf(Pieces(site, Repeated(SplitSize(site), 1)));
  for (Value& piece : pieces) piece = Shape::Of(piece).Without(axis);
  return Value::List(std::move(pieces));
}

// `view_copy` and its like, which functionalised graphs call in place of views.
Value CopyOfView(Site& site) {
  const std::string_view name = site.name();
  const Shape view = Shape::Of(FindRule(name.substr(0, name.rfind("_copy")))(site));
  site.step().view_of = nullptr;
  return Write(site, view.With(view.sizes), {view});
}

}  // namespace

std::vector<RuleRow> ViewRules() {
  return {
      {"view _unsafe_view reshape _reshape_alias view_as reshape_as", Reshape},
      {"flatten", Flatten},
      {"ravel", Ravel},
      {"unflatten", Unflatten},
      {"alias detach identity data lift_fresh requires_grad conj _conj resolve_conj resolve_neg "
       "_neg_view",
       Alias},
      {"squeeze", Squeeze},
      {"unsqueeze", Unsqueeze},
      {"permute", Permute},
      {"transpose", Transpose},
      {"t mT mH adjoint", TransposeMatrices},
      {"numpy_T matrix_H T H", ReverseAxes},
      {"movedim", MoveAxes},
      {"expand expand_as broadcast_to", Expand},
      {"prims::broadcast_in_dim", BroadcastInDim},
      {"broadcast_tensors", BroadcastTensors},
      {"meshgrid", Meshgrid},
      {"narrow", Narrow},
      {"diagonal", Diagonal},
      {"unfold", Unfold},
      {"as_strided", AsStrided},
      {"resize resize_as", Resize},
      {"view_as_real", ViewAsReal},
      {"view_as_complex", ViewAsComplex},
      {"real imag", ComplexPart},
      {"split split_with_sizes unsafe_split unsafe_split_with_sizes", Split},
      {"chunk unsafe_chunk", Chunk},
      {"tensor_split", TensorSplit},
      {"unbind", Unbind},
      {"view_copy alias_copy detach_copy squeeze_copy unsqueeze_copy permute_copy transpose_copy "
       "t_copy expand_copy narrow_copy diagonal_copy unfold_copy as_strided_copy slice_copy "
       "select_copy",
       CopyOfView},
  };
}

}  // namespace fxir::internal::inference
