// Softmax and the normalisation layers, forward and backward.

#include "fxir/passes/operators/internal/decompositions/normalization.h"

#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/softmax.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::inference {
namespace {

using Kind = primitive::Reduction::Kind;

constexpr const char* kWeights[] = {"weight", "bias", "running_mean", "running_var"};

// Statistics of 16-bit inputs are kept in float32, on a CPU only if the weights are.
Shape Statistics(const Arguments& call, Sizes sizes) {
  const Shape input = call.Tensor();
  DType dtype = input.is_on_cpu() ? input.dtype : Accumulator(input.dtype);
  for (const char* name : kWeights) {
    if (call.Has(name)) dtype = Promote(dtype, call.Tensor(name).dtype);
  }
  return input.With(std::move(sizes), dtype);
}

void RequireWeights(const ShapeContext& call, const Shape& input, const Dim& numel) {
  for (const char* name : kWeights) {
    if (!call.Has(name)) continue;
    const Shape weight = call.Tensor(name);
    call.RequireEqual(weight.numel(), numel, "the input ", input, " does not fit the ", name, " ",
                      weight);
  }
}

Dim WeightBytes(const Arguments& call) {
  Dim bytes = 0;
  for (const char* name : kWeights) bytes += call.Has(name) ? call.Tensor(name).bytes() : 0;
  return bytes;
}

// ---- Softmax.

Value Softmax(ShapeContext& call) {
  const Shape input = call.Tensor();
  return input.With(input.sizes,
                    call.Flag("half_to_float") ? DType::kFloat32 : call.DTypeOr(input.dtype));
}

Value SoftmaxBackward(ShapeContext& call) {
  const Shape gradient = call.Tensor();
  return gradient.With(gradient.sizes, call.DTypeOr(gradient.dtype, "input_dtype"));
}

void SoftmaxWork(WorkContext& call) {
  call.Add({primitive::Reduction{
      .kind = Kind::kSoftmax,
      .input = call.Tensor(),
      .result = call.Output(),
      .flops = 5,
      .weight_bytes = call.Has("output") ? call.Tensor("output").bytes() : 0}});
}

// ---- Batch norm.

// What follows the normalised input in a result.
enum class Extras : uint8_t { kNone, kStatistics, kStatisticsAndReserve };

BuiltinShapeRule BatchNorm(Extras extras, bool always_trains = false,
                           bool returns_running = false) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = call.Tensor();
    if (input.rank() < 2 && input.numel().Is(0)) return Value();
    const Dim channels = input.size(1);
    // torch does not hold the weights against an empty input.
    if (!input.numel().Is(0)) RequireWeights(call, input, channels);
    const Shape same = input.InSameFormat(input.sizes);
    const Shape result =
        IsProvedContiguous(input) ? input.With(input.sizes)
        : input.rank() == 4 && IsProvedDense(input) && IsChannelsLast(input) == true
            ? same
            : call.Usually(same);
    if (extras == Extras::kNone) return result;
    const bool trains = always_trains || call.Flag("training");
    Value saved = Statistics(call, {trains || !input.is_on_cpu() ? channels : 0});
    if (!trains && input.device.empty()) saved = Value();
    std::vector<Value> results = {result, saved, saved};
    if (extras == Extras::kStatisticsAndReserve) {
      results.push_back(input.is_on_cpu() ? Value(input.With({0}, DType::kUInt8)) : Value());
    }
    if (returns_running) {
      results.insert(results.end(),
                     {call.Tensor("running_mean").Fresh(), call.Tensor("running_var").Fresh()});
    }
    return Value::Tuple(std::move(results));
  };
}

BuiltinWorkRule BatchNormWork(bool always_trains = false) {
  return [=](WorkContext& call) {
    const Shape input = call.Tensor();
    if (always_trains || call.Flag("training")) call.Reduce(input, input.With({input.size(1)}), 3);
    call.Add({primitive::Reduction{.kind = Kind::kBatchNorm,
                                   .input = input,
                                   .result = call.Output(),
                                   .flops = 2,
                                   .weight_bytes = WeightBytes(call)}});
  };
}

bool TracksStatistics(const Binding& binding) {
  return binding.ValueOf("track_running_stats") != Arg(false);
}

// Without running statistics a layer uses the batch's, in either mode.
void CompleteBatchNorm(Binding& binding) {
  const bool has_none = binding.module->is_snapshot() || !TracksStatistics(binding);
  if (has_none && binding.ValueOf("running_mean").is_none()) binding.SetValue("training", true);
}

void CompleteInstanceNorm(Binding& binding) {
  if (!TracksStatistics(binding)) binding.SetValue("use_input_stats", true);
}

void RefineInstanceNorm(Binding& binding) {
  if (binding.module != nullptr && binding.ValueOf("running_mean").is_none() &&
      binding.module->settings().Get("track_running_stats") != Arg(true)) {
    binding.WriteNothing();
  }
}

// ---- Rows and groups.

// The sizes of the statistics, with one for each row.
Sizes RowsOf(const ShapeContext& call) {
  const Shape input = call.Tensor();
  const Sizes row = call.SizeList("normalized_shape");
  if (row.empty() || Conflict(Part(input.sizes, -Int(row.size())), row)) {
    Mismatch("the input ", input, " does not end in the normalized shape ", row);
  }
  RequireWeights(call, input, Product(row));
  return Join(Part(input.sizes, 0, -Int(row.size())), Sizes(row.size(), 1));
}

Value LayerNorm(ShapeContext& call) {
  RowsOf(call);
  return ContiguousLikeFirst(call);
}

Value NativeLayerNorm(ShapeContext& call) {
  const Shape statistics = Statistics(call, RowsOf(call));
  return Value::Tuple({ContiguousLikeFirst(call), statistics, statistics});
}

Value RmsNorm(ShapeContext& call) {
  const Shape result = Shape::Of(LayerNorm(call));
  return IsProvedContiguous(call.Tensor()) ? result : call.Usually(result);
}

Value FusedRmsNorm(ShapeContext& call) {
  const Shape input = call.Tensor();
  return Value::Tuple({RmsNorm(call), input.With(RowsOf(call), RealOf(Accumulator(input.dtype)))});
}

void RowNormWork(WorkContext& call) {
  const Shape input = call.Tensor();
  call.Add({primitive::Reduction{
      .kind = Kind::kLayerNorm,
      .input = input,
      .result = call.Output(),
      .flops = 5,
      .groups = input.numel() / Max(Product(call.SizeList("normalized_shape")), 1),
      .weight_bytes = WeightBytes(call)}});
}

// An instance norm has one for each channel.
Dim GroupsOf(const Arguments& call) {
  return call.Size(call.Either({"num_groups", "group"}),
                   call.Tensor().size(std::min<size_t>(call.Tensor().rank(), 2) - 1));
}

Value InstanceNorm(ShapeContext& call) {
  const Shape input = call.Tensor();
  return IsProvedContiguous(input) ? input.With(input.sizes)
                                   : call.Usually(input.InSameFormat(input.sizes));
}

Value GroupNorm(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim groups = GroupsOf(call);
  call.RequireEqual(input.size(1) % groups, 0, input, " cannot be divided into ", groups,
                    " groups");
  RequireWeights(call, input, input.size(1));
  return InstanceNorm(call);
}

Value NativeGroupNorm(ShapeContext& call) {
  const Shape statistics = Statistics(call, {call.Tensor().size(0), GroupsOf(call)});
  return Value::Tuple({GroupNorm(call), statistics, statistics});
}

// One pass for each group's statistics, and one to apply them.
void GroupNormWork(WorkContext& call) {
  const Shape input = call.Tensor();
  call.Add({primitive::Reduction{.kind = Kind::kWhole,
                                 .input = input,
                                 .result = input.With({input.size(0), GroupsOf(call)}),
                                 .flops = 3,
                                 .weight_bytes = WeightBytes(call)}});
  call.Gather(call.Output(), 0, 2);
}

// Divides the input by a norm of its own.
Value Rescale(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Shape result = input.Fresh().As(FloatingOrDefault(input.dtype));
  return IsProvedContiguous(input) ? result : call.Usually(result);
}

Value WeightNormInterface(ShapeContext& call) {
  return Value::Tuple(
      {Rescale(call), call.Tensor("g").Fresh().As(Accumulator(call.Tensor().dtype))});
}

void RescaleWork(WorkContext& call) {
  call.Reduce(call.Tensor(), call.Tensor().With({}), 2);
  call.Write(call.Output(), {call.Tensor()}, 1);
}

Shape WeightOfBackward(const Arguments& call) {
  const Shape input = call.Tensor("self");
  const Sizes sizes =
      call.Has("normalized_shape") ? call.SizeList("normalized_shape") : Sizes{input.size(1)};
  return (call.Has("weight") ? call.Tensor("weight") : input).With(sizes);
}

Value NormBackward(ShapeContext& call) {
  const Shape input = call.Tensor("self");
  const Sizes wanted = call.SizeList("output_mask", 3, 1);
  const bool is_plain = call.Has("normalized_shape") ||
                        (IsProvedContiguous(input) && IsProvedContiguous(call.Tensor(0)));
  const Shape gradient =
      is_plain ? input.With(input.sizes) : call.Usually(input.InSameFormat(input.sizes));
  std::vector<Value> results;
  for (const Shape& each : {gradient, WeightOfBackward(call), WeightOfBackward(call)}) {
    results.push_back(Concrete(wanted[results.size()]) != 0 ? Value(each) : None());
  }
  return Value::Tuple(std::move(results));
}

void NormBackwardWork(WorkContext& call) {
  const Shape input = call.Tensor("self");
  call.Reduce(input, WeightOfBackward(call), 4);
  call.Write(input.Fresh(), {call.Tensor(0), input}, 6);
}

void DefineBatchNorms(Definitions& def) {
  constexpr std::string_view kState = "running_mean=None, running_var=None, weight=None, bias=None";
  constexpr std::string_view kRates = "momentum=0.1, eps=1e-05";
  // Their schemas do not say that they update the running statistics.
  constexpr std::string_view kRunning = "running_mean, running_var";
  const auto batch_norm = [&](std::string_view names, const BuiltinShapeRule& rule) {
    return def(names).Is(Trait::kBatchNorm).Shape(rule).Work(BatchNormWork());
  };
  Def batch = batch_norm("batch_norm", BatchNorm(Extras::kNone));
  batch
      .Functional("batch_norm",
                  Cat("input, ", kState, ", training=False, ", kRates, "; cudnn_enabled=True"))
      .Is(Trait::kDenseResult)
      .Writes(kRunning, "training")
      .CompleteArguments(CompleteBatchNorm)
      .Decompose(lowering::BatchNorm);
  Def instance = def("instance_norm");
  instance
      .Functional("instance_norm", Cat("input, ", kState, ", use_input_stats=True, ", kRates,
                                       "; cudnn_enabled=True"))
      .Writes(kRunning, "use_input_stats")
      .CompleteArguments(CompleteInstanceNorm)
      .RefineEffects(RefineInstanceNorm)
      .Shape(InstanceNorm)
      .Work(GroupNormWork)
      .Decompose(lowering::InstanceNorm);
  const std::string settings =
      Cat("input; ", kState, ", ", kRates, ", cudnn_enabled=True, training");
  for (const std::string_view n : {"1d", "2d", "3d"}) {
    batch.Layer(Cat("BatchNorm", n), Cat(settings, ", track_running_stats=True"));
    instance.Layer(Cat("InstanceNorm", n),
                   Cat(settings, "->use_input_stats, track_running_stats=False"));
  }
  batch.Layer("SyncBatchNorm", Cat(settings, ", track_running_stats=True"));

  batch_norm("native_batch_norm miopen_batch_norm", BatchNorm(Extras::kStatistics))
      .Writes(kRunning, "training")
      .Decompose(lowering::BatchNorm);
  batch_norm("cudnn_batch_norm", BatchNorm(Extras::kStatisticsAndReserve))
      .Writes(kRunning, "training")
      .Decompose(lowering::BatchNorm);
  batch_norm("_native_batch_norm_legit _native_batch_norm_legit_no_training",
             BatchNorm(Extras::kStatistics));
  batch_norm("_native_batch_norm_legit_functional", BatchNorm(Extras::kStatistics, false, true));
  batch_norm("_batch_norm_no_update", BatchNorm(Extras::kStatisticsAndReserve))
      .Decompose(lowering::BatchNorm);
  def("_batch_norm_with_update")
      .Shape(BatchNorm(Extras::kStatisticsAndReserve, true))
      .Work(BatchNormWork(true));
  def("_batch_norm_with_update_functional")
      .Shape(BatchNorm(Extras::kStatisticsAndReserve, true, true))
      .Work(BatchNormWork(true));
  def("_batch_norm_impl_index")
      .Is(Trait::kBatchNorm)
      .Writes(kRunning, "training")
      .Work(BatchNormWork());
  def("batch_norm_gather_stats batch_norm_gather_stats_with_counts batch_norm_update_stats")
      .Writes(kRunning);
}

}  // namespace

void DefineNormalization(Definitions& def) {
  constexpr std::string_view kSoftmax = "dim=None, _stacklevel=3, dtype=None";
  const auto softmax = [&](std::string_view names) {
    return def(names).Shape(Softmax).Work(SoftmaxWork);
  };
  softmax("softmax")
      .Synonyms("special_softmax")
      .Nn("Softmax", kSoftmax)
      .Layer("Softmax2d", "input; dim=-3")
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .Decompose(lowering::Softmax)
      .Evaluate(evaluation::Softmax);
  softmax("log_softmax")
      .Synonyms("special_log_softmax")
      .Nn("LogSoftmax", kSoftmax)
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .Decompose(lowering::LogSoftmax);
  softmax("_softmax").Is(Trait::kDenseResult).Evaluate(evaluation::Softmax);
  softmax("_log_softmax").Is(Trait::kDenseResult);
  softmax("_safe_softmax").Is(Trait::kDenseResult).Decompose(lowering::SafeSoftmax);
  softmax("softmin")
      .Signature("(Tensor self, int? dim, dtype=None) -> Tensor")
      .Nn("Softmin", kSoftmax)
      .Autocasts(Autocast::kNone, Autocast::kFloat32)
      .Decompose(lowering::Softmin);
  softmax("gumbel_softmax")
      .Signature("(Tensor logits, tau=1, hard=False, eps=1e-10, dim=-1) -> Tensor")
      .Functional("gumbel_softmax")
      .Random()
      .Autocasts(Autocast::kNone, Autocast::kFloat32);
  def("_softmax_backward_data")
      .Shape(SoftmaxBackward)
      .Work(SoftmaxWork)
      .Decompose(lowering::SoftmaxBackward);
  def("_log_softmax_backward_data")
      .Shape(SoftmaxBackward)
      .Work(SoftmaxWork)
      .Decompose(lowering::LogSoftmaxBackward);

  DefineBatchNorms(def);
  def("layer_norm")
      .Nn("LayerNorm", "normalized_shape, weight=None, bias=None, eps=1e-05")
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .Shape(LayerNorm)
      .Work(RowNormWork)
      .Decompose(lowering::LayerNorm);
  def("rms_norm")
      .Nn("RMSNorm", "normalized_shape, weight=None, eps=None")
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .Shape(RmsNorm)
      .Work(RowNormWork)
      .Decompose(lowering::RmsNorm);
  def("native_layer_norm").Shape(NativeLayerNorm).Work(RowNormWork);
  def("_fused_rms_norm").Shape(FusedRmsNorm).Work(RowNormWork).Decompose(lowering::RmsNorm);
  def("group_norm")
      .Nn("GroupNorm", "num_groups, weight=None, bias=None, eps=1e-05")
      .Is(Trait::kDenseResult, Trait::kKeepsRank)
      .Shape(GroupNorm)
      .Work(GroupNormWork)
      .Decompose(lowering::GroupNorm);
  def("native_group_norm").Shape(NativeGroupNorm).Work(GroupNormWork);
  def("native_layer_norm_backward native_group_norm_backward")
      .Shape(NormBackward)
      .Work(NormBackwardWork);
  def("native_batch_norm_backward batch_norm_backward")
      .Shape(NormBackward)
      .Work(NormBackwardWork)
      .Decompose(lowering::BatchNormBackward);

  def("normalize")
      .Signature("(Tensor self, float p=2.0, dim=1, float eps=1e-12) -> Tensor")
      .Functional("normalize")
      .Autocasts(Autocast::kNone, Autocast::kFloat32)
      .Shape(Rescale)
      .Work(RescaleWork)
      .Decompose(lowering::Normalize);
  def("local_response_norm")
      .NnOnly("LocalResponseNorm", "size, alpha=0.0001, beta=0.75, k=1.0")
      .Aliases("self")  // It returns an empty input as it is.
      .Autocasts(Autocast::kUnknown, Autocast::kFloat32)
      .Shape(Rescale)
      .Work(RescaleWork)
      .Decompose(lowering::LocalResponseNorm);
  def("renorm").Shape(Rescale).Work(RescaleWork).Decompose(lowering::Renormalize);
  def("_weight_norm").Shape(Rescale).Work(RescaleWork).Decompose(lowering::WeightNorm);
  def("_weight_norm_interface")
      .Shape(WeightNormInterface)
      .Work(RescaleWork)
      .Decompose(lowering::WeightNorm);
}

}  // namespace fxir::internal::inference
