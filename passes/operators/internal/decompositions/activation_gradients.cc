// The gradients of activation functions. Each takes the result's gradient, and then mostly the
// input of the forward call.

#include <limits>
#include <numbers>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/activations.h"
#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

Term Chain(Context& call, const Term& derivative) {
  return call.AsResult(Operand(call, 0) * derivative);
}

Term ZeroWhere(Context& call, const Term& is_flat) {
  return call.AsResult(Where(is_flat, 0, call[0]));
}

Term Conjugate(const Term& x) { return IsComplex(x.dtype()) ? x.Emit("conj_physical") : x; }

}  // namespace

Arg EluBackward(Context& call) {
  const Term x = Operand(call, "self_or_result");
  const double scale = call["scale"].as_double();
  const double height = call["alpha"].as_double() * scale;
  const Term rate = call["input_scale"];
  const Term curve = call.Flag("is_result") ? x + height : Exp(Times(x, rate)) * height;
  return Chain(call, Where(x <= 0, Times(curve, rate), scale));
}

Arg GeluBackward(Context& call) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  const Term x = Operand(call, 1);
  const Term square = x * x;
  if (call.Text("approximate") != "tanh") {
    const Term distribution = ((x * (1 / sqrt2)).Emit("erf") + 1) * 0.5;
    return Chain(call, distribution + x * Exp(square * -0.5) * (inv_sqrtpi / sqrt2));
  }
  constexpr double kLinear = sqrt2 * inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kLinear;
  const Term curve = (x * (square * kCubic + kLinear)).Emit("tanh");
  const Term slope = (1 - curve * curve) * (square * (3 * kCubic) + kLinear);
  return Chain(call, (curve + 1 + x * slope) * 0.5);
}

Arg GluBackward(Context& call) {
  const Int dim = call.Number("dim");
  const Dim half = call[0].size(dim);
  const std::vector<Term> halves =
      Operand(call, 1).Emit("split_with_sizes", {Sizes{half, half}, dim}).items();
  const Term gate = Sigmoid(halves[1]);
  const Term gated = Operand(call, 0) * gate;
  return call.AsResult(Concat({gated, gated * (1 - gate) * halves[0]}, dim));
}

Arg HardsigmoidBackward(Context& call) { return ZeroUnless(Abs(call[1]) < 3, call[0] / 6); }

Arg HardswishBackward(Context& call) {
  const Term gradient = Operand(call, 0);
  const Term x = Operand(call, 1);
  return call.AsResult(Where(x <= -3, 0, Where(x < 3, gradient * (x / 3 + 0.5), gradient)));
}

Arg HardtanhBackward(Context& call) {
  const Term x = Operand(call, 1);
  return ZeroWhere(call, (x <= call["min_val"]) | (x >= call["max_val"]));
}

Arg LeakyReluBackward(Context& call) {
  return Where(call[1] > 0, call[0], call[0] * call["negative_slope"]);
}

Arg LogSigmoidBackward(Context& call) { return Chain(call, Sigmoid(-Operand(call, 1))); }

Arg LogitBackward(Context& call) {
  const Term x = Operand(call, 1);
  const double eps = call.Has("eps") ? call["eps"].as_double() : -1;
  const double margin = eps < 0 ? 0 : eps;
  const double outside = eps < 0 ? std::numeric_limits<double>::quiet_NaN() : 0;
  const Term is_inside = (x >= margin) & (x <= 1 - margin);
  return call.AsResult(Where(is_inside, Operand(call, 0) / (x * (1 - x)), outside));
}

Arg MishBackward(Context& call) {
  const Term x = Operand(call, 1);
  const Term curve = x.Emit("softplus").Emit("tanh");
  return Chain(call, curve + x * Sigmoid(x) * (1 - curve * curve));
}

Arg PreluKernelBackward(Context& call) {
  const Term gradient = call[0];
  const Term is_positive = call[1] > 0;
  return TupleOf({Where(is_positive, gradient, gradient * call["weight"]),
                  Where(is_positive, 0, gradient * call[1])});
}

Arg ShrinkBackward(Context& call) { return ZeroWhere(call, Abs(call[1]) <= call["lambd"]); }

Arg SigmoidBackward(Context& call) {
  const Term y = Operand(call, "output");
  return Chain(call, Conjugate(y * (1 - y)));
}

Arg SiluBackward(Context& call) {
  const Term x = Operand(call, 1);
  const Term gate = Sigmoid(x);
  return Chain(call, Conjugate(gate * (1 + x * (1 - gate))));
}

Arg SoftplusBackward(Context& call) {
  const Term scaled = Times(Operand(call, 1), call["beta"]);
  return Chain(call, Where(scaled > call["threshold"], 1, Sigmoid(scaled)));
}

Arg TanhBackward(Context& call) {
  const Term y = Operand(call, "output");
  return Chain(call, Conjugate(1 - y * y));
}

Arg ThresholdBackward(Context& call) {
  return ZeroWhere(call, Widened(call[1]) <= call["threshold"]);
}

}  // namespace fxir::internal::lowering
