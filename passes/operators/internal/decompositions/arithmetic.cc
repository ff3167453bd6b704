#include "fxir/passes/operators/internal/decompositions/arithmetic.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

Term Truths(const Term& like, bool value) {
  return like.Emit("full_like", {value}, {{"dtype", DType::kBool}});
}

double LargestFinite(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 0x1.ffcp15;
    case DType::kBFloat16:
      return 0x1.fep127;
    case DType::kFloat32:
      return std::numeric_limits<float>::max();
    case DType::kFloat64:
      return std::numeric_limits<double>::max();
    default:
      GiveUp("core ATen has no arithmetic on ", DTypeName(dtype));
  }
}

// The factor `value` of an integer's product is an integer too.
Term ScaledFirstFactor(Context& call) {
  Term factor = Operand(call, "tensor1");
  if (call["value"].Is(1)) return factor;
  return factor * (IsInexact(factor.dtype()) ? call["value"] : TensorOperand(call, "value"));
}

}  // namespace

BuiltinDecomposition SameAs(std::string_view name) {
  return [=](Context& call) -> Arg { return call.Forward(name); };
}

BuiltinDecomposition InOrder(std::string_view name) {
  return [=](Context& call) -> Arg {
    std::vector<Term> args;
    for (size_t i = 0; i < call.call().num_args(); ++i) args.push_back(call[i]);
    return call.Emit(name, args);
  };
}

Arg WithTensorFirst(Context& call) {
  if (call.IsTensor(0)) GiveUp("no overload of core ATen takes its arguments");
  return AsTensor(call[1], call[0], call.result().dtype).Emit(call.name(), {call[1]});
}

// ---- Arithmetic.

Arg AddProduct(Context& call) {
  return call.AsResult(Operand(call, 0) + ScaledFirstFactor(call) * Operand(call, "tensor2"));
}

Arg AddQuotient(Context& call) {
  return call.AsResult(Operand(call, 0) + ScaledFirstFactor(call) / Operand(call, "tensor2"));
}

Arg ClampOneSide(Context& call) {
  if (call.result().dtype != DType::kBool) return call.Forward("clamp");
  const Term bound = TensorOperand(call, 1);  // `clamp` takes no booleans.
  return call[0].Emit(call.Has("min") ? "maximum" : "minimum", {bound});
}

Arg FloatPower(Context& call) { return call.Emit("pow", {Operand(call, 0), Operand(call, 1)}); }

Arg FloorDivide(Context& call) { return call.Emit("div.Tensor_mode", {call[0], call[1], "floor"}); }

Arg Frac(Context& call) { return call[0] - call[0].Emit("trunc"); }

// An integer's power of 2 may overflow where the product does not, so it is applied in thirds.
// Beyond the bound, any finite input gives zero or infinity.
Arg Ldexp(Context& call) {
  const Term x = Operand(call, 0);
  const Term exponent = Operand(call, 1);
  if (IsInexact(call[1].dtype()) || !IsFloating(call[0].dtype())) {
    return call.AsResult(x * call.Emit("pow.Scalar", {2.0, Widened(call[1])}));
  }
  const int bound = x.dtype() == DType::kFloat64 ? 3000 : 360;
  const Term bounded = Clamp(exponent, -bound, bound);
  const Term third = (bounded / 3).Emit("trunc");
  const Term factor = call.Emit("pow.Scalar", {2.0, third});
  return call.AsResult(x * factor * factor * call.Emit("pow.Scalar", {2.0, bounded - third * 2}));
}

// It starts from the nearer end, so that both ends are met exactly.
Arg Lerp(Context& call) {
  const Term start = Operand(call, 0);
  const Term end = Operand(call, "end");
  const Term span = end - start;
  if (const Arg given = call["weight"]; given.is_float() || given.is_int()) {
    const double weight = call["weight"].as_double();
    return call.AsResult(std::abs(weight) < 0.5 ? start + span * weight
                                                : end + span * (weight - 1));
  }
  const Term weight = TensorOperand(call, "weight");
  const Term is_near_start = Abs(weight) < 0.5;
  const Term step = Where(is_near_start, weight, weight - 1);
  return call.AsResult(Where(is_near_start, start, end) + span * step);
}

Arg MultiplyAdd(Context& call) { return call[0] * call[1] + call[2]; }

Arg PrimitiveDivide(Context& call) {
  if (IsInexact(call.result().dtype)) return call[0] / call[1];
  return call.Emit("div.Tensor_mode", {call[0], call[1], "trunc"});
}

Arg ReverseSubtract(Context& call) {
  return call.Emit("sub.Tensor", {call[1], call[0], call["alpha"]});
}

Arg RoundToDecimals(Context& call) {
  const Int decimals = call.Number("decimals", 0);
  if (decimals == 0) return call[0].Emit("round.default");
  if (!IsFloating(call[0].dtype())) GiveUp("it rounds integers to decimals");
  const Term x = Operand(call, 0);
  const double power = std::pow(10.0, std::abs(decimals.real()));
  return call.AsResult(decimals > 0 ? (x * power).Emit("round.default") / power
                                    : (x / power).Emit("round.default") * power);
}

Arg Square(Context& call) { return Pow(call[0], 2); }

Arg Unchanged(Context& call) { return call[0]; }

Arg PhysicalConjugate(Context& call) {
  return IsComplex(call[0].dtype()) ? call[0].Emit("_conj_physical") : call[0];
}

BuiltinDecomposition Scale(double factor) {
  return [=](Context& call) -> Arg { return call[0] * factor; };
}

Arg DropoutBackward(Context& call) {
  return call.AsResult(Operand(call, 0) * (Operand(call, "mask") * call["scale"]));
}

// ---- Functions.

Arg Entropy(Context& call) {
  const Term x = Operand(call, 0);
  return call.AsResult(Where(x < 0, -kInfinity, Where(Eq(x, 0), 0, -x * Log(x))));
}

Arg Exp2(Context& call) {
  return call.AsResult(call.Emit("pow.Scalar", {2.0, RequireReal(Operand(call, 0))}));
}

// An `eps` over a half makes the bounds cross, and the lower one then comes first.
Arg Logit(Context& call) {
  Term x = Operand(call, 0);
  if (const double eps = call.Has("eps") ? call["eps"].as_double() : -1; eps >= 0) {
    x = eps <= 0.5 ? Clamp(x, eps, 1 - eps) : Where(x < eps, eps, Clamp(x, {}, 1 - eps));
  }
  return call.AsResult(Log(x / (1 - x)));
}

Arg NormalDistribution(Context& call) {
  return call.AsResult(((Operand(call, 0) * (1 / std::numbers::sqrt2)).Emit("erf") + 1) * 0.5);
}

Arg Sgn(Context& call) {
  if (!IsComplex(call[0].dtype())) return call[0].Emit("sign");
  const Term z = Operand(call, 0);
  const Term length = Abs(z);
  return call.AsResult(z / Where(Eq(length, 0), 1, length));
}

Arg Sinc(Context& call) {
  const Term x = Operand(call, 0);
  const Term is_zero = Eq(x, 0);
  const Term angle = Where(is_zero, 1, x) * std::numbers::pi;
  return call.AsResult(Where(is_zero, 1, angle.Emit("sin") / angle));
}

Arg Softsign(Context& call) { return call[0] / (Abs(call[0]) + 1); }

Arg Tanhshrink(Context& call) { return call[0] - call[0].Emit("tanh"); }

// Two equal infinities have no difference.
BuiltinDecomposition LogAddExp(double log_of_base) {
  return [=](Context& call) -> Arg {
    const Term a = RequireReal(Operand(call, 0));
    const Term b = Operand(call, 1);
    const Term gap = Where(Eq(a, b), 0, Abs(a - b));
    const Term rest = Times(Log1p(Exp(gap * -log_of_base)), 1 / log_of_base);
    return call.AsResult(a.Emit("maximum", {b}) + rest);
  };
}

// Zero times any logarithm is zero, but for that of NaN.
BuiltinDecomposition TimesLogarithm(std::string_view logarithm) {
  return [=](Context& call) -> Arg {
    const Term x = TensorOperand(call, 0);
    const Term y = TensorOperand(call, 1);
    return call.AsResult(ZeroUnless(Ne(x, 0) | IsNan(y), x * y.Emit(logarithm)));
  };
}

// ---- Tests.

Arg IsClose(Context& call) {
  const DType dtype = inference::FloatingOrDefault(call[0].dtype());
  Term is_same = Eq(call[0], call[1]);
  if (call.Flag("equal_nan") && IsInexact(call[0].dtype())) {
    is_same = is_same | (IsNan(call[0]) & IsNan(call[1]));
  }
  if (call["rtol"].Is(0) && call["atol"].Is(0)) return is_same;
  const Term other = Cast(call[1], dtype);
  const Term error = Abs(Cast(call[0], dtype) - other);
  return is_same | ((error < kInfinity) & (error <= Abs(other * call["rtol"]) + call["atol"]));
}

Arg IsFinite(Context& call) {
  const Term x = call[0];
  if (IsComplex(x.dtype())) return Eq(x * 0, 0);
  return IsFloating(x.dtype()) ? Abs(x) < kInfinity : Truths(x, true);
}

Arg IsReal(Context& call) { return Truths(RequireReal(call[0]), true); }

BuiltinDecomposition IsInfinity(bool is_positive) {
  return [=](Context& call) -> Arg {
    const Term x = RequireReal(call[0]);
    return IsFloating(x.dtype()) ? Eq(x, is_positive ? kInfinity : -kInfinity) : Truths(x, false);
  };
}

// ---- Choices.

Arg Choose(Context& call) {
  const Term condition = call[0];
  if (call.Has("self")) return Where(condition, call["self"], call["other"]);
  return (condition.rank() == 0 ? Unsqueeze(condition, 0) : condition)
      .Emit("nonzero.default")
      .Emit("unbind", {1});
}

Arg Heaviside(Context& call) {
  const Term x = call[0];
  return Where(Eq(x, 0), call["values"], Cast(x > 0, x.dtype()));
}

Arg MaskedFill(Context& call) {
  const Term x = call[0];
  return Where(call["mask"], AsTensor(x, Cast(call["value"], x.dtype()), x.dtype()), x);
}

Arg NanToNumber(Context& call) {
  const Term x = RequireReal(call[0]);
  if (!IsFloating(x.dtype())) return x.Emit("clone");
  const double largest = LargestFinite(x.dtype());
  const auto given = [&](const char* name, double fallback) {
    return AsTensor(x, call.Has(name) ? call[name] : fallback, x.dtype());
  };
  const Term numbers = Where(IsNan(x), given("nan", 0), x);
  const Term bounded_above = Where(Eq(x, kInfinity), given("posinf", largest), numbers);
  return Where(Eq(x, -kInfinity), given("neginf", -largest), bounded_above);
}

BuiltinDecomposition SkippingNan(std::string_view extremum) {
  return [=](Context& call) -> Arg {
    const Term a = call.AsResult(call[0]);
    const Term b = call.AsResult(call[1]);
    const Term both = a.Emit(extremum, {b});
    return IsFloating(a.dtype()) ? Where(IsNan(b), a, Where(IsNan(a), b, both)) : both;
  };
}

BuiltinDecomposition Triangle(bool is_lower) {
  return [=](Context& call) -> Arg {
    const Term x = call[0];
    const Term rows = Unsqueeze(Arange(x, 0, x.size(-2)), -1);
    const Term diagonals = Arange(x, 0, x.size(-1)) - rows;
    return ZeroUnless(is_lower ? diagonals <= call["diagonal"] : diagonals >= call["diagonal"], x);
  };
}

}  // namespace fxir::internal::lowering
