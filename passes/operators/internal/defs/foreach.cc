// The `_foreach_` operators of optimisers, which make one call for each tensor of a list.

#include "fxir/passes/operators/internal/decompositions/foreach.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

size_t CountOf(const Arguments& call) {
  return ItemsOf(call.Get(IsSequence(call.Get(0)) ? 0 : 1)).size();
}

// The operands of each of the calls. The factors of `addcmul` and `lerp` are left out.
std::vector<std::vector<Value>> OperandsOf(const Arguments& call) {
  std::vector<std::vector<Value>> operands(CountOf(call));
  const size_t count = call.Takes("tensor2") || call.Takes("weights") ? 3 : 2;
  for (size_t i = 0; i < count && call.Has(i); ++i) {
    const Value given = call.Get(i);
    const std::vector<Value> items =
        IsSequence(given) ? ItemsOf(given) : std::vector<Value>(operands.size(), given);
    if (items.size() != operands.size()) Mismatch("its lists differ in length");
    for (size_t k = 0; k < items.size(); ++k) operands[k].push_back(items[k]);
  }
  return operands;
}

std::vector<Shape> TensorsAmong(const std::vector<Value>& operands) {
  std::vector<Shape> tensors;
  for (const Value& operand : operands) {
    if (operand.is_tensor()) tensors.push_back(Shape::Of(operand));
  }
  return tensors;
}

BuiltinShapeRule MapsEach(DType (*result_type)(DType)) {
  return [=](ShapeContext& call) {
    if (call.call().is_in_place()) {
      // ATen's returns nothing, and Python's the list.
      const bool is_aten = call.call().node()->target().str().starts_with("torch.ops.");
      return is_aten ? None() : call.Views(ItemsOf(call.Get(0)));
    }
    std::vector<Value> results;
    for (const std::vector<Value>& each : OperandsOf(call)) {
      results.push_back(call.Elementwise(TensorsAmong(each), result_type(ResultType(each))));
    }
    return Value::List(std::move(results));
  };
}

void MapsEachWork(WorkContext& call) {
  const std::vector<std::vector<Value>> operands = OperandsOf(call);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Shape result = call.call().is_in_place() ? Shape::Of(operands[i][0]) : call.Output(i);
    call.Write(result, TensorsAmong(operands[i]), 1);
  }
}

Value ReducesEach(ShapeContext& call) {
  std::vector<Value> results;
  for (const Shape& each : call.Tensors(0)) {
    results.push_back(each.With({}, RealOf(call.DTypeOr(each.dtype))));
  }
  return Value::List(std::move(results));
}

void ReducesEachWork(WorkContext& call) {
  for (const Shape& each : call.Tensors(0)) call.Reduce(each, each.With({}));
}

}  // namespace

void DefineForeach(Definitions& def) {
  const auto maps = [&](std::string_view names, DType (*result_type)(DType)) {
    for (const std::string_view name : SplitList(names, ' ')) {
      // `maximum` and `minimum` take no number.
      const std::string_view each = name == "maximum"   ? "clamp_min"
                                    : name == "minimum" ? "clamp_max"
                                                        : name;
      def(Cat("_foreach_", name))
          .Shape(MapsEach(result_type))
          .Work(MapsEachWork)
          .Decompose(lowering::ForEach(each));
    }
  };
  maps(
      "add sub mul pow addcmul addcdiv lerp clamp_max clamp_min maximum minimum neg sign ceil "
      "floor round trunc frac",
      [](DType dtype) { return dtype; });
  maps(
      "div reciprocal sqrt rsqrt exp expm1 log log10 log1p log2 sin cos tan asin acos atan sinh "
      "cosh tanh sigmoid erf erfc lgamma",
      FloatingOrDefault);
  maps("abs", RealOf);
  def("_foreach_powsum").Shape(ReducesEach).Work(ReducesEachWork);
  def("_foreach_norm").Shape(ReducesEach).Work(ReducesEachWork).Decompose(lowering::NormOfEach);
  def("_foreach_max").Shape(ReducesEach).Work(ReducesEachWork).Decompose(lowering::ForEach("max"));
}

}  // namespace fxir::internal::inference
