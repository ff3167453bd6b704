// Operators that make a tensor from sizes and numbers, or overwrite one whole.

#include "fxir/passes/operators/internal/decompositions/factories.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::inference {
namespace {

Value FromSizes(ShapeContext& call) { return Asked(call, {}, call.SizeList("size")); }

Value Full(ShapeContext& call) {
  const Value fill = call.Get("fill_value");
  return Asked(call, call.Has("dtype") ? Shape() : Shape{.dtype = ResultType({&fill, 1})},
               call.SizeList("size"));
}

Value RandomIntegers(ShapeContext& call) {
  return Asked(call, {.dtype = DType::kInt64}, call.SizeList(call.Either({"size", "n"})));
}

Value New(ShapeContext& call) { return Asked(call, call.Tensor(), call.SizeList("size")); }

Value EmptyStrided(ShapeContext& call) {
  Shape result = Asked(call, call.IsTensor(0) ? call.Tensor() : Shape(), call.SizeList("size"));
  result.strides = call.SizeList("stride", result.rank(), 1);
  return result;
}

Value EmptyPermuted(ShapeContext& call) {
  const Shape result = Asked(call, {}, call.SizeList("size"));
  Axes order;
  for (const Int dim : call.Numbers("physical_layout")) order.push_back(result.Axis(dim));
  static_cast<void>(result.Permuted(order));  // Refuses what is no order.
  return LaidOut(result, order);
}

Value Like(ShapeContext& call) {
  return Asked(call, Formatted(call, call.Tensor(), "preserve_format"));
}

Value Normal(ShapeContext& call) {
  if (call.Has("size")) return FromSizes(call);
  const std::vector<Shape> tensors = call.AllTensors();
  if (tensors.empty()) throw Undetermined{"it is given no tensors"};
  return tensors[0].With(call.Broadcast(tensors.front().sizes, tensors.back().sizes));
}

Value Arange(ShapeContext& call) {
  const std::vector<Value> bounds = {call.Has("start") ? call.Get("start") : Integer(0),
                                     call.Get("end"),
                                     call.Has("step") ? call.Get("step") : Integer(1)};
  const DType dtype = ResultType(bounds);
  const auto at = [&](size_t i) { return NumberOf(bounds[i]).expr; };
  Dim length;
  if (!IsFloating(dtype)) {
    length = CeilDiv(DimOf(bounds[1]) - DimOf(bounds[0]), DimOf(bounds[2]));
  } else if (call.DTypeOr(dtype) == DType::kInt64) {
    throw Undetermined{"how it rounds its bounds depends on torch's release"};
  } else {
    const auto real = [&](size_t i) {
      return NumberOf(bounds[i]).type == NumberType::kFloat ? at(i) : Expr("ToFloat", {at(i)});
    };
    const Expr span = NumberOf(bounds[0]).expr.Evaluate() == Number(0.0) || at(0) == 0
                          ? real(1)
                          : real(1) - real(0);
    const bool is_unit = at(2) == 1 || at(2) == Expr(Number(1.0));
    length =
        Dim(Expr("CeilToInt", {is_unit ? span : Expr("FloatTrueDiv", {span, real(2)})}).Simplify());
  }
  return Asked(call, {.dtype = dtype}, {length});
}

Value Line(ShapeContext& call) {
  const bool is_complex = IsKind(call.Get("start"), Arg::Kind::kComplex) ||
                          IsKind(call.Get("end"), Arg::Kind::kComplex);
  return Asked(call, {.dtype = is_complex ? DType::kComplex64 : DType::kFloat32},
               {call.Size(call.Either({"steps", "window_length", "length"}))});
}

Value Eye(ShapeContext& call) {
  return Asked(call, {}, {call.Size("n"), call.Size("m", call.Size("n"))});
}

// Of the elements on and below a diagonal: rows that grow by one each, and then full ones.
Dim LowerTriangle(const Dim& rows, const Dim& columns, const Dim& offset) {
  const auto triangle = [](const Dim& side) { return Max(side, 0) * (Max(side, 0) + 1) / 2; };
  return triangle(rows + offset) - triangle(offset) - triangle(rows + offset - columns) +
         triangle(offset - columns);
}

BuiltinShapeRule TriangleIndices(bool is_lower) {
  return [=](ShapeContext& call) -> Value {
    const Dim rows = call.Size("row");
    const Dim columns = call.Size("col");
    const Dim offset = call.Size("offset");
    const Dim count =
        is_lower ? LowerTriangle(rows, columns, offset) : LowerTriangle(columns, rows, -offset);
    return Asked(call, {.dtype = DType::kInt64}, {2, count});
  };
}

Value ScalarTensor(ShapeContext& call) { return Asked(call, {}, {}); }

void CollectNumbers(const Value& data, std::vector<Value>& numbers) {
  if (!IsSequence(data)) return numbers.push_back(data);
  for (const Value& item : ItemsOf(data)) CollectNumbers(item, numbers);
}

// The tensor that torch makes of nested lists, a number or a tensor.
Shape Holding(const Value& data) {
  if (data.is_tensor()) return Shape::Of(data).Fresh();
  Sizes sizes;
  Value first = data;
  while (IsSequence(first)) {
    const std::vector<Value> items = ItemsOf(first);
    sizes.push_back(items.size());
    first = items.empty() ? Value::Scalar(0.0) : items[0];
  }
  std::vector<Value> numbers;
  CollectNumbers(data, numbers);
  return Shape{.dtype = ResultType(numbers)}.With(sizes);
}

Value FromData(ShapeContext& call) { return Asked(call, Holding(call.Get(0))); }

Value AsTensor(ShapeContext& call) {
  const Value data = call.Get(0);
  const Shape result = Asked(call, Holding(data));
  if (call.Has("device") && result.device.empty()) return result.WithUnknownStrides();
  const bool is_same = data.is_tensor() && result.dtype == data.tensor().dtype &&
                       result.device == data.tensor().device;
  return is_same ? call.Itself() : result;
}

Value NewTensor(ShapeContext& call) {
  Shape result = Holding(call.Get(1)).As(call.Tensor().dtype);
  result.device = call.Tensor().device;
  return Asked(call, result);
}

Value Multinomial(ShapeContext& call) {
  const Shape input = call.Tensor();
  return input.With(Join(Part(input.sizes, 0, -1), {call.Size("num_samples")}), DType::kInt64);
}

}  // namespace

void DefineFactories(Definitions& def) {
  const auto filled = [&](std::string_view names, const BuiltinShapeRule& rule) {
    return def(names).Shape(rule).Work(FillsResult);
  };
  filled("zeros", FromSizes).Evaluate(evaluation::Filled(0)).Decompose(lowering::Filled(0));
  filled("ones", FromSizes).Evaluate(evaluation::Filled(1)).Decompose(lowering::Filled(1));
  filled("rand randn", FromSizes);
  filled("full", Full).Evaluate(evaluation::FilledWith("fill_value"));
  filled("randint randperm", RandomIntegers);
  filled("new_zeros", New)
      .Is(Trait::kReadsMetadata)
      .Evaluate(evaluation::Filled(0))
      .Decompose(lowering::Filled(0));
  filled("new_ones", New)
      .Is(Trait::kReadsMetadata)
      .Evaluate(evaluation::Filled(1))
      .Decompose(lowering::Filled(1));
  filled("new_full", New)
      .Is(Trait::kReadsMetadata)
      .Evaluate(evaluation::FilledWith("fill_value"))
      .Decompose(lowering::Filled(Arg()));
  filled("zeros_like", Like)
      .Is(Trait::kReadsMetadata)
      .Evaluate(evaluation::Filled(0))
      .Decompose(lowering::FilledLike(0));
  filled("ones_like", Like)
      .Is(Trait::kReadsMetadata)
      .Evaluate(evaluation::Filled(1))
      .Decompose(lowering::FilledLike(1));
  filled("full_like", Like)
      .Is(Trait::kReadsMetadata)
      .Evaluate(evaluation::FilledWith("fill_value"));
  filled("rand_like", Like).Is(Trait::kReadsMetadata).Decompose(lowering::RandomLike("rand"));
  filled("randn_like", Like).Is(Trait::kReadsMetadata).Decompose(lowering::RandomLike("randn"));
  filled("randint_like", Like).Is(Trait::kReadsMetadata);
  filled("arange", Arange).Evaluate(evaluation::Arange).Decompose(lowering::Range);
  filled("linspace", Line).Evaluate(evaluation::Linspace).Decompose(lowering::Linspace);
  filled("logspace", Line).Decompose(lowering::Logspace);
  filled("hann_window", Line).Decompose(lowering::CosineWindow(0.5, 0.5));
  filled("hamming_window", Line).Decompose(lowering::CosineWindow(0.54, 0.46));
  filled("blackman_window", Line).Decompose(lowering::CosineWindow(0.42, 0.5, 0.08));
  filled("bartlett_window", Line).Decompose(lowering::TriangularWindow);
  filled("kaiser_window prims::iota", Line);
  filled("eye", Eye).Evaluate(evaluation::Eye).Decompose(lowering::Eye);
  filled("tril_indices", TriangleIndices(true));
  filled("triu_indices", TriangleIndices(false));
  filled("_efficientzerotensor",
         [](ShapeContext& call) { return WithoutStrides(FromSizes(call)); });
  filled("scalar_tensor", ScalarTensor).Evaluate(evaluation::FilledWith("s"));
  filled("fill", FreshLikeFirst)
      .Evaluate(evaluation::FilledWith("value"))
      .Decompose(lowering::FillFromTensor);
  filled("zero", FreshLikeFirst).Evaluate(evaluation::Filled(0)).Decompose(lowering::FilledLike(0));
  filled("uniform random exponential geometric cauchy log_normal normal_functional",
         FreshLikeFirst);
  filled("tensor", FromData)
      .Signature("(data, *, dtype=None, device=None, pin_memory=False) -> Tensor")
      .FunctionIn("torch.")
      .Evaluate(evaluation::FromData)
      .Decompose(lowering::FromData);
  filled("as_tensor", AsTensor)
      .Signature("(data, dtype=None, device=None) -> Tensor")
      .FunctionIn("torch.")
      .Aliases("data")
      .Evaluate(evaluation::FromData)
      .Decompose(lowering::FromData);
  filled("new_tensor", NewTensor)
      .Signature(
          "(Tensor self, data, *, dtype=None, device=None, layout=None, pin_memory=False) -> "
          "Tensor")
      .Method()
      .Is(Trait::kReadsMetadata)
      .Evaluate(evaluation::FromData)
      .Decompose(lowering::FromData);

  def("empty").Shape(FromSizes).Work(NoWork).Evaluate(evaluation::Uninitialized);
  def("empty_strided").Shape(EmptyStrided).Work(NoWork).Evaluate(evaluation::Uninitialized);
  def("empty_permuted")
      .Shape(EmptyPermuted)
      .Work(NoWork)
      .Evaluate(evaluation::Uninitialized)
      .Decompose(lowering::Empty);
  def("new_empty")
      .Is(Trait::kReadsMetadata)
      .Shape(New)
      .Work(NoWork)
      .Evaluate(evaluation::Uninitialized)
      .Decompose(lowering::Empty);
  def("new_empty_strided")
      .Is(Trait::kReadsMetadata)
      .Shape(EmptyStrided)
      .Work(NoWork)
      .Evaluate(evaluation::Uninitialized)
      .Decompose(lowering::EmptyStrided);
  def("empty_like")
      .Is(Trait::kReadsMetadata)
      .Shape(Like)
      .Work(NoWork)
      .Evaluate(evaluation::Uninitialized)
      .Decompose(lowering::Empty);

  def("normal").Shape(Normal).Work(MapsAll());
  def("bernoulli").Shape(ContiguousLikeFirst).Work(MapsAll()).Decompose(lowering::Bernoulli);
  def("poisson").Shape(ContiguousLikeFirst).Work(MapsAll());
  def("multinomial").Shape(Multinomial).Work(ReducesFirst());
}

}  // namespace fxir::internal::inference
