// Softmax and the normalisation layers, forward and backward.

#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// Off the CPU, statistics of 16-bit inputs are kept in float32.
Shape Statistics(const Shape& input, Sizes sizes) {
  return input.With(std::move(sizes),
                    input.device == "cpu" ? input.dtype : Accumulator(input.dtype));
}

// Counts the weights and running statistics as read, and refuses those of another size.
void ReadWeights(Site& site, const Shape& input, Int numel) {
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    if (!site.Has(name)) continue;
    const Shape weight = site.Tensor(name);
    if (weight.numel() != numel)
      Mismatch("the input ", input, " does not fit the ", name, " ", weight);
    site.Count(&Work::bytes_moved, weight.bytes());
  }
}

Value SoftmaxLike(Site& site) {
  const Shape input = site.Tensor();
  return Softmax(site, input,
                 site.Flag("half_to_float") ? DType::kFloat32 : site.DTypeOr(input.dtype));
}

Value SoftmaxBackward(Site& site) {
  site.Count(&Work::bytes_moved, site.Tensor("output").bytes());
  return Softmax(site, site.Tensor(), site.DTypeOr(site.Tensor().dtype, "input_dtype"));
}

Value BatchNorm(Site& site) {
  const Shape input = site.Tensor();
  const std::string_view name = site.name();
  if (input.rank() < 2 && input.numel() == 0) return Value();
  const Int channels = input.size(1);
  ReadWeights(site, input, channels);
  const bool training = site.Flag("training") || name.starts_with("_batch_norm_with_update");
  if (training) Reduce(site, input, input.With({channels}), 3);
  const Shape result = input.InSameFormat(input.sizes);
  const Int planes = result.IsChannelsLast() || input.rank() == 2 ? 0 : input.size(0) * channels;
  site.Launch({Family::kBatchNorm, input.dtype, input.numel(), 2 * result.bytes(), planes},
              2 * input.numel());
  if (name == "batch_norm") return result;

  const Shape saved = Statistics(input, {training || input.device != "cpu" ? channels : 0});
  std::vector<Value> results = {result, saved, saved};
  if (!name.starts_with("native_") && !name.starts_with("_native_")) {
    results.push_back(input.device == "cpu" ? Value(input.With({0}, DType::kUInt8)) : Value());
  }
  if (name.ends_with("_functional")) {
    results.insert(results.end(), {site.Get("running_mean"), site.Get("running_var")});
  }
  return Value::Tuple(std::move(results));
}

Value NormalizeRows(Site& site) {
  const Shape input = site.Tensor();
  const Sizes row = site.Numbers("normalized_shape");
  if (row.empty() || Part(input.sizes, -Int(row.size())) != row) {
    Mismatch("the input ", input, " does not end in the normalized shape ", row);
  }
  ReadWeights(site, input, Product(row));
  const Shape result = LayerNorm(site, input, Product(row));
  const Sizes rows = Join(Part(input.sizes, 0, -Int(row.size())), Sizes(row.size(), 1));
  if (site.name() == "_fused_rms_norm") {
    return Value::Tuple({result, input.With(rows, Accumulator(input.dtype))});
  }
  if (site.name() != "native_layer_norm") return result;
  return Value::Tuple({result, Statistics(input, rows), Statistics(input, rows)});
}

// One pass for each group's statistics, and one to apply them.
Value NormalizeGroups(Site& site) {
  const Shape input = site.Tensor();
  const bool is_per_channel = site.name() == "instance_norm";
  const Int groups =
      is_per_channel ? input.size(1) : site.Number(site.Either({"num_groups", "group"}));
  if (!is_per_channel) {
    if (input.size(1) % groups != 0) Mismatch(input, " cannot be divided into ", groups, " groups");
    ReadWeights(site, input, input.size(1));
  }
  const Shape statistics = Reduce(site, input, input.With({input.size(0), groups}), 3);
  const Shape result = Gather(site, input.InSameFormat(input.sizes));
  site.Count(&Work::other_flops, 2 * input.numel());
  if (site.name() != "native_group_norm") return result;
  return Value::Tuple({result, statistics, statistics});
}

// Divides the input by a norm of its own.
Value Rescale(Site& site) {
  const Shape input = site.Tensor();
  Reduce(site, input, input.With({}), 2);
  const Shape result = Elementwise(site, {input}, input.dtype);
  if (site.name() != "_weight_norm_interface") return result;
  return Value::Tuple({result, site.Tensor("g").As(Accumulator(input.dtype))});
}

Value NormBackward(Site& site) {
  const Shape input = site.Tensor("self");
  const Sizes wanted = site.Numbers("output_mask", 3, 1);
  const Sizes sizes =
      site.Has("normalized_shape") ? site.Numbers("normalized_shape") : Sizes{input.size(1)};
  const Shape weight = (site.Has("weight") ? site.Tensor("weight") : input).With(sizes);
  Reduce(site, input, weight, 4);
  const Shape result = Write(site, input.InSameFormat(input.sizes), {site.Tensor(0), input}, 6);
  return Value::Tuple({wanted[0] != 0 ? Value(result) : None(),
                       wanted[1] != 0 ? Value(weight) : None(),
                       wanted[2] != 0 ? Value(weight) : None()});
}

}  // namespace

std::vector<RuleRow> NormalizationRules() {
  return {
      {"softmax log_softmax softmin _softmax _log_softmax _safe_softmax gumbel_softmax",
       SoftmaxLike},
      {"_softmax_backward_data _log_softmax_backward_data", SoftmaxBackward},
      {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
       "_native_batch_norm_legit_no_training _batch_norm_with_update _batch_norm_no_update "
       "_batch_norm_with_update_functional cudnn_batch_norm",
       BatchNorm},
      {"layer_norm native_layer_norm rms_norm _fused_rms_norm", NormalizeRows},
      {"group_norm native_group_norm instance_norm", NormalizeGroups},
      {"normalize local_response_norm renorm _weight_norm _weight_norm_interface", Rescale},
      {"native_batch_norm_backward native_layer_norm_backward native_group_norm_backward "
       "batch_norm_backward",
       NormBackward},
  };
}

}  // namespace fxir::internal::inference
