#include "fxir/passes/operators/internal/decompositions/normalization.h"

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

Axes AllBut(size_t rank, size_t axis) {
  Axes axes = AllAxes(rank);
  if (axis < rank) axes.erase(axes.begin() + axis);
  return axes;
}

// Over no axes it reduces nothing.
Term NormOver(const Term& x, const Term& order, const Axes& axes) {
  return axes.empty() ? Abs(x) : x.Emit("linalg_vector_norm", {order, axes, true});
}

// The momentum of a layer may be None, and matters only to running statistics.
Term Momentum(Context& call) { return call.Has("momentum") ? call["momentum"] : 0.0; }

// Batch norm in training, spelled out.
Term NormalizedByBatch(Context& call, const Term& eps) {
  const Term x = Widened(call[0]);
  const Axes axes = AllBut(x.rank(), 1);
  const Term centered = x - Mean(x, axes, true);
  Term result = centered * (Mean(centered * centered, axes, true) + eps).Emit("rsqrt");
  if (call.Has("weight")) result = result * Along(call["weight"], 1, x.rank());
  if (call.Has("bias")) result = result + Along(call["bias"], 1, x.rank());
  return Cast(result, call[0].dtype());
}

}  // namespace

Arg BatchNorm(Context& call) {
  const Term x = call[0];
  const bool gives_statistics = call.result_value().is_sequence();
  if (!gives_statistics && x.shape().numel().Is(0)) return x;
  const Term eps = call[call.Either({"eps", "epsilon"})];
  // In training, ATen's kernel refuses the empty input that the function accepts.
  const auto may_be_zero = [&](const Dim& size) { return !call.ProveAtMost(1, size); };
  if (!gives_statistics && call.Flag("training") && std::ranges::any_of(x.sizes(), may_be_zero)) {
    return NormalizedByBatch(call, eps);
  }
  const Term all = call.Flag("training")
                       ? x.Emit("_native_batch_norm_legit.no_stats",
                                {call["weight"], call["bias"], true, Momentum(call), eps})
                       : x.Emit("_native_batch_norm_legit_no_training",
                                {call["weight"], call["bias"], call["running_mean"],
                                 call["running_var"], Momentum(call), eps});
  if (!gives_statistics) return all[0];
  if (call.result_value().items().size() == 3) return all;
  std::vector<Term> results = all.items();
  results.push_back(Full(x, {0}, 0, DType::kUInt8));  // cuDNN's reserve.
  return TupleOf(results);
}

Arg BatchNormBackward(Context& call) {
  const Term x = Widened(call["self"]);
  const Term gradient = Widened(call[0]);
  const auto of_channels = [&](const char* name) {
    return Along(Widened(call[name]), 1, x.rank());
  };
  const bool trains = call.Flag(call.Either({"train", "update"}));
  const Term rstd = trains ? of_channels(call.Takes("save_invstd") ? "save_invstd" : "save_var")
                           : (of_channels("running_var") + call["eps"]).Emit("rsqrt");
  const Term normalized = (x - of_channels(trains ? "save_mean" : "running_mean")) * rstd;
  const Axes axes = AllBut(x.rank(), 1);
  const Term of_bias = Sum(gradient, axes);
  const Term of_weight = Sum(gradient * normalized, axes);

  Term of_input = gradient;
  if (trains) {
    const Dim count = x.size(0) * Product(Part(x.sizes(), 2));
    of_input = of_input - Along(of_bias / count, 1, x.rank());
    of_input = of_input - normalized * Along(of_weight / count, 1, x.rank());
  }
  of_input = of_input * (call.Has("weight") ? rstd * of_channels("weight") : rstd);
  return Masked(call, {of_input, of_weight, of_bias});
}

bool LacksBatch(const Context& call) {
  const Module* layer = call.call().module();
  return layer != nullptr && call.Takes("use_input_stats") &&
         layer->type().str().ends_with(Cat(call.Tensor().rank() - 1, "d"));
}

// Each channel of each sample is a channel of one batch norm.
Arg InstanceNorm(Context& call) {
  const Term x = LacksBatch(call) ? Unsqueeze(call[0], 0) : call[0];
  if (!call.Flag("use_input_stats")) {
    const Term result = call.Forward(
        "batch_norm", {{"self", x}, {"training", false}, {"momentum", Momentum(call)}});
    return Reshape(result, call.result().sizes);
  }
  const auto repeated = [&](const char* name) {
    return call.Has(name) ? call[name].Emit("repeat", {Sizes{x.size(0)}}) : Term();
  };
  const Term result = Reshape(x, Join({1, x.size(0) * x.size(1)}, Part(x.sizes(), 2)))
                          .Emit("batch_norm", {repeated("weight"),
                                               repeated("bias"),
                                               {},
                                               {},
                                               true,
                                               Momentum(call),
                                               call["eps"],
                                               false});
  return Reshape(result, call.result().sizes);
}

Arg LayerNorm(Context& call) { return call.Forward("native_layer_norm")[0]; }

Arg GroupNorm(Context& call) {
  const Term x = call[0];
  return Contiguous(x).Emit("native_group_norm",
                            {call["weight"], call["bias"], x.size(0), x.size(1),
                             Product(Part(x.sizes(), 2)), call["num_groups"], call["eps"]})[0];
}

Arg RmsNorm(Context& call) {
  const Term x = Widened(call[0]);
  const Axes all = AllAxes(x.rank());
  const Axes axes(all.end() - call.SizeList("normalized_shape").size(), all.end());
  const double least = inference::RealOf(x.dtype()) == DType::kFloat64
                           ? std::numeric_limits<double>::epsilon()
                           : std::numeric_limits<float>::epsilon();
  const Term rstd =
      (Mean(Pow(x, 2), axes, true) + (call.Has("eps") ? call["eps"] : least)).Emit("rsqrt");
  const Term result = Cast(Times(x * rstd, call["weight"]), call[0].dtype());
  return call.result_value().is_sequence() ? TupleOf({result, rstd}) : result;
}

// ---- Dividing by a norm.

Arg Normalize(Context& call) {
  const Term norm = call[0].Emit("linalg_vector_norm", {call["p"], call["dim"], true});
  return call[0] / Clamp(norm, call["eps"]);
}

Arg LocalResponseNorm(Context& call) {
  const Term x = call[0];
  if (x.shape().numel().Is(0)) return x;
  const Dim size = call.Size("size");
  const Term means = Reshape(x * x, {x.size(0), 1, x.size(1), Product(Part(x.sizes(), 2))})
                         .Emit("constant_pad_nd", {Sizes{0, 0, size / 2, (size - 1) / 2}})
                         .Emit("avg_pool2d", {Sizes{size, 1}, Sizes{1, 1}});
  return x / Pow(Reshape(means, x.sizes()) * call["alpha"] + call["k"], call["beta"]);
}

Arg Renormalize(Context& call) {
  const Term x = Widened(call[0]);
  const Term most = call["maxnorm"];
  const Term norm = NormOver(x, call["p"], AllBut(x.rank(), x.shape().Axis(call.Number("dim"))));
  return call.AsResult(x * Where(norm > most, most / (norm + 1e-7), 1));
}

// A `dim` of -1 asks for the norm of the whole weight.
Arg WeightNorm(Context& call) {
  const Term v = Widened(call["v"]);
  const Int dim = call.Number("dim");
  const Term norm = NormOver(v, 2, AllBut(v.rank(), dim == -1 ? v.rank() : v.shape().Axis(dim)));
  const Term weight = Cast(v * (call["g"] / norm), call["v"].dtype());
  if (!call.result_value().is_sequence()) return weight;
  return TupleOf({weight, Reshape(norm, call.result(1).sizes)});
}

}  // namespace fxir::internal::lowering
