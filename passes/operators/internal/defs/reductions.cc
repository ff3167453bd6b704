// Operators that combine the elements along dimensions: sums, extremes, sorts, scans and distances.

#include "fxir/passes/operators/internal/decompositions/reductions.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/python_objects.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::inference {
namespace {

// `result_type` gives the result's dtype from the one that the call asks for, or else the input's.
BuiltinShapeRule Reduction(DType (*result_type)(DType)) {
  return [=](ShapeContext& call) -> Value {
    return Reduced(call, result_type(call.DTypeOr(call.Tensor().dtype)));
  };
}

DType Kept(DType dtype) { return dtype; }
DType Position(DType) { return DType::kInt64; }
DType Truth(DType dtype) { return dtype == DType::kUInt8 ? dtype : DType::kBool; }

DType SumType(const Arguments& call) {
  const DType dtype = call.Tensor().dtype;
  return call.DTypeOr(IsFloating(dtype) || IsComplex(dtype) ? dtype : DType::kInt64);
}

Value Sum(ShapeContext& call) { return Reduced(call, SumType(call)); }

Value SumToSize(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Sizes sizes = call.SizeList(1);
  bool sums = sizes.empty() || sizes.size() != input.rank();
  if (!sums && Identical(sizes, input.sizes)) return call.Itself();
  for (size_t i = 0; i < sizes.size() && !sums; ++i) sums = ProvedUnequal(sizes[i], input.sizes[i]);
  if (!sums) throw Undetermined{"whether it sums anything depends on the symbols"};
  return input.With(sizes, SumType(call));
}

// torch decomposes a product with a vector into `(a * vector).sum(-1)`, which still takes MACs.
bool SumsProductWithVector(const WorkContext& call) {
  const Step* product = call.MakerOf(0);
  if (product == nullptr || product->call.name() != "mul" || product->operands.size() != 2 ||
      product->node()->only_user() == nullptr) {
    return false;
  }
  const Shape terms = call.Tensor();
  const auto is_tensor_of = [&](size_t i, const Sizes& sizes) {
    return product->operands[i].is_tensor() &&
           Identical(Shape::Of(product->operands[i]).sizes, sizes);
  };
  const Ints dims = call.Numbers("dim");
  const bool sums_rows = dims.empty() ? terms.rank() == 1
                                      : dims.size() == 1 && terms.Axis(dims[0]) + 1 == terms.rank();
  const Sizes row = Part(terms.sizes, -1);
  return sums_rows && ((is_tensor_of(0, terms.sizes) && is_tensor_of(1, row)) ||
                       (is_tensor_of(1, terms.sizes) && is_tensor_of(0, row)));
}

void SumWork(WorkContext& call) {
  call.Add({primitive::Reduction{.kind = primitive::Reduction::Kind::kWhole,
                                 .input = call.Tensor(),
                                 .result = call.Output(),
                                 .sums_products = SumsProductWithVector(call)}});
}

// Unlike the others, these two reduce nothing when they are given an empty list.
Value AnyOrAll(ShapeContext& call) {
  if (!call.Has("dim") || !call.Numbers("dim").empty()) return Reduction(Truth)(call);
  const Shape input = call.Tensor();
  return call.Usually(input.With(input.sizes, Truth(input.dtype)));
}

// `x.std(n)` means a dimension or a flag, according to what the node `n` turns out to be.
Value Deviation(ShapeContext& call) {
  if (call.Has("unbiased") && !IsKind(call.Get("unbiased"), Arg::Kind::kBool)) return Value();
  return Reduction(RealOf)(call);
}

Value DeviationAndMean(ShapeContext& call) {
  const Shape spread = Shape::Of(Deviation(call));
  return Value::Tuple({spread, spread.As(call.Tensor().dtype)});
}

Value Extreme(ShapeContext& call) {
  if (call.IsTensor("other")) {
    const std::vector<Value> operands = {call.Get(0), call.Get("other")};
    return call.Elementwise(call.AllTensors(), ResultType(operands));
  }
  const Shape input = call.Tensor();
  if (call.Has("other")) {  // A node that turns out to be the dimension.
    return WithIndices(input.With(input.Without(input.Axis(call.Number("other"))).sizes));
  }
  const Shape values = Reduced(call, input.dtype);
  return call.Has("dim") ? WithIndices(values) : Value(values);
}

void ExtremeWork(WorkContext& call) { (call.IsTensor("other") ? MapsAll() : ReducesFirst())(call); }

Value MinAndMax(ShapeContext& call) {
  const Value extreme = Reduction(Kept)(call);
  return Value::Tuple({extreme, extreme});
}

// ---- Sorts and scans.

Shape Sorted(const ShapeContext& call) {
  const Shape input = call.Tensor();
  const size_t axis = input.Axis(call.Number("dim", -1));
  if (!call.Has("k") || input.rank() == 0) return input.Fresh();
  call.RequireAtMost(call.Size("k"), input.sizes[axis], input, " has no top ", call.Size("k"));
  return input.With(input.Narrowed(axis, 0, call.Size("k")).sizes);
}

Value SortedWithIndices(ShapeContext& call) { return WithIndices(Sorted(call)); }

void SortWork(WorkContext& call) {
  const Shape input = call.Tensor();
  const Shape result = call.Output();
  const Int kept = Concrete(result.size(call.Number("dim", -1)));
  const int rounds = std::bit_width(static_cast<uint64_t>(std::max<Int>(kept - 1, 1).get()));
  call.Add({primitive::Reduction{.kind = primitive::Reduction::Kind::kPairs,
                                 .input = input,
                                 .result = result.As(input.dtype),
                                 .reads = input.numel() * rounds,
                                 .other_bytes = result.As(DType::kInt64).bytes()}});
}

Value Scan(ShapeContext& call) { return call.Tensor().With(call.Tensor().sizes, SumType(call)); }
Value ScanWithIndices(ShapeContext& call) {
  return WithIndices(call.Tensor().With(call.Tensor().sizes));
}
void ScanWork(WorkContext& call) { call.Gather(call.Output(), 0, 1); }

Value Difference(ShapeContext& call) {
  const Shape input = call.Tensor();
  const size_t axis = input.Axis(call.Number("dim"));
  Dim length = input.size(axis);
  DType dtype = input.dtype;
  for (const char* edge : {"prepend", "append"}) {
    if (!call.Has(edge) || call.Number("n") == 0) continue;
    length += call.Tensor(edge).size(axis);
    dtype = Promote(dtype, call.Tensor(edge).dtype);
  }
  const Shape result =
      input.With(input.Narrowed(axis, 0, Max(length - call.Number("n"), 0)).sizes, dtype);
  return IsProvedContiguous(input) ? result : call.Usually(result);
}

void DifferenceWork(WorkContext& call) {
  if (call.Has("prepend") || call.Has("append")) call.Gather(call.Tensor());
  call.Write(call.Output(), {call.Output(), call.Output()}, 1);
}

// ---- Distances.

Value Similarity(ShapeContext& call) {
  const DType dtype = RealOf(FloatingOrDefault(ResultType(std::vector{call.Get(0), call.Get(1)})));
  const Shape both =
      call.Tensor().With(call.Broadcast(call.Tensor(0).sizes, call.Tensor(1).sizes), dtype);
  if (both.rank() == 0) return both;
  const size_t axis = both.Axis(call.Number("dim", -1));
  return both.With((call.Flag("keepdim") ? both.Narrowed(axis, 0, 1) : both.Without(axis)).sizes);
}

// It first expands a tensor without dimensions, which then counts as much as any.
Value CosineSimilarity(ShapeContext& call) {
  const DType dtype = Promote(call.Tensor(0).dtype, call.Tensor(1).dtype);
  return Shape::Of(Similarity(call)).As(RealOf(FloatingOrDefault(dtype)));
}

void SimilarityWork(WorkContext& call) {
  const Shape both = call.Output().With(Broadcast(call.Tensor(0).sizes, call.Tensor(1).sizes));
  call.Write(both, {call.Tensor(0), call.Tensor(1)}, 3);
  call.Reduce(both, call.Output(), 3);
}

Value Distances(ShapeContext& call) {
  const Shape a = call.Tensor();
  if (!call.IsTensor(1)) return a.With({a.size(0) * (a.size(0) - 1) / 2});
  const Shape b = call.Tensor(1);
  call.RequireEqual(a.size(-1), b.size(-1), a, " and ", b, " differ in their last dimension");
  return a.With(
      Join(call.Broadcast(Part(a.sizes, 0, -2), Part(b.sizes, 0, -2)), {a.size(-2), b.size(-2)}));
}

void DistancesWork(WorkContext& call) {
  const Shape a = call.Tensor();
  call.Add({primitive::Reduction{.kind = primitive::Reduction::Kind::kPairs,
                                 .input = a,
                                 .result = call.Output(),
                                 .flops = 3,
                                 .reads = call.Output().numel() * a.size(-1),
                                 .other_bytes = (call.IsTensor(1) ? call.Tensor(1) : a).bytes()}});
}

}  // namespace

void DefineReductions(Definitions& def) {
  def("sum").Shape(Sum).Work(SumWork).Decompose(lowering::WholeSum).Evaluate(evaluation::Sum);
  def("prod").Shape(Sum).Work(ReducesFirst()).Evaluate(evaluation::Product);
  def("nansum").Shape(Sum).Work(ReducesFirst()).Decompose(lowering::NanSum);
  def("trace").Shape(Sum).Work(GathersResult).Decompose(lowering::Trace);
  def("sum_to_size")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .Aliases("self")
      .Shape(SumToSize)
      .Work(ReducesFirst())
      .Decompose(lowering::SumToSize);
  def("hash_tensor").Shape(Reduction([](DType) { return DType::kUInt64; }));
  def("mean").Shape(Reduction(Kept)).Work(ReducesFirst()).Evaluate(evaluation::Mean);
  def("amax").Shape(Reduction(Kept)).Work(ReducesFirst()).Evaluate(evaluation::Extreme(true));
  def("amin").Shape(Reduction(Kept)).Work(ReducesFirst()).Evaluate(evaluation::Extreme(false));
  def("nanmean").Shape(Reduction(Kept)).Work(ReducesFirst()).Decompose(lowering::NanMean);
  def("prims::sum")
      .Shape(Reduction(Kept))
      .Work(ReducesFirst())
      .Decompose(lowering::Primitive("sum.dim_IntList"));
  def("prims::amax")
      .Shape(Reduction(Kept))
      .Work(ReducesFirst())
      .Decompose(lowering::Primitive("amax"));
  def("prims::amin")
      .Shape(Reduction(Kept))
      .Work(ReducesFirst())
      .Decompose(lowering::Primitive("amin"));
  def("logsumexp special_logsumexp")
      .Shape(Reduction(FloatingOrDefault))
      .Work(ReducesFirst(3))
      .Decompose(lowering::LogSumExp);
  constexpr std::string_view kNorm =
      "input, p='fro', dim=None, keepdim=False, out=None, dtype=None";
  def("norm")
      .FunctionIn("torch.", kNorm)
      .Method("", kNorm)
      .Shape(Reduction(RealOf))
      .Work(ReducesFirst(2))
      .Decompose(lowering::Norm);
  def("linalg_norm")
      .Shape(Reduction(RealOf))
      .Work(ReducesFirst(2))
      .Decompose(lowering::VectorOrMatrixNorm);
  def("linalg_vector_norm")
      .Shape(Reduction(RealOf))
      .Work(ReducesFirst(2))
      .Decompose(lowering::VectorNorm)
      .Evaluate(evaluation::VectorNorm);
  def("frobenius_norm")
      .Shape(Reduction(RealOf))
      .Work(ReducesFirst(2))
      .Decompose(lowering::VectorNorm);
  def("linalg_matrix_norm nuclear_norm")
      .Shape(Reduction(RealOf))
      .Work(ReducesFirst(2))
      .Decompose(lowering::MatrixNorm);
  def("linalg__powsum")
      .Shape(Reduction(RealOf))
      .Work(ReducesFirst(2))
      .Decompose(lowering::SumOfPowers);
  def("argmax")
      .Shape(Reduction(Position))
      .Work(ReducesFirst())
      .Evaluate(evaluation::PositionOfExtreme(true));
  def("argmin")
      .Shape(Reduction(Position))
      .Work(ReducesFirst())
      .Evaluate(evaluation::PositionOfExtreme(false));
  def("count_nonzero")
      .Shape(Reduction(Position))
      .Work(ReducesFirst())
      .Decompose(lowering::CountNonzero);
  def("any").Shape(AnyOrAll).Work(ReducesFirst()).Evaluate(evaluation::Any);
  def("all")
      .Shape(AnyOrAll)
      .Work(ReducesFirst())
      .Decompose(lowering::All)
      .Evaluate(evaluation::All);
  def("prims::var").Shape(Deviation).Work(ReducesFirst(3));
  def("var").Shape(Deviation).Work(ReducesFirst(3)).Decompose(lowering::Variance);
  def("std").Shape(Deviation).Work(ReducesFirst(3)).Decompose(lowering::Deviation);
  def("var_mean")
      .Shape(DeviationAndMean)
      .Work(ReducesFirst(3))
      .Decompose(lowering::WithMean(lowering::Variance));
  def("std_mean")
      .Shape(DeviationAndMean)
      .Work(ReducesFirst(3))
      .Decompose(lowering::WithMean(lowering::Deviation));
  def("median nanmedian mode kthvalue").Shape(Extreme).Work(ExtremeWork);
  def("max")
      .Shape(Extreme)
      .Work(ExtremeWork)
      .Decompose(lowering::Extreme("maximum", "amax"))
      .Evaluate(evaluation::Extreme(true));
  def("min")
      .Shape(Extreme)
      .Work(ExtremeWork)
      .Decompose(lowering::Extreme("minimum", "amin"))
      .Evaluate(evaluation::Extreme(false));
  def("aminmax").Shape(MinAndMax).Work(ReducesFirst(2)).Decompose(lowering::MinAndMax);
  const auto comparison = [&](std::string_view name) {
    return def(name)
        .Shape([](ShapeContext& call) { return call.NewNumber(NumberType::kBool); })
        .Work([](WorkContext& call) { call.Reduce(call.Tensor(), call.Tensor().With({})); });
  };
  comparison("equal").Decompose(lowering::AreEqual);
  comparison("allclose").Decompose(lowering::AreClose);

  def("topk").Shape(SortedWithIndices).Work(SortWork);
  def("sort").Shape(SortedWithIndices).Work(SortWork).Decompose(lowering::Sort);
  def("msort")
      .Shape([](ShapeContext& call) -> Value { return Sorted(call); })
      .Decompose(lowering::SortedRows);
  def("argsort")
      .Shape([](ShapeContext& call) -> Value { return Sorted(call).As(DType::kInt64); })
      .Work(SortWork)
      .Decompose(lowering::SortedIndices);
  def("cumsum").Shape(Scan).Work(ScanWork).Evaluate(evaluation::CumulativeSum);
  def("cumprod").Shape(Scan).Work(ScanWork).Evaluate(evaluation::CumulativeProduct);
  def("logcumsumexp _logcumsumexp").Shape(Scan).Work(ScanWork);
  def("cummax cummin").Shape(ScanWithIndices).Work(ScanWork);
  def("diff")
      .Shape(Difference)
      .Work(DifferenceWork)
      .Decompose(lowering::Difference)
      .Evaluate(evaluation::Difference);

  def("cosine_similarity")
      .Layer("CosineSimilarity")
      .Shape(CosineSimilarity)
      .Work(SimilarityWork)
      .Decompose(lowering::CosineSimilarity);
  def("pairwise_distance")
      .Layer("PairwiseDistance", "x1, x2; norm->p=2.0, eps=1e-06, keepdim=False")
      .Autocasts(Autocast::kNone, Autocast::kFloat32)
      .Shape(Similarity)
      .Work(SimilarityWork)
      .Decompose(lowering::PairwiseDistance);
  def("dist")
      .Shape([](ShapeContext& call) -> Value {
        return call.Tensor().With({}, RealOf(ResultType(std::vector{call.Get(0), call.Get(1)})));
      })
      .Work(SimilarityWork)
      .Decompose(lowering::Distance);
  def("_cdist_backward").Shape([](ShapeContext& call) -> Value {
    const Shape points = call.Tensor(1);
    return points.With(Join(Part(call.Tensor(0).sizes, 0, -2), Part(points.sizes, -2)));
  });
  def("_pdist_backward").Shape(LikeForwardInput);
  def("cdist")
      .FunctionIn("torch.", "x1, x2, p=2.0, compute_mode=None")
      .Shape(Distances)
      .Work(DistancesWork)
      .Decompose(lowering::CrossDistances);
  def("_euclidean_dist")
      .Autocasts(Autocast::kUnknown, Autocast::kUnknown)
      .Shape(Distances)
      .Work(DistancesWork)
      .Decompose(lowering::EuclideanDistances);
  def("_cdist_forward _pdist_forward").Shape(Distances).Work(DistancesWork);
  def("pdist").Shape(Distances).Work(DistancesWork).Decompose(lowering::InnerDistances);
}

}  // namespace fxir::internal::inference
