#include "fxir/passes/operators/internal/decompositions/losses.h"

#include <cstdint>
#include <numbers>
#include <string>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// The first three have ATen's numbers.
enum class Reduction : uint8_t { kNone, kMean, kSum, kBatchMean };

Reduction ReductionOf(const Context& call) {
  // These deprecated flags override `reduction`.
  if (call.Has("size_average") || call.Has("reduce")) {
    if (call.Number("reduce", 1) == 0) return Reduction::kNone;
    return call.Number("size_average", 1) != 0 ? Reduction::kMean : Reduction::kSum;
  }
  const std::string name = call.Text("reduction");
  const Int number = name.empty() ? call.Number("reduction") : -1;
  if (name == "none" || number == 0) return Reduction::kNone;
  if (name == "mean" || name == "elementwise_mean" || number == 1) return Reduction::kMean;
  if (name == "sum" || number == 2) return Reduction::kSum;
  if (name == "batchmean") return Reduction::kBatchMean;
  GiveUp("its reduction is none of torch's");
}

Term Total(const Term& x) { return Sum(x, AllAxes(x.rank())); }

// `each` has the loss of each element or sample. With `weights`, the mean divides by their sum.
Term Reduce(Context& call, const Term& each, const Term& weights = {}) {
  if (call[0].dtype() == DType::kUInt8) GiveUp("its differences wrap around in uint8");
  const Reduction reduction = ReductionOf(call);
  Term result = each;
  if (reduction == Reduction::kMean) {
    result = weights.is_none() ? each.Emit("mean.default") : Total(each) / Total(weights);
  } else if (reduction != Reduction::kNone) {
    result = Total(each);
    if (reduction == Reduction::kBatchMean) result = result / call[0].size(0);
  }
  return Cast(result, (call.result_value().is_sequence() ? call.result(0) : call.result()).dtype);
}

// The input less the target, which may be complex.
Term ErrorOf(Context& call) {
  const DType dtype = ResultType({call["self"], call["target"]});
  return Widened(Cast(call["self"], dtype)) - Widened(Cast(call["target"], dtype));
}

// A parabola up to `bend`, and then a line with a slope of `bend`.
Term HuberOf(Context& call, double bend) {
  const Term error = Abs(ErrorOf(call));
  return Where(error < bend, error * error * 0.5, (error - bend / 2) * bend);
}

// The gradient by the input, given the derivative of each element's loss.
Term Chain(Context& call, const Term& derivative) {
  const Term gradient = derivative * Operand(call, 0);
  const bool is_mean = ReductionOf(call) == Reduction::kMean;
  return call.AsResult(is_mean ? gradient / call["self"].shape().numel() : gradient);
}

// The class of each sample, for scores that have the classes in their second dimension.
struct Labels {
  Labels(Context& call, const Term& scores) : axis(scores.rank() > 1 ? 1 : 0) {
    const Term given = Cast(call["target"], DType::kInt64);
    const Term target = scores.rank() > 1 ? given : Reshape(given, {});
    counts = Ne(target, call["ignore_index"]);
    const Term classes = ZeroUnless(counts, target);
    index = Unsqueeze(classes, axis);
    if (call.Has("weight"))
      weight = Operand(call, "weight").Emit("index.Tensor", {ListOf({classes})});
  }

  Term LossOf(const Term& log_probabilities) const {
    const Term picked = Squeeze(log_probabilities.Emit("gather", {axis, index}), axis);
    return ZeroUnless(counts, Times(-picked, weight));
  }
  // Of each sample in the mean.
  Term Weights() const { return weight.is_none() ? counts : ZeroUnless(counts, weight); }

  size_t axis;
  Term counts;  // False for a sample that is ignored.
  Term index;   // Along `axis`.
  Term weight;  // Or None.
};

Term AsRows(const Term& x) { return x.rank() == 2 ? x : Reshape(x, {1, x.shape().numel()}); }

}  // namespace

// ---- Element by element.

Arg AbsoluteError(Context& call) {
  return Reduce(call, Times(Abs(ErrorOf(call)), call["weight"]), call["weight"]);
}

Arg SquaredError(Context& call) {
  return Reduce(call, Times(Pow(ErrorOf(call), 2), call["weight"]), call["weight"]);
}

Arg SmoothAbsoluteError(Context& call) {
  const double beta = call["beta"].as_double();
  return beta == 0 ? AbsoluteError(call) : Reduce(call, Times(HuberOf(call, beta), 1 / beta)).arg();
}

Arg Huber(Context& call) {
  return Reduce(call, Times(HuberOf(call, call["delta"].as_double()), call["weight"]));
}

Arg Divergence(Context& call) {
  const Term x = Operand(call, 0);
  const Term target = Operand(call, "target");
  return Reduce(call, call.Flag("log_target") ? Exp(target) * (target - x)
                                              : target.Emit("xlogy", {target}) - target * x);
}

Arg SoftMargin(Context& call) {
  return Reduce(call, Log1p(Exp(-Operand(call, 0) * Operand(call, "target"))));
}

// The logarithms are bounded, so that a probability of 0 or 1 has a finite loss.
Arg BinaryCrossEntropy(Context& call) {
  const Term x = Operand(call, 0);
  const Term target = Operand(call, "target");
  const Term each = (target - 1) * Clamp(Log1p(-x), -100) - target * Clamp(Log(x), -100);
  return Reduce(call, Times(each, call["weight"]));
}

Arg BinaryCrossEntropyOfLogits(Context& call) {
  RequireReal(call["target"]);
  const Term x = Operand(call, 0);
  const Term target = Operand(call, "target");
  Term log_probability = x.Emit("log_sigmoid");
  if (call.Has("pos_weight")) {
    log_probability = log_probability * ((Operand(call, "pos_weight") - 1) * target + 1);
  }
  return Reduce(call, Times((1 - target) * x - log_probability, call["weight"]));
}

// The full loss has the logarithm of the target's factorial, by Stirling's formula.
Arg Poisson(Context& call) {
  const Term x = Operand(call, 0);
  const Term target = Operand(call, "target");
  const Term each =
      call.Flag("log_input") ? Exp(x) - target * x : x - target * Log(x + call["eps"]);
  if (!call.Flag("full")) return Reduce(call, each);
  const Term stirling = target * Log(target) - target + Log(target * (2 * std::numbers::pi)) * 0.5;
  return Reduce(call, each + Where(target <= 1, 0, stirling));
}

Arg HingeEmbedding(Context& call) {
  const Term x = Operand(call, 0);
  const Term apart = ZeroUnless(Ne(call["target"], 1), Clamp(call["margin"] - x, 0));
  return Reduce(call, apart + ZeroUnless(Ne(call["target"], -1), x));
}

Arg MarginRanking(Context& call) {
  const Term lead = Operand(call, "target") * (Operand(call, 0) - Operand(call, 1));
  return Reduce(call, Clamp(call["margin"] - lead, 0));
}

Arg CosineEmbedding(Context& call) {
  constexpr double kEpsilon = 1e-12;
  const Term a = Operand(call, 0);
  const Term b = Operand(call, 1);
  const Term target = call["target"];
  const auto dot = [&](const Term& x, const Term& y) { return Sum(x * y, {target.rank()}); };
  const Term cosine = dot(a, b) / Sqrt((dot(a, a) + kEpsilon) * (dot(b, b) + kEpsilon));
  const Term apart = ZeroUnless(Eq(target, -1), Clamp(cosine - call["margin"], 0));
  return Reduce(call, apart + ZeroUnless(Eq(target, 1), 1 - cosine));
}

Arg TripletMargin(Context& call) {
  const auto distance = [&](size_t a, size_t b) {
    return Widened(call[a].Emit("pairwise_distance", {call[b], call["p"], call["eps"]}));
  };
  const Term far = distance(0, 2);
  const Term nearest = call.Flag("swap") ? far.Emit("minimum", {distance(1, 2)}) : far;
  return Reduce(call, Clamp(distance(0, 1) + call["margin"] - nearest, 0));
}

// ---- Over classes.

// The kernel also returns the sum of the weights, or 0 for a batch that it does not reduce.
Arg NegativeLogLikelihood(Context& call) {
  const Term x = Operand(call, 0);
  const Labels labels(call, x);
  const Term loss = Reduce(call, labels.LossOf(x), labels.Weights());
  if (!call.result_value().is_sequence()) return loss;
  const bool is_unreduced = ReductionOf(call) == Reduction::kNone && x.rank() > 1;
  return TupleOf({loss, is_unreduced ? Full(x, {}, 0, loss.dtype())
                                     : Cast(Total(labels.Weights()), loss.dtype())});
}

// Smoothing moves a share of each target to the uniform distribution.
Arg CrossEntropy(Context& call) {
  const size_t axis = call[0].rank() > 1 ? 1 : 0;
  const Term logs = Operand(call, 0).Emit("_log_softmax", {axis, false});
  const Term weighted =
      call.Has("weight") ? logs * Along(Operand(call, "weight"), axis, logs.rank()) : logs;
  const double smoothing = call["label_smoothing"].as_double();
  if (IsFloating(call["target"].dtype())) {
    Term target = Operand(call, "target");
    if (smoothing > 0) {
      target = target * (1 - smoothing) + AsTensor(logs, smoothing, logs.dtype()) / logs.size(axis);
    }
    const Term each = -Sum(weighted * target, {axis});
    if (ReductionOf(call) != Reduction::kMean || call.ProveUnequal(logs.size(axis), 0)) {
      return Reduce(call, each);
    }
    // Without classes, the mean is NaN however many samples there are.
    return call.AsResult(Total(each) / logs.shape().numel() * logs.size(axis));
  }
  const Labels labels(call, logs);
  Term each = labels.LossOf(logs);
  if (smoothing > 0) {
    each = each * (1 - smoothing) - ZeroUnless(labels.counts, Mean(weighted, {axis})) * smoothing;
  }
  return Reduce(call, each, labels.Weights());
}

Arg MultiMargin(Context& call) {
  const Term x = AsRows(Operand(call, 0));
  const Term target = Reshape(call["target"], {x.size(0), 1});
  const Term shortfall = x - x.Emit("gather", {1, target}) + call["margin"];
  const Term counts = (shortfall > 0) & Ne(Arange(x, 0, x.size(1)), target);
  Term terms = call["p"].Is(1) ? shortfall : shortfall * shortfall;
  if (call.Has("weight"))
    terms = terms * Operand(call, "weight").Emit("index.Tensor", {ListOf({target})});
  return Reduce(call, Reshape(Mean(ZeroUnless(counts, terms), {1}), call["target"].sizes()));
}

// A row of the target lists its labels up to the first negative one. Each label is compared with
// each class that is none. The kernel also returns which classes are labels.
Arg MultiLabelMargin(Context& call) {
  const Term x = AsRows(Operand(call, 0));
  const Term target = AsRows(call["target"]);
  const Term is_listed = Eq((target < 0).Emit("cumsum", {1}), 0);
  const Term labels = ZeroUnless(is_listed, target);
  const Term times_listed =
      FullLike(labels, 0).Emit("scatter_add", {1, labels, Cast(is_listed, DType::kInt64)});
  const Term is_label = times_listed > 0;
  const Term shortfall = 1 - Unsqueeze(x.Emit("gather", {1, labels}), 2) + Unsqueeze(x, 1);
  const Term counts = (shortfall > 0) & Unsqueeze(is_listed, 2) & Unsqueeze(Not(is_label), 1);
  const Term each = Sum(ZeroUnless(counts, shortfall), {1, 2}) / x.size(1);
  const Term loss = Reduce(call, Reshape(each, Part(call[0].sizes(), 0, -1)));
  if (!call.result_value().is_sequence()) return loss;
  return TupleOf({loss, Reshape(Cast(is_label, loss.dtype()), call["target"].sizes())});
}

Arg MultiLabelSoftMargin(Context& call) {
  RequireReal(call["target"]);
  const Term x = Operand(call, 0);
  const Term target = Operand(call, "target");
  const Term each = (target - 1) * (-x).Emit("log_sigmoid") - target * x.Emit("log_sigmoid");
  return Reduce(call, Sum(Times(each, call["weight"]), {x.rank() - 1}) / x.size(-1));
}

// ---- Gradients.

Arg SquaredErrorBackward(Context& call) { return Chain(call, ErrorOf(call) * 2); }

Arg SmoothAbsoluteErrorBackward(Context& call) {
  const double beta = call["beta"].as_double();
  const Term error = ErrorOf(call);
  return Chain(call, beta == 0 ? error.Emit("sign") : Clamp(error / beta, -1, 1));
}

Arg HuberBackward(Context& call) {
  const double delta = call["delta"].as_double();
  return Chain(call, Clamp(ErrorOf(call), -delta, delta));
}

Arg SoftMarginBackward(Context& call) {
  const Term opposite = -Operand(call, "target");
  return Chain(call, opposite * Sigmoid(opposite * Operand(call, "self")));
}

Arg BinaryCrossEntropyBackward(Context& call) {
  const Term x = Operand(call, "self");
  return Chain(call, Times(ErrorOf(call) / Clamp(x * (1 - x), 1e-12), call["weight"]));
}

Arg NegativeLogLikelihoodBackward(Context& call) {
  const Term x = call["self"];
  const Labels labels(call, x);
  Term gradient = Operand(call, 0);
  if (ReductionOf(call) == Reduction::kMean) gradient = gradient / Operand(call, "total_weight");
  const Term each = call.AsResult(ZeroUnless(labels.counts, Times(-gradient, labels.weight)));
  return FullLike(x, 0).Emit("scatter.src",
                             {labels.axis, labels.index, Reshape(each, labels.index.sizes())});
}

}  // namespace fxir::internal::lowering
