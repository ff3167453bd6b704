// Operators that copy several tensors into one.

#include "fxir/passes/operators/internal/decompositions/joining.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::inference {
namespace {

Value Concatenated(const ShapeContext& call, std::vector<Shape> tensors, Int dim) {
  DType dtype = tensors[0].dtype;
  std::optional<bool> is_last = true;
  for (const Shape& tensor : tensors) {
    dtype = Promote(dtype, tensor.dtype);
    if (const std::optional<bool> each = IsChannelsLast(tensor); each != true && is_last != false)
      is_last = each;
  }
  // An empty vector may be joined to anything.
  const Shape fallback = tensors[0].With({0}, dtype);
  std::erase_if(tensors,
                [](const Shape& tensor) { return tensor.rank() == 1 && tensor.sizes[0].Is(0); });
  if (tensors.empty()) return fallback;

  const Shape& first = tensors[0];
  const size_t axis = first.Axis(dim);
  Sizes sizes = first.Narrowed(axis, 0, 0).sizes;
  for (const Shape& tensor : tensors) {
    if (tensor.rank() != first.rank())
      Mismatch(first, " and ", tensor, " cannot be joined in dimension ", axis);
    for (size_t i = 0; i < sizes.size(); ++i) {
      sizes[i] = i == axis ? sizes[i] + tensor.sizes[i]
                           : call.RequireEqual(sizes[i], tensor.sizes[i], first, " and ", tensor,
                                               " cannot be joined in dimension ", axis);
    }
  }
  const Shape result = first.With(sizes, dtype);
  if (!is_last) return result.WithUnknownStrides();
  return *is_last ? LaidOut(result, ChannelsLastOrder(result.rank())) : result;
}

Value Concatenate(ShapeContext& call) {
  return Concatenated(call, call.Tensors(0), call.Number("dim", 0));
}

Value Stack(ShapeContext& call) {
  std::vector<Shape> tensors = call.Tensors(0);
  const size_t axis = WrapAxis(call.Number("dim", 0), tensors[0].rank() + 1);
  const bool are_contiguous = std::ranges::all_of(tensors, IsProvedContiguous);
  for (Shape& tensor : tensors)
    tensor = tensor.Unsqueezed(axis).With(tensor.Unsqueezed(axis).sizes);
  const Shape result = Shape::Of(Concatenated(call, std::move(tensors), axis));
  // It may be a view of a `cat`, which may be channels last.
  return are_contiguous || result.rank() < 4 ? result : call.Usually(result);
}

// Joins in `dim` tensors that are first given at least `rank` dimensions.
BuiltinShapeRule StackWithRank(size_t rank, Int dim) {
  return [=](ShapeContext& call) {
    std::vector<Shape> tensors = call.Tensors(0);
    for (Shape& tensor : tensors) tensor = WithRank(tensor, rank);
    const Int axis = tensors[0].rank() == 1 ? 0 : dim;
    return Concatenated(call, std::move(tensors), axis);
  };
}

Value StackColumns(ShapeContext& call) {
  std::vector<Shape> tensors = call.Tensors(0);
  for (Shape& tensor : tensors) {
    if (tensor.rank() < 2) tensor = tensor.With({tensor.numel(), 1});
  }
  return Concatenated(call, std::move(tensors), 1);
}

Value BlockDiagonal(ShapeContext& call) {
  const std::vector<Shape> tensors = call.Tensors(0);
  Sizes sizes = {0, 0};
  for (const Shape& tensor : tensors) {
    for (const size_t axis : {0, 1}) sizes[axis] += WithRank(tensor, 2).sizes[axis];
  }
  return tensors[0].With(sizes, ResultType(std::vector<Value>(tensors.begin(), tensors.end())));
}

Value CartesianProduct(ShapeContext& call) {
  const std::vector<Shape> tensors = call.Tensors(0);
  if (tensors.size() == 1) return call.View(tensors[0]);
  Dim count = 1;
  for (const Shape& tensor : tensors) count *= tensor.numel();
  return tensors[0].With({count, tensors.size()});
}

// Each tensor is padded to whole chunks, and flattened from there on.
Value JoinChunks(ShapeContext& call) {
  const std::vector<Shape> tensors = call.Tensors(0);
  const size_t axis = tensors[0].Axis(call.Number("dim"));
  const Dim chunks = call.Size("num_chunks");
  Dim length = 0;
  for (const Shape& tensor : tensors) {
    length += CeilDiv(tensor.size(axis), chunks) * Product(Part(tensor.sizes, axis + 1));
  }
  const Shape result = tensors[0].With(Join(Part(tensors[0].sizes, 0, axis), {chunks, length}));
  return result.rank() < 4 ? result : call.Usually(result);
}

void JoinWork(WorkContext& call) {
  call.Add({primitive::Copy{primitive::Copy::Kind::kJoin, call.Output(), call.Tensors(0)}});
}

}  // namespace

void DefineJoining(Definitions& def) {
  const auto join = [&](std::string_view name) {
    return def(name).Autocasts(Autocast::kWidest, Autocast::kNone).Work(JoinWork);
  };
  join("cat")
      .Synonyms("concat concatenate")
      .Is(Trait::kDenseResult)
      .Shape(Concatenate)
      .Evaluate(evaluation::Concatenate);
  join("stack")
      .Is(Trait::kDenseResult)
      .Shape(Stack)
      .Evaluate(evaluation::Stack)
      .Decompose(lowering::Stack);
  join("hstack").Shape(StackWithRank(1, 1)).Decompose(lowering::StackWithRank(1, 1));
  join("vstack")
      .Synonyms("row_stack")
      .Shape(StackWithRank(2, 0))
      .Decompose(lowering::StackWithRank(2, 0));
  join("dstack").Shape(StackWithRank(3, 2)).Decompose(lowering::StackWithRank(3, 2));
  join("column_stack").Shape(StackColumns).Decompose(lowering::StackColumns);
  join("_chunk_cat").Shape(JoinChunks).Decompose(lowering::JoinChunks);
  def("block_diag")
      .FunctionIn("torch.", "*tensors")
      .Shape(BlockDiagonal)
      .Work(JoinWork)
      .Decompose(lowering::BlockDiagonal);
  def("cartesian_prod")
      .FunctionIn("torch.", "*tensors")
      .Aliases()
      .Shape(CartesianProduct)
      .Work(GathersResult)
      .Decompose(lowering::CartesianProduct);
}

}  // namespace fxir::internal::inference
