// Operators that make a tensor from sizes and numbers, or overwrite one whole.

#include <algorithm>
#include <cmath>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// A tensor of `sizes`, with the dtype and device that the call asks for, or else those of `like`.
Shape Asked(const Site& site, const Shape& like, const Sizes& sizes) {
  Shape result = like.With(sizes, site.DTypeOr(like.dtype));
  if (std::string device = site.Text("device"); !device.empty()) result.device = std::move(device);
  return result;
}

Value Filled(Site& site, const Shape& result) {
  const bool is_empty = site.name().find("empty") != std::string_view::npos;
  return is_empty ? result : Write(site, result);
}

Shape Holding(const Value& number) { return {.dtype = ResultType({&number, 1})}; }

Value FromSizes(Site& site) { return Filled(site, Asked(site, {}, site.Numbers("size"))); }

Value Full(Site& site) {
  return Filled(site, Asked(site, Holding(site.Get("fill_value")), site.Numbers("size")));
}

Value RandomIntegers(Site& site) {
  return Filled(site,
                Asked(site, {.dtype = DType::kInt64}, site.Numbers(site.Either({"size", "n"}))));
}

Value New(Site& site) { return Filled(site, Asked(site, site.Tensor(), site.Numbers("size"))); }

Value EmptyStrided(Site& site) {
  Shape result = Asked(site, site.IsTensor(0) ? site.Tensor() : Shape(), site.Numbers("size"));
  result.strides = site.Numbers("stride", result.rank(), 1);
  return result;
}

Value EmptyPermuted(Site& site) {
  const Shape result = Asked(site, {}, site.Numbers("size"));
  Axes order;
  for (const Int dim : site.Numbers("physical_layout")) order.push_back(result.Axis(dim));
  static_cast<void>(result.Permuted(order));  // Refuses what is no order.
  return LaidOut(result, order);
}

Value Like(Site& site) {
  const Shape input = site.Tensor();
  const Shape result = Asked(site, input, input.sizes);
  const std::string format = site.Text("memory_format");
  if (format == "contiguous_format") return Filled(site, result);
  const Axes order = format.starts_with("channels_last") ? ChannelsLastOrder(input.rank())
                                                         : MemoryOrder({&input, 1}, input.sizes);
  return Filled(site, LaidOut(result, order));
}

Value Normal(Site& site) {
  if (site.Has("size")) return FromSizes(site);
  std::vector<Shape> tensors;
  for (const int i : {0, 1}) {
    if (site.IsTensor(i)) tensors.push_back(site.Tensor(i));
  }
  return Elementwise(site, tensors, tensors.empty() ? DType::kFloat32 : tensors[0].dtype);
}

Value Arange(Site& site) {
  const std::vector<Value> bounds = {site.Has("start") ? site.Get("start") : Integer(0),
                                     site.Get("end"),
                                     site.Has("step") ? site.Get("step") : Integer(1)};
  const DType dtype = ResultType(bounds);
  const Int length =
      IsFloating(dtype)
          ? Int::Truncate(std::ceil((RealNumberOf(bounds[1]) - RealNumberOf(bounds[0])) /
                                    RealNumberOf(bounds[2])))
          : CeilDiv(IntOf(bounds[1]) - IntOf(bounds[0]), IntOf(bounds[2]));
  return Filled(site, Asked(site, {.dtype = dtype}, {length}));
}

Value Line(Site& site) {
  return Filled(site,
                Asked(site, {}, {site.Number(site.Either({"steps", "window_length", "length"}))}));
}

Value Eye(Site& site) {
  return Filled(site, Asked(site, {}, {site.Number("n"), site.Number("m", site.Number("n"))}));
}

Value ScalarTensor(Site& site) { return Filled(site, Asked(site, {}, {})); }

void CollectNumbers(const Value& data, std::vector<Value>& numbers) {
  if (!IsSequence(data)) return numbers.push_back(data);
  for (const Value& item : ItemsOf(data)) CollectNumbers(item, numbers);
}

// torch.tensor, torch.as_tensor and Tensor.new_tensor.
Value FromData(Site& site) {
  const bool is_method = site.name() == "new_tensor";
  const Value data = site.Get(is_method ? 1 : 0);
  Sizes sizes;
  Value first = data;
  while (IsSequence(first)) {
    const std::vector<Value> items = ItemsOf(first);
    sizes.push_back(items.size());
    first = items.empty() ? Value::Scalar(0.0) : items[0];
  }
  std::vector<Value> numbers;
  CollectNumbers(data, numbers);
  Shape like = data.is_tensor() ? Shape::Of(data) : Shape{.dtype = ResultType(numbers)};
  if (data.is_tensor()) sizes = like.sizes;
  const Shape result = Asked(site, is_method ? site.Tensor() : like, sizes);
  const bool is_same =
      data.is_tensor() && result.dtype == like.dtype && result.device == like.device;
  return is_same && site.name() == "as_tensor" ? site.View(data) : Filled(site, result);
}

Value Overwrite(Site& site) {
  return Write(site, site.call().is_in_place() ? site.Tensor() : site.Tensor().Fresh());
}

Value Multinomial(Site& site) {
  const Shape input = site.Tensor();
  const Sizes sizes = Join(Part(input.sizes, 0, -1), {site.Number("num_samples")});
  return Reduce(site, input, input.With(sizes, DType::kInt64));
}

}  // namespace

std::vector<RuleRow> FactoryRules() {
  return {
      {"empty zeros ones rand randn", FromSizes},
      {"full", Full},
      {"randint randperm", RandomIntegers},
      {"new_empty new_zeros new_ones new_full", New},
      {"empty_strided new_empty_strided", EmptyStrided},
      {"empty_permuted", EmptyPermuted},
      {"empty_like zeros_like ones_like full_like rand_like randn_like randint_like", Like},
      {"normal", Normal},
      {"arange", Arange},
      {"linspace logspace hann_window hamming_window prims::iota", Line},
      {"eye", Eye},
      {"scalar_tensor", ScalarTensor},
      {"tensor as_tensor new_tensor", FromData},
      {"fill zero uniform random exponential geometric cauchy log_normal normal_functional",
       Overwrite},
      {"multinomial", Multinomial},
  };
}

}  // namespace fxir::internal::inference
