// Operators that filter or count elements. Most have a size that depends on data, for which the
// rule makes a new symbol.

#include "fxir/passes/operators/internal/decompositions/counting.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

// ---- Filters.

// On a CPU the indices of one dimension are neighbours in memory, or not, by torch's release.
Value Nonzero(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim count = call.Has("size") ? call.Size("size") : call.NewSize(input.numel());
  const Shape indices = input.With({count}, DType::kInt64);
  if (call.Flag("as_tuple")) {
    const Shape column = input.rank() > 1 ? indices.WithUnknownStrides() : indices;
    return Value::Tuple(std::vector<Value>(std::max<size_t>(input.rank(), 1), column));
  }
  const Shape table = indices.With({count, input.rank()});
  return input.rank() > 1 ? table.WithUnknownStrides() : table;
}

Value MaskedSelect(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim most = Product(call.Broadcast(input.sizes, call.Tensor("mask").sizes));
  return input.With({call.NewSize(most)});
}

// The cost is that of one pass over the data.
void Filters(WorkContext& call) { call.Reduce(call.Tensor(), call.Tensor()); }

// ---- Distinct elements.

struct Distinct {
  explicit Distinct(const ShapeContext& call) {
    const Shape input = call.Tensor();
    const bool has_dim = call.Has("dim");
    const Shape all = has_dim ? input : input.With({input.numel()});
    const size_t axis = all.Axis(call.Number("dim", 0));
    const Dim most = all.size(axis);
    const Dim count = most.Is(0) || most.Is(1) ? most : call.NewSize(most);
    values = input.With(all.Narrowed(axis, 0, count).sizes);
    if (axis > 0) values = call.Usually(values);
    inverse = input.With(has_dim ? Sizes{most} : input.sizes, DType::kInt64);
    counts = input.With({count}, DType::kInt64);
  }

  Shape values, inverse, counts;
};

// ATen's return them all. Whether one that was not asked for is empty is up to the kernel.
Value UniqueInAten(ShapeContext& call) {
  const Distinct distinct(call);
  const auto part = [&](const char* flag, const Shape& asked) {
    if (call.Flag(flag)) return Value(asked);
    return asked.rank() == 1 ? Value(asked.With({call.NewSize(asked.sizes[0])})) : Value();
  };
  std::vector<Value> results = {distinct.values, part("return_inverse", distinct.inverse)};
  if (call.Takes("return_counts")) results.push_back(part("return_counts", distinct.counts));
  return Value::Tuple(std::move(results));
}

// Python's return only what was asked for.
Value UniqueInPython(ShapeContext& call) {
  const Distinct distinct(call);
  std::vector<Value> results = {distinct.values};
  if (call.Flag("return_inverse")) results.push_back(distinct.inverse);
  if (call.Flag("return_counts")) results.push_back(distinct.counts);
  return results.size() == 1 ? results[0] : Value::Tuple(std::move(results));
}

Value UniqueConsecutive(ShapeContext& call) {
  const bool is_python = Resolver::BindingOf(call.call()).callee->spelling.has_value();
  return is_python ? UniqueInPython(call) : UniqueInAten(call);
}

Value IsIn(ShapeContext& call) {
  const Shape elements = call.IsTensor(0) ? call.Tensor(0) : call.Tensor(1).With({});
  return elements.With(elements.sizes, DType::kBool);
}

// ---- Histograms.

// Weights of any dtype but float32 are summed in float64. Without elements they are ignored.
Value Bincount(ShapeContext& call) {
  const Shape input = call.Tensor();
  if (input.numel().Is(0)) return input.With({call.Size("minlength")}, DType::kInt64);
  DType dtype = DType::kInt64;
  if (call.Has("weights")) {
    if (!call.known().ProveAtMost(1, input.numel())) {
      throw Undetermined{"its dtype depends on whether its input is empty"};
    }
    dtype = call.Tensor("weights").dtype == DType::kFloat32 ? DType::kFloat32 : DType::kFloat64;
  }
  return input.With({call.NewSize()}, dtype);
}

// The number of bins is given, or else their edges are.
Dim BinsOf(const Value& bins) {
  return bins.is_tensor() ? Shape::Of(bins).numel() - 1 : DimOf(bins);
}

Value Histc(ShapeContext& call) { return call.Tensor().With({call.Size("bins")}); }

Value Histogram(ShapeContext& call) {
  const Dim bins = BinsOf(call.Get("bins"));
  return Value::Tuple({call.Tensor().With({bins}), call.Tensor().With({bins + 1})});
}

// One for each coordinate of the points.
Sizes GridOf(const Arguments& call) {
  const Value bins = call.Get("bins");
  if (!IsSequence(bins)) {
    const Int coordinates = Concrete(call.Tensor().size(-1));
    if (coordinates > kMaxRank) throw Undetermined{"its result has too many dimensions"};
    return Sizes(static_cast<size_t>(coordinates.get()), DimOf(bins));
  }
  Sizes sizes;
  for (const Value& each : ItemsOf(bins)) sizes.push_back(BinsOf(each));
  return sizes;
}

Value GridCounts(ShapeContext& call) { return call.Tensor().With(GridOf(call)); }

Value GridEdges(ShapeContext& call) {
  if (HasTensor(call.Get("bins"))) return call.Get("bins");
  std::vector<Value> edges;
  for (const Dim& bins : GridOf(call)) edges.push_back(call.Tensor().With({bins + 1}));
  return Value::List(std::move(edges));
}

}  // namespace

void DefineCounting(Definitions& def) {
  def("nonzero")
      .Signature("(Tensor self, *, bool as_tuple) -> Any")
      .Shape(Nonzero)
      .Work(Filters)
      .Decompose(lowering::Nonzero);
  def("nonzero_numpy").Decompose(lowering::NonzeroColumns);
  def("nonzero_static").Shape(Nonzero).Work(Filters);
  def("argwhere").Shape(Nonzero).Work(Filters).Decompose(lowering::Nonzero);
  def("masked_select").Shape(MaskedSelect).Work(Filters).Decompose(lowering::MaskedSelect);

  constexpr std::string_view kUnique =
      "input, sorted=True, return_inverse=False, return_counts=False, dim=None";
  constexpr std::string_view kConsecutive =
      "input, return_inverse=False, return_counts=False, dim=None";
  def("unique")
      .Signature(
          "(Tensor self, bool sorted, bool return_inverse, bool return_counts, int? dim) -> Any")
      .FunctionIn("torch.", kUnique)
      .Method("", kUnique)
      .Shape(UniqueInPython)
      .Work(Filters);
  def("unique_consecutive")
      .FunctionIn("torch.", kConsecutive)
      .Method("", kConsecutive)
      .Shape(UniqueConsecutive)
      .Work(Filters);
  def("_unique _unique2 unique_dim unique_dim_consecutive").Shape(UniqueInAten).Work(Filters);
  def("isin").Shape(IsIn).Decompose(lowering::IsIn);

  def("bincount").Shape(Bincount).Work(Filters);
  def("histc").Shape(Histc).Work(ReducesFirst());
  def("histogram").Shape(Histogram).Work(ReducesFirst());
  def("_histogramdd_from_bin_cts _histogramdd_from_bin_tensors")
      .Shape(GridCounts)
      .Work(ReducesFirst());
  def("_histogramdd_bin_edges").Shape(GridEdges).Work(ReducesFirst());
  def("histogramdd")
      .Aliases("bins")
      .Shape([](ShapeContext& call) { return Value::Tuple({GridCounts(call), GridEdges(call)}); })
      .Work(ReducesFirst());
}

}  // namespace fxir::internal::inference
