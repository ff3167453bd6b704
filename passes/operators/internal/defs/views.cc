// Operators that only describe memory anew, and those that copy where the strides do not allow it.

#include "fxir/passes/operators/internal/decompositions/views.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/arithmetic.h"
#include "fxir/passes/operators/internal/decompositions/inverses.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/orders.h"
#include "fxir/passes/operators/internal/defs/tensor_syntax.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"
namespace fxir::internal::inference {
namespace {

// ---- New sizes.

// `sizes` with its -1 worked out, so that it has as many elements as `given`.
Sizes Completed(const ShapeContext& call, const Sizes& asked, Sizes given, const Shape& input) {
  Sizes sizes = asked;
  const Dim numel = Product(given);
  const auto free = std::ranges::find_if(sizes, [](const Dim& size) { return size.Is(-1); });
  if (free != sizes.end()) {
    // Sizes that stand on both sides cancel, however complex they are.
    Dim rest = 1;
    for (const Dim& size : sizes) {
      const auto twin =
          std::ranges::find_if(given, [&](const Dim& n) { return Identical(n, size); });
      if (twin != given.end() && !size.Is(0)) {
        given.erase(twin);
      } else if (&size != &*free) {
        rest *= size;
      }
    }
    *free = rest.Is(0) ? 0 : Product(given) / rest;
  }
  for (const Dim& size : sizes)
    call.RequireAtMost(0, size, input, " cannot be reshaped to ", asked);
  call.RequireEqual(Product(sizes), numel, input, " cannot be reshaped to ", asked);
  return sizes;
}

Value Reshaped(const ShapeContext& call, const Shape& input, const Sizes& sizes) {
  const auto [is_view, result] = Reshape(input, sizes);
  // It fails unless there is a view. Inferred strides may not be the device's, so that is no
  // mismatch.
  if (call.call().has(Trait::kView) || call.call().has(Trait::kViewCopy)) {
    return call.View(is_view == true ? result : result.WithUnknownStrides());
  }
  return is_view == true ? call.View(result) : result;
}

// The last dimension takes up the difference in size.
Value Reinterpreted(const ShapeContext& call, Shape input, DType dtype) {
  const Dim from = ItemSize(input.dtype);
  const Dim to = ItemSize(dtype);
  if (Identical(from, to)) return call.View(input.As(dtype));
  if (input.rank() == 0) Mismatch(input, " cannot be viewed as ", DTypeName(dtype));
  for (Dim& stride : input.strides) stride = stride * from / to;
  input.strides.back() = 1;
  input.sizes.back() = input.sizes.back() * from / to;
  input.offset = input.offset * from / to;
  return call.View(input.As(dtype));
}

Value ReshapeTo(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Value target = call.Get(1);
  const Value first =
      IsSequence(target) && ItemsOf(target).size() == 1 ? ItemsOf(target)[0] : target;
  if (IsKind(first, Arg::Kind::kDType))
    return Reinterpreted(call, input, first.scalar().as_dtype());
  const Sizes asked = target.is_tensor() ? Shape::Of(target).sizes : SizesOf(target);
  return Reshaped(call, input, Completed(call, asked, input.sizes, input));
}

Value Flatten(ShapeContext& call) {
  const Shape input = call.Tensor();
  const size_t first = input.Axis(call.Number("start_dim", 0));
  const size_t last = input.Axis(call.Number("end_dim", -1));
  if (first > last) Mismatch(input, " cannot be flattened from ", first, " to ", last);
  const Sizes merged = {Product(Part(input.sizes, first, last + 1))};
  return Reshaped(call, input,
                  Join(Join(Part(input.sizes, 0, first), merged), Part(input.sizes, last + 1)));
}

Value Ravel(ShapeContext& call) {
  const Shape input = call.Tensor();
  const std::optional<bool> is_contiguous = IsDenseIn(input, AllAxes(input.rank()));
  if (is_contiguous == true) return Flatten(call);
  Shape result = input.With({input.numel()});
  if (!is_contiguous && !input.offset.Is(0)) result.offset = Dim::Unknown();
  return result;
}

Value Unflatten(ShapeContext& call) {
  const Shape input = call.Tensor();
  const size_t axis = input.Axis(call.Number(1));
  const Sizes parts = Completed(call, call.SizeList(2), {input.size(axis)}, input);
  Shape result = input.Without(axis);
  Dim stride = input.strides[axis];
  for (size_t i = parts.size(); i-- > 0; stride *= parts[i]) {
    result.sizes.insert(result.sizes.begin() + axis, parts[i]);
    result.strides.insert(result.strides.begin() + axis, stride);
  }
  return call.View(result);
}

Value Alias(ShapeContext& call) { return call.View(call.Get(0)); }

Value Squeeze(ShapeContext& call) {
  const Shape input = call.Tensor();
  std::vector<bool> chosen(input.rank() + 1, !call.Has(1));
  for (const Int dim : call.Numbers(1)) chosen[input.Axis(dim)] = true;
  Shape result = input;
  for (size_t i = input.rank(); i-- > 0;) {
    const Dim& size = input.sizes[i];
    if (!chosen[i] || ProvedUnequal(size, 1) || call.known().ProveAtMost(2, size)) continue;
    if (!call.known().ProveEqual(size, 1)) {
      throw Undetermined{Cat("its rank depends on whether ", Describe(size), " is 1")};
    }
    result = result.Without(i);
  }
  return call.View(result);
}

Value Unsqueeze(ShapeContext& call) {
  const Shape input = call.Tensor();
  return call.View(input.Unsqueezed(WrapAxis(call.Number("dim"), input.rank() + 1)));
}

BuiltinShapeRule AtLeast(size_t rank) {
  return [=](ShapeContext& call) {
    if (call.IsTensor(0)) return call.View(WithRank(call.Tensor(), rank));
    std::vector<Value> results;
    for (const Shape& tensor : call.Tensors(0)) results.push_back(WithRank(tensor, rank));
    return call.Views(std::move(results));
  };
}

// ---- New orders.

Value Permute(ShapeContext& call) {
  const Shape input = call.Tensor();
  Axes order;
  for (const Int dim : call.Numbers(1)) order.push_back(input.Axis(dim));
  return call.View(input.Permuted(order));
}

Shape Swapped(const Shape& input, Int first, Int second) {
  Axes order = AllAxes(input.rank());
  if (input.rank() > 1) std::swap(order[input.Axis(first)], order[input.Axis(second)]);
  return input.Permuted(order);
}

Shape Reversed(const Shape& input) {
  const Axes order = AllAxes(input.rank());
  return input.Permuted(Axes(order.rbegin(), order.rend()));
}

Value Transpose(ShapeContext& call) {
  return call.View(Swapped(call.Tensor(), call.Number(1), call.Number(2)));
}
Value TransposeMatrices(ShapeContext& call) { return call.View(Swapped(call.Tensor(), -2, -1)); }
Value ReverseAxes(ShapeContext& call) { return call.View(Reversed(call.Tensor())); }

Value MoveAxes(ShapeContext& call) {
  const Shape input = call.Tensor();
  return call.View(input.Permuted(OrderAfterMoving(input, call.Numbers(1), call.Numbers(2))));
}

// ---- Views that repeat elements.

Sizes TargetSizes(const Arguments& call) {
  return call.IsTensor(1) ? call.Tensor(1).sizes : call.SizeList(1);
}

Value Expand(ShapeContext& call) { return call.View(call.Tensor().Expanded(TargetSizes(call))); }

Value BroadcastInDim(ShapeContext& call) {
  Shape result = call.Tensor();
  const Sizes sizes = call.SizeList(1);
  const Ints kept = call.Numbers(2);
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (std::ranges::count(kept, Int(i)) == 0) result = result.Unsqueezed(i);
  }
  return call.View(result.Expanded(sizes));
}

Value BroadcastTensors(ShapeContext& call) {
  const std::vector<Shape> tensors = call.Tensors(0);
  Sizes sizes;
  for (const Shape& tensor : tensors) sizes = call.Broadcast(sizes, tensor.sizes);
  std::vector<Value> results;
  for (const Shape& tensor : tensors) results.push_back(tensor.Expanded(sizes));
  return call.Views(std::move(results));
}

Value Meshgrid(ShapeContext& call) {
  const std::vector<Shape> tensors = call.Tensors(0);
  if (tensors.size() > kMaxRank) throw Undetermined{"it is given too many tensors"};
  Axes axes = AllAxes(tensors.size());
  if (call.Text("indexing") == "xy" && axes.size() > 1) std::swap(axes[0], axes[1]);
  Sizes sizes;
  for (const size_t axis : axes) sizes.push_back(tensors[axis].numel());
  std::vector<Value> results;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Shape grid = tensors[i];
    grid.sizes = sizes;
    grid.strides.assign(sizes.size(), 0);
    grid.strides[axes[i]] = tensors[i].rank() == 0 ? 1 : tensors[i].strides[0];
    results.push_back(grid);
  }
  return call.Views(std::move(results));
}

Value Unfold(ShapeContext& call) {
  const Shape given = call.Tensor();
  const Shape input = given.rank() == 0 ? given.Unsqueezed(0) : given;
  const size_t axis = input.Axis(call.Number("dimension"));
  const Dim size = call.Size("size");
  const Dim step = call.Size("step");
  call.RequireAtMost(size, input.size(axis), given, " has no window of ", size, " in dimension ",
                     axis);
  if (given.rank() == 0) return call.View(input.Narrowed(0, 0, size));
  Shape result = input.Narrowed(axis, 0, (input.sizes[axis] - size) / step + 1, step);
  result.sizes.push_back(size);
  result.strides.push_back(input.strides[axis]);
  return call.View(result);
}

Value AsStrided(ShapeContext& call) {
  Shape result = call.Tensor();
  result.sizes = call.SizeList("size");
  result.strides = call.SizeList("stride");
  result.offset = call.Size("storage_offset", result.offset);
  if (result.strides.size() != result.rank()) {
    Mismatch("the sizes ", result.sizes, " do not fit the strides ", result.strides);
  }
  return call.View(result);
}

// ---- Parts.

Value Diagonal(ShapeContext& call) {
  const Shape input = call.Tensor();
  const size_t row = input.Axis(call.Number("dim1"));
  const size_t column = input.Axis(call.Number("dim2"));
  if (row == column) Mismatch("a diagonal of ", input, " needs two dimensions");
  const Dim down = Max(-call.Size("offset"), 0);
  const Dim right = Max(call.Size("offset"), 0);
  Shape result = input.Without(std::max(row, column)).Without(std::min(row, column));
  result.sizes.push_back(Max(Min(input.sizes[row] - down, input.sizes[column] - right), 0));
  result.strides.push_back(input.strides[row] + input.strides[column]);
  if (!result.sizes.back().Is(0))
    result.offset += down * input.strides[row] + right * input.strides[column];
  return call.View(result);
}

Shape AsPairs(const Shape& input) {
  Shape result = input.As(RealOf(input.dtype));
  for (Dim& stride : result.strides) stride *= 2;
  result.offset *= 2;
  result.sizes.push_back(2);
  result.strides.push_back(1);
  return result;
}

Shape ComplexPart(const Shape& input, int part) {
  return IsComplex(input.dtype)
             ? AsPairs(input).Narrowed(input.rank(), part, 1).Without(input.rank())
             : input;
}

Value ViewAsReal(ShapeContext& call) { return call.View(AsPairs(call.Tensor())); }

Value ViewAsComplex(ShapeContext& call) {
  const Shape input = call.Tensor();
  call.RequireEqual(input.size(-1), 2, input, " does not end in pairs");
  Shape result = input.Without(input.rank() - 1).As(ComplexOf(input.dtype));
  for (Dim& stride : result.strides) stride = stride / 2;
  result.offset = result.offset / 2;
  return call.View(result);
}

// It may be a copy, if the tensor is only marked as conjugated or negated.
Value Resolved(ShapeContext& call) {
  const Shape input = call.Tensor();
  if (!IsComplex(input.dtype)) return call.View(input);
  return IsProvedDense(input) ? input : input.WithUnknownStrides();
}

// The functional form gives a new tensor.
Value Resize(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Sizes sizes = TargetSizes(call);
  if (!call.call().is_in_place() || call.Has("memory_format"))
    return input.With(sizes).WithUnknownStrides();
  if (Identical(sizes, input.sizes)) return input;
  Shape result = input.With(sizes);
  result.offset = input.offset;
  return Conflict(sizes, input.sizes) && !IsSymbolic(input) && !IsSymbolic(result)
             ? result
             : result.WithUnknownStrides();
}

}  // namespace

Axes OrderAfterMoving(const Shape& input, const Ints& from, const Ints& to) {
  if (from.size() != to.size()) Mismatch("it moves the dimensions ", from, " to ", to);
  if (input.rank() == 0) return {};
  const size_t vacant = input.rank();
  Axes order(input.rank(), vacant);
  for (size_t i = 0; i < from.size(); ++i) order[input.Axis(to[i])] = input.Axis(from[i]);
  for (const size_t axis : AllAxes(input.rank())) {
    const auto place = std::ranges::find(order, vacant);
    if (place != order.end() && std::ranges::count(order, axis) == 0) *place = axis;
  }
  return order;
}

Value ViewByAttribute(const Shape& tensor, std::string_view name) {
  if (name == "T" || name == "H") return Reversed(tensor);
  if (name == "mT" || name == "mH") return Swapped(tensor, -2, -1);
  if (name == "real" || name == "imag") return ComplexPart(tensor, name == "real" ? 0 : 1);
  return name == "data" ? Value(tensor) : Value();
}

void DefineViews(Definitions& def) {
  const auto view = [&](std::string_view names, const BuiltinShapeRule& rule) {
    return def(names).Is(Trait::kView).Shape(rule);
  };
  // With the `NAME_copy` that functionalised graphs call in its place.
  const auto with_copy = [&](std::string_view name, const BuiltinShapeRule& rule) {
    def(Cat(name, "_copy"))
        .Shape(CopyOf(rule))
        .Work(GathersResult)
        .Decompose(lowering::CopyOfView(name))
        .Evaluate(evaluation::CopyOfView(rule));
    return view(name, rule);
  };
  with_copy("view", ReshapeTo)
      .Is(Trait::kReshape)
      .Inverse(lowering::UndoReshape)
      .Decompose(lowering::View);
  view("_unsafe_view", ReshapeTo)
      .Is(Trait::kReshape)
      .Inverse(lowering::UndoReshape)
      .Decompose(lowering::ViewAsResult);
  view("view_as", ReshapeTo)
      .Is(Trait::kReshape, Trait::kLikeOther)
      .Inverse(lowering::UndoReshape)
      .Decompose(lowering::ViewAsResult);
  def("reshape")
      .Is(Trait::kReshape)
      .Shape(ReshapeTo)
      .Work(CopiesFirst)
      .Inverse(lowering::UndoReshape)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::ReshapeToResult);
  def("reshape_as")
      .Is(Trait::kReshape, Trait::kLikeOther)
      .Shape(ReshapeTo)
      .Work(CopiesFirst)
      .Inverse(lowering::UndoReshape)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::ReshapeToResult);
  def("flatten")
      .Layer("Flatten", "input; start_dim=1, end_dim=-1")
      .Is(Trait::kReshape)
      .Shape(Flatten)
      .Work(CopiesFirst)
      .Inverse(lowering::UndoReshape)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::ReshapeToResult);
  def("ravel")
      .Is(Trait::kReshape)
      .Shape(Ravel)
      .Work(CopiesFirst)
      .Inverse(lowering::UndoReshape)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::Ravel);
  view("unflatten", Unflatten)
      .Layer("Unflatten", "input; dim, unflattened_size->sizes")
      .Inverse(lowering::UndoReshape)
      .Decompose(lowering::ViewAsResult);
  with_copy("squeeze", Squeeze)
      .Is(Trait::kReshape)
      .Inverse(lowering::UndoReshape)
      .Decompose(lowering::SqueezeAll);
  with_copy("unsqueeze", Unsqueeze).Inverse(lowering::UndoUnsqueeze);
  for (const size_t rank : {1, 2, 3}) {
    def(Cat("atleast_", rank, "d"))
        .FunctionIn("torch.")
        .Aliases()
        .Shape(AtLeast(rank))
        .Work(NoWork)
        .Inverse(lowering::UndoReshape)
        .Decompose(lowering::AtLeast(rank));
  }

  with_copy("alias", Alias).Inverse(lowering::UndoAlias);
  with_copy("detach", Alias).Inverse(lowering::UndoAlias).Decompose(lowering::Alias);
  def("data")
      .Aliases()
      .Shape(Alias)
      .Inverse(lowering::UndoAlias)
      .Evaluate(evaluation::View)
      .Decompose(lowering::Alias);
  def("conj").Shape(Alias).Evaluate(evaluation::RealView).Decompose(lowering::Conjugate);
  def("_conj _neg_view").Shape(Alias).Inverse(lowering::UndoMark);
  def("resolve_conj resolve_neg")
      .Shape(Resolved)
      .Work(NoWork)
      .Inverse(lowering::UndoAlias)
      .Decompose(lowering::Resolve);
  def("lift_fresh").Shape(FirstItself).Decompose(lowering::Unchanged);
  def("identity")
      .Signature("(self) -> Any")
      .Layer("Identity")
      .Aliases("self")
      .Is(Trait::kKeepsRank)
      .Shape(FirstItself)
      .Decompose(lowering::Unchanged);

  with_copy("permute", Permute).Inverse(lowering::UndoPermute);
  with_copy("transpose", Transpose)
      .Synonyms("swapaxes swapdims")
      .Inverse(lowering::ApplyAgain)
      .Decompose(lowering::SwapAxes);
  with_copy("t", TransposeMatrices)
      .Inverse(lowering::ApplyAgain)
      .Decompose(lowering::TransposeMatrices(false));
  view("mH adjoint", TransposeMatrices)
      .Evaluate(evaluation::RealView)
      .Decompose(lowering::TransposeMatrices(true));
  view("mT", TransposeMatrices)
      .Inverse(lowering::ApplyAgain)
      .Decompose(lowering::TransposeMatrices(false));
  view("matrix_H", ReverseAxes)
      .Evaluate(evaluation::RealView)
      .Decompose(lowering::ReverseAxes(true));
  view("numpy_T", ReverseAxes)
      .Inverse(lowering::ApplyAgain)
      .Decompose(lowering::ReverseAxes(false));
  view("movedim", MoveAxes)
      .Synonyms("moveaxis")
      .Inverse(lowering::UndoMoveDim)
      .Decompose(lowering::MoveAxes);

  with_copy("expand", Expand).Is(Trait::kOverlaps, Trait::kReshape).Inverse(lowering::UndoExpand);
  view("broadcast_to", Expand)
      .Is(Trait::kOverlaps, Trait::kReshape)
      .Inverse(lowering::UndoExpand)
      .Decompose(lowering::ExpandToResult);
  view("expand_as", Expand)
      .Is(Trait::kOverlaps, Trait::kReshape, Trait::kLikeOther)
      .Inverse(lowering::UndoExpand)
      .Decompose(lowering::ExpandToResult);
  def("prims::broadcast_in_dim")
      .Is(Trait::kOverlaps)
      .Shape(BroadcastInDim)
      .Decompose(lowering::BroadcastInDim);
  def("broadcast_tensors")
      .FunctionIn("torch.", "*tensors")
      .Aliases()
      .Is(Trait::kOverlaps)
      .Shape(BroadcastTensors)
      .Work(NoWork)
      .Evaluate(evaluation::View)
      .Decompose(lowering::BroadcastTensors);
  def("meshgrid")
      .FunctionIn("torch.", "*tensors, indexing=None")
      .Aliases()
      .Is(Trait::kOverlaps)
      .Shape(Meshgrid)
      .Work(NoWork)
      .Evaluate(evaluation::View)
      .Decompose(lowering::Meshgrid);
  with_copy("unfold", Unfold)
      .Is(Trait::kOverlaps)
      .Inverse(lowering::UndoUnfold)
      .Decompose(lowering::Unfold);
  with_copy("as_strided", AsStrided).Is(Trait::kOverlaps).Inverse(lowering::UndoAsStrided);
  view("_reshape_alias", AsStrided)
      .Is(Trait::kOverlaps)
      .Inverse(lowering::UndoReshape)
      .Decompose(lowering::ViewAsResult);
  def("prims::as_strided")
      .Is(Trait::kOverlaps)
      .Shape(AsStrided)
      .Decompose(lowering::InOrder("as_strided"));

  with_copy("diagonal", Diagonal).Inverse(lowering::UndoDiagonal);
  view("linalg_diagonal", Diagonal)
      .Inverse(lowering::UndoDiagonal)
      .Decompose(lowering::InOrder("diagonal"));
  with_copy("view_as_real", ViewAsReal).Inverse(lowering::UndoViewAsReal);
  with_copy("view_as_complex", ViewAsComplex).Inverse(lowering::UndoViewAsComplex);
  def("real")
      .Shape([](ShapeContext& call) { return call.View(ComplexPart(call.Tensor(), 0)); })
      .Inverse(lowering::UndoReal)
      .Evaluate(evaluation::View)
      .Decompose(lowering::RealPart);
  view("imag", [](ShapeContext& call) {
    return call.View(ComplexPart(call.Tensor(), 1));
  }).Inverse(lowering::UndoImag);

  def("resize").Shape(Resize).Evaluate(evaluation::Uninitialized);
  def("resize_as").Is(Trait::kLikeOther).Shape(Resize).Evaluate(evaluation::Uninitialized);
  def("requires_grad").Is(Trait::kInPlaceView).Shape(Alias);
  def("_resize_output").Is(Trait::kInPlaceView);
  // Their schemas do not say that the first argument comes to share memory with the second.
  def("set").Aliases();
  def("set_data shallow_copy_data").Aliases().Is(Trait::kInPlaceView);
}

}  // namespace fxir::internal::inference
