#include "fxir/passes/operators/internal/decompositions/activations.h"

#include <cmath>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

constexpr double kSeluAlpha = 1.6732632423543772848;
constexpr double kSeluScale = 1.0507009873554804934;

// The logarithm of the sigmoid, and the exponential in it, which cannot overflow.
std::pair<Term, Term> LogSigmoidParts(const Term& x) {
  const Term decay = Exp(-Abs(x));
  return {x.Emit("minimum", {AsTensor(x, 0, x.dtype())}) - Log1p(decay), decay};
}

}  // namespace

Arg Celu(Context& call) {
  const double alpha = call["alpha"].as_double();
  if (alpha == 0) GiveUp("its alpha is 0");
  return call[0].Emit("elu", {alpha, 1, 1 / alpha});
}

Arg Glu(Context& call) {
  const Term x = Operand(call, 0);
  const Int dim = call.Number("dim");
  const Dim half = x.size(dim) / 2;
  const std::vector<Term> halves = x.Emit("split_with_sizes", {Sizes{half, half}, dim}).items();
  return call.AsResult(halves[0] * Sigmoid(halves[1]));
}

Arg Hardshrink(Context& call) { return Where(Abs(call[0]) <= call["lambd"], 0, call[0]); }

Arg Hardsigmoid(Context& call) { return call.AsResult(Clamp(Operand(call, 0) + 3, 0, 6) / 6); }

Arg Hardswish(Context& call) {
  const Term x = Operand(call, 0);
  return call.AsResult(x * Clamp(x + 3, 0, 6) / 6);
}

Arg LogSigmoid(Context& call) { return call.AsResult(LogSigmoidParts(Operand(call, 0)).first); }

// Only the kernel for a CPU saves anything for the gradient.
Arg LogSigmoidForward(Context& call) {
  const Term x = call[0];
  const auto [result, decay] = LogSigmoidParts(Widened(x));
  const Term saved = x.shape().is_on_cpu() ? decay : Full(x, {0}, 0, x.dtype());
  return TupleOf({Cast(result, x.dtype()), Cast(saved, x.dtype())});
}

Arg Mish(Context& call) {
  const Term x = Operand(call, 0);
  return call.AsResult(x * x.Emit("softplus").Emit("tanh"));
}

// There is one slope for each channel, or one for all.
Arg Prelu(Context& call) {
  const Term x = call[0];
  const Term slopes =
      x.rank() < 2 ? Reshape(call["weight"], {}) : Along(call["weight"], 1, x.rank());
  return x.Emit("_prelu_kernel", {slopes});
}

Arg PreluKernel(Context& call) { return Where(call[0] > 0, call[0], call["weight"] * call[0]); }

// The functional form also returns the slopes that it drew.
Arg RandomRelu(Context& call) {
  const Term x = call[0];
  const double lower = call["lower"].as_double();
  const double upper = call["upper"].as_double();
  if (!call.Flag("training")) {
    const Term result = x.Emit("leaky_relu", {(lower + upper) / 2});
    return call.Has("noise") ? TupleOf({result, call["noise"].Emit("clone")}) : result;
  }
  if (call.Has("generator")) GiveUp("it draws from a generator of its own");
  const Term slopes = Where(x <= 0, x.Emit("rand_like") * (upper - lower) + lower, 1);
  return call.Has("noise") ? TupleOf({x * slopes, slopes}) : x * slopes;
}

Arg Relu6(Context& call) { return call[0].Emit("hardtanh", {0, 6}); }

Arg Selu(Context& call) { return call[0].Emit("elu", {kSeluAlpha, kSeluScale}); }

Arg Silu(Context& call) {
  const Term x = Operand(call, 0);
  return call.AsResult(x * Sigmoid(x));
}

// The branch that is not taken must stay finite too, or the gradient would be NaN.
Arg Softplus(Context& call) {
  const Term x = Operand(call, 0);
  const Term beta = call["beta"];
  const Term scaled = Times(x, beta);
  const Term curve = Log1p(Exp(Clamp(scaled, {}, call["threshold"])));
  return call.AsResult(Where(scaled > call["threshold"], x, beta.Is(1) ? curve : curve / beta));
}

Arg Softshrink(Context& call) {
  const Term x = Operand(call, 0);
  const double bound = call["lambd"].as_double();
  return call.AsResult(x - Clamp(x, -bound, bound));
}

// Both numbers are converted to the input's dtype, also if that is an integer's.
Arg Threshold(Context& call) {
  const Term x = call[0];
  const Term is_low = Widened(x) <= TensorOperand(call, "threshold");
  return Where(is_low, AsTensor(x, call["value"], x.dtype()), x);
}

// ---- Dropout.

namespace {

// 0 outside training.
double DropRate(Context& call) {
  const Term p = call["p"];
  if (!call.Flag(call.Either({"train", "training"}))) return 0;
  if (!(p.as_double() >= 0 && p.as_double() <= 1)) GiveUp("its probability is not from 0 to 1");
  return p.as_double();
}

// A tuple of factors, 0 or 1 / (1 - p), and of whether each is kept. They vary in the first
// `varying` dimensions of `x`. These are the very draws that eager torch makes.
Term DrawMask(const Term& x, size_t varying, double p) {
  Sizes sizes = Part(x.sizes(), 0, varying);
  sizes.resize(x.rank(), 1);
  const Term ones = varying >= x.rank() ? FullLike(x, 1) : Full(x, sizes, 1, x.dtype());
  return ones.Emit("native_dropout", {p, true});
}

Term DropGroups(Context& call, size_t varying) {
  const double p = DropRate(call);
  return p == 0 ? call[0] : call[0] * (p == 1 ? Term(0) : DrawMask(call[0], varying, p)[0]);
}

// A dropped element takes the least value of SELU. Then the mean and variance are restored.
Term DropToSaturation(Context& call, size_t varying) {
  const double p = DropRate(call);
  if (p == 0 || p == 1) return DropGroups(call, varying);
  const double least = -kSeluAlpha * kSeluScale;
  const double scale = 1 / std::sqrt((least * least * p + 1) * (1 - p));
  const Term x = Operand(call, 0);
  const Term kept = Cast(DrawMask(x, varying, p)[1], x.dtype());
  return call.AsResult((x * kept + (1 - p - kept) * least) * scale);
}

}  // namespace

Arg Dropout(Context& call) {
  const double p = DropRate(call);
  return p == 0 || p == 1 ? DropGroups(call, 0) : call[0].Emit("native_dropout", {p, true})[0];
}

Arg AlphaDropout(Context& call) { return DropToSaturation(call, inference::kMaxRank); }
Arg FeatureDropout(Context& call) { return DropGroups(call, 2); }
Arg FeatureAlphaDropout(Context& call) { return DropToSaturation(call, 2); }

BuiltinDecomposition ChannelDropout(size_t batch_rank) {
  return [=](Context& call) -> Arg {
    return DropGroups(call, DropRate(call) == 0 || call[0].rank() == batch_rank ? 2 : 1);
  };
}

Arg StochasticDepth(Context& call) { return DropGroups(call, call.Text("mode") == "row" ? 1 : 0); }

}  // namespace fxir::internal::lowering
