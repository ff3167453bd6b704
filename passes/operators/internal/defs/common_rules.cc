// Shape rules and work rules that several families of operators share.

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {

Value FreshLikeFirst(ShapeContext& call) { return call.Tensor().Fresh(); }

Value ContiguousLikeFirst(ShapeContext& call) {
  const Shape input = call.Tensor();
  return input.With(input.sizes);
}

Value LikeFirstWhereDense(ShapeContext& call) {
  const Shape input = call.Tensor();
  return IsProvedDense(input) ? input : input.WithUnknownStrides();
}

Value LikeForwardInput(ShapeContext& call) {
  const Shape input = call.Tensor(1);
  return IsProvedContiguous(input) ? input.With(input.sizes)
                                   : call.Usually(input.InSameFormat(input.sizes));
}

Value FirstItself(ShapeContext& call) { return call.Itself(); }

Value ReturnsNothing(ShapeContext&) { return None(); }

Value WithIndices(const Shape& values) { return Value::Tuple({values, values.As(DType::kInt64)}); }

Shape Reduced(const Arguments& call, DType dtype) {
  const Shape input = call.Tensor();
  const Ints dims = call.Numbers(call.Either({"dim", "dims"}));
  std::vector<bool> is_reduced(input.rank() + 1, dims.empty());
  for (const Int dim : dims) is_reduced[input.Axis(dim)] = true;
  Sizes sizes;
  for (size_t i = 0; i < input.rank(); ++i) {
    if (!is_reduced[i] || call.Flag("keepdim")) sizes.push_back(is_reduced[i] ? 1 : input.sizes[i]);
  }
  return input.With(sizes, dtype);
}

Shape WithRank(Shape input, size_t rank) {
  while (input.rank() < rank) input = input.Unsqueezed(input.rank() < 2 ? 0 : 2);
  return input;
}

Shape ContiguousIfInputsAre(const ShapeContext& call, const Shape& result) {
  const Shape contiguous = result.With(result.sizes);
  const auto is_one = [](const Dim& size) { return size.Is(1); };
  const bool has_one_order = std::ranges::count_if(result.sizes, std::not_fn(is_one)) <= 1;
  return has_one_order || std::ranges::all_of(call.AllTensors(), IsProvedContiguous)
             ? contiguous
             : call.Usually(contiguous);
}

Shape Formatted(const Arguments& call, const Shape& input, std::string_view fallback) {
  std::string format = call.Text("memory_format");
  if (format.empty()) format = fallback;
  if (format == "contiguous_format") return input.With(input.sizes);
  if (format.starts_with("channels_last")) return LaidOut(input, ChannelsLastOrder(input.rank()));
  return input.Fresh();
}

Shape Asked(const Arguments& call, Shape like) {
  like.dtype = call.DTypeOr(like.dtype);
  if (call.Has("device")) like.device = call.Text("device");  // Unknown if it is a number.
  const std::string layout = call.Text("layout");
  return layout.empty() || layout == "strided" ? like : like.WithUnknownStrides();
}

Shape Asked(const Arguments& call, const Shape& like, const Sizes& sizes) {
  return Asked(call, Formatted(call, like.With(sizes), "contiguous_format"));
}

BuiltinShapeRule CopyOf(BuiltinShapeRule view) {
  return [view = std::move(view)](ShapeContext& call) {
    const Value views = view(call);
    call.ForgetViews();
    return MapTensors(views, [](const Value& each) -> Value {
      const Shape shape = Shape::Of(each);
      return shape.With(shape.sizes);
    });
  };
}

void NoWork(WorkContext&) {}

void FillsResult(WorkContext& call) { call.Write(call.Output()); }

// A reshape copies in the input's sizes, and then views the copy.
void CopiesFirst(WorkContext& call) {
  const Shape input = call.Tensor();
  const Shape result = call.Output();
  call.Write(Identical(input.sizes, result.sizes) ? result : result.With(input.sizes), {input});
}

void GathersResult(WorkContext& call) {
  MapTensors(call.result(), [&](const Value& tensor) {
    call.Gather(Shape::Of(tensor));
    return tensor;
  });
}

BuiltinWorkRule MapsAll(int flops) {
  return [flops](WorkContext& call) { call.Write(call.Output(), call.AllTensors(), flops); };
}

BuiltinWorkRule MapsFirst(int flops) {
  return [flops](WorkContext& call) { call.Write(call.Output(), {call.Tensor()}, flops); };
}

BuiltinWorkRule ReducesFirst(int flops) {
  return [flops](WorkContext& call) { call.Reduce(call.Tensor(), call.Output(), flops); };
}

}  // namespace fxir::internal::inference
