// Evaluates arithmetic, comparisons and mathematical functions, element by element.
//
// As in torch, the operands are first converted to their common dtype. A sum, product or quotient
// of floats that is computed in double and then rounded is exactly the one of their own precision.

#include <cmath>
#include <initializer_list>
#include <numbers>
#include <vector>

#include "fxir/passes/operators/internal/evaluation/context.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

namespace fxir::internal::evaluation {
namespace {

using Elements = std::span<const Element>;
using Kernel = absl::FunctionRef<Element(Elements)>;

DType CommonType(const Context& call, std::initializer_list<Param> params) {
  std::vector<Value> operands;
  for (const Param param : params) operands.push_back(call.shapes().Get(param));
  return inference::ResultType(operands);
}

// Where an integer does not fit, torch wraps it, widens or raises, by the operator and the release.
Element Fitted(Element number, DType dtype) {
  const Element converted = number.As(dtype);
  if (!IsFloating(dtype) && converted != number) Decline("a number does not fit the dtype");
  return converted;
}

// One operand, and the dtype in which the kernel gets it.
struct Operand {
  Array array;
  DType dtype;
};

Operand OperandOf(const Context& call, Param param, DType dtype) {
  const Array array = call.Input(param);
  if (array.rank() == 0) Fitted(array.Get(), dtype);
  return {array, dtype};
}

Arg Map(const Array& result, const std::vector<Operand>& operands, Kernel kernel) {
  std::vector<Array> arrays;
  for (const Operand& operand : operands) arrays.push_back(operand.array);
  std::vector<Element> converted(operands.size());
  result.Map(arrays, [&](Elements given) {
    for (size_t i = 0; i < given.size(); ++i) {
      const DType dtype = operands[i].dtype;
      converted[i] = arrays[i].dtype() == dtype ? given[i] : given[i].As(dtype);
    }
    return kernel(converted);
  });
  return result;
}

// With the operands in `dtype`, by default the result's.
Arg Map(const Context& call, std::initializer_list<Param> params, Kernel kernel,
        std::optional<DType> dtype = {}) {
  const Array result = call.Output();
  std::vector<Operand> operands;
  for (const Param param : params) {
    operands.push_back(OperandOf(call, param, dtype.value_or(result.dtype())));
  }
  return Map(result, operands, kernel);
}

// These kernels do not round a second operand of one element to a 16-bit float.
Arg Scale(const Context& call, Kernel kernel) {
  const Array result = call.Output();
  const DType dtype = result.dtype();
  const DType wide = call.Input(1).numel() == 1 ? inference::Accumulator(dtype) : dtype;
  // Python computes `2 * x` as `x * 2`.
  const bool is_reflected = !call.shapes().IsTensor(0) && call.call().is_python_operator();
  return Map(result,
             {OperandOf(call, 0, is_reflected ? inference::Accumulator(dtype) : dtype),
              OperandOf(call, 1, wide)},
             kernel);
}

Arg AddScaled(const Context& call, Param first, Param second, Element sign) {
  const Array result = call.Output();
  const DType dtype = result.dtype();
  const Element alpha = (sign * call.Scalar("alpha", 1)).As(dtype);
  return Map(result, {OperandOf(call, first, dtype), OperandOf(call, second, dtype)},
             [&](Elements x) { return x[0] + alpha * x[1]; });
}

void ExpectDivisor(Element divisor) {
  if (!divisor.is_real() && divisor == 0) Decline("it divides an integer by zero");
}

// With the sign of the dividend, as in C.
Element TruncatedRemainder(Element a, Element b) {
  ExpectDivisor(b);
  if (a.is_real()) return std::fmod(a.real(), b.real());
  return b == -1 ? 0 : a.integer() % b.integer();
}

Element TruncatedQuotient(Element a, Element b) {
  ExpectDivisor(b);
  return b == -1 ? 0 - a : Element(a.integer() / b.integer());
}

bool WasRoundedUp(Element remainder, Element divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

// Python's `//`, with each step on reals rounded to `dtype`.
Element FlooredQuotient(Element a, Element b, DType dtype) {
  const Element remainder = TruncatedRemainder(a, b);
  const Element correction = WasRoundedUp(remainder, b) ? 1 : 0;
  if (!a.is_real()) return TruncatedQuotient(a, b) - correction;
  if (b == 0) return a.real() / b.real();
  const Element exact = Element((a - remainder).As(dtype).real() / b.real()).As(dtype);
  const double quotient = (exact - correction).As(dtype).real();
  if (quotient == 0) return std::copysign(0.0, a.real() / b.real());
  return std::floor(quotient) + (quotient - std::floor(quotient) > 0.5 ? 1 : 0);
}

// A last digit decides the whole result here, and torch's kernels round at different steps.
DType WideResultType(const Context& call) {
  const DType dtype = call.Output().dtype();
  if (dtype != inference::Accumulator(dtype)) Decline("it rounds a quotient of 16-bit floats");
  return dtype;
}

Element IntegerPower(Element base, int64_t exponent) {
  if (exponent < 0) Decline("it raises an integer to a negative power");
  Element power = 1;
  for (; exponent > 0; exponent /= 2, base = base * base) {
    if (exponent % 2 == 1) power = power * base;
  }
  return power;
}

Arg Shift(const Context& call, bool is_left) {
  const auto width = static_cast<int64_t>(8 * ItemSize(call.shapes().Tensor().dtype));
  return Map(call, {0, 1}, [&](Elements x) -> Element {
    if (x[1] < 0 || x[1] >= width) Decline("it shifts by more than the dtype's bits");
    return is_left ? x[0].integer() << x[1].integer() : x[0].integer() >> x[1].integer();
  });
}

}  // namespace

EvaluationRule OnReals(double (*function)(double)) {
  return [=](Context& call) {
    return Map(call, {0}, [&](Elements x) { return function(x[0].real()); });
  };
}

EvaluationRule Rounding(double (*function)(double)) {
  return [=](Context& call) {
    return Map(call, {0},
               [&](Elements x) { return x[0].is_real() ? function(x[0].real()) : x[0]; });
  };
}

EvaluationRule Testing(bool (*test)(double)) {
  return [=](Context& call) {
    return Map(call, {0}, [&](Elements x) { return test(x[0].real()); }, DType::kFloat64);
  };
}

EvaluationRule Comparing(bool (*test)(std::partial_ordering)) {
  return [=](Context& call) {
    return Map(
        call, {0, 1}, [&](Elements x) { return test(x[0] <=> x[1]); }, CommonType(call, {0, 1}));
  };
}

EvaluationRule Logical(const std::function<int64_t(int64_t, int64_t)>& function) {
  return [=](Context& call) {
    const auto kernel = [&](Elements x) { return function(x[0] != 0 ? 1 : 0, x[1] != 0 ? 1 : 0); };
    return Map(call, {0, 1}, kernel, CommonType(call, {0, 1}));
  };
}

EvaluationRule Bitwise(const std::function<int64_t(int64_t, int64_t)>& function) {
  return [=](Context& call) {
    return Map(call, {0, 1}, [&](Elements x) { return function(x[0].integer(), x[1].integer()); });
  };
}

Arg Abs(Context& call) {
  return Map(call, {0}, [](Elements x) {
    return x[0].is_real() ? std::abs(x[0].real()) : x[0] < 0 ? 0 - x[0] : x[0];
  });
}

Arg Add(Context& call) { return AddScaled(call, 0, 1, 1); }
Arg Subtract(Context& call) { return AddScaled(call, 0, 1, -1); }
Arg ReverseSubtract(Context& call) { return AddScaled(call, 1, 0, -1); }

Arg Atan2(Context& call) {
  return Map(call, {0, 1}, [](Elements x) { return std::atan2(x[0].real(), x[1].real()); });
}

Arg BitwiseNot(Context& call) {
  const Element ones = call.Input().dtype() == DType::kBool ? 1 : -1;
  return Map(call, {0}, [&](Elements x) { return ones - x[0]; });
}

Arg Clamp(Context& call) {
  if (!call.Has("max")) return Maximum(call);
  if (!call.Has("min"))
    return Map(call, {0, "max"}, [](Elements x) { return Smaller(x[0], x[1]); });
  return Map(call, {0, "min", "max"}, [](Elements x) { return Smaller(Larger(x[0], x[1]), x[2]); });
}

Arg Divide(Context& call) {
  const std::string mode = call.shapes().Text("rounding_mode");
  if (mode == "floor") return FloorDivide(call);
  if (mode == "trunc") {
    const DType dtype = WideResultType(call);
    return Map(call, {0, 1}, [&](Elements x) {
      if (!x[0].is_real()) return TruncatedQuotient(x[0], x[1]);
      return Element(std::trunc(Element(x[0].real() / x[1].real()).As(dtype).real()));
    });
  }
  if (!mode.empty()) Decline("its rounding mode is not known");
  if (call.shapes().IsTensor(0) || !call.call().is_python_operator()) {
    return Scale(call, [](Elements x) { return x[0].real() / x[1].real(); });
  }
  // Python computes `2 / x` as `x.reciprocal() * 2`.
  const DType dtype = call.Output().dtype();
  return Scale(call, [&](Elements x) { return x[0] * Element(1 / x[1].real()).As(dtype); });
}

Arg FloorDivide(Context& call) {
  const DType dtype = WideResultType(call);
  return Map(call, {0, 1}, [&](Elements x) { return FlooredQuotient(x[0], x[1], dtype); });
}

Arg Fmod(Context& call) {
  return Map(call, {0, 1}, [](Elements x) { return TruncatedRemainder(x[0], x[1]); });
}

Arg Remainder(Context& call) {
  return Map(call, {0, 1}, [](Elements x) {
    const Element remainder = TruncatedRemainder(x[0], x[1]);
    return WasRoundedUp(remainder, x[1]) ? remainder + x[1] : remainder;
  });
}

Arg Gelu(Context& call) {
  const bool uses_tanh = call.shapes().Text("approximate") == "tanh";
  return Map(call, {0}, [&](Elements each) {
    const double x = each[0].real();
    const double cubic = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
    return x / 2 * (1 + (uses_tanh ? std::tanh(cubic) : std::erf(x / std::numbers::sqrt2)));
  });
}

Arg MaskedFill(Context& call) {
  const Array result = call.Output();
  const Element value = Fitted(call.Scalar("value", 0), result.dtype());
  result.Map(std::vector{call.Input(), call.Input("mask")},
             [&](Elements x) { return x[1] != 0 ? value : x[0]; });
  return result;
}

Arg Maximum(Context& call) {
  return Map(call, {0, 1}, [](Elements x) { return Larger(x[0], x[1]); });
}

Arg Minimum(Context& call) {
  return Map(call, {0, 1}, [](Elements x) { return Smaller(x[0], x[1]); });
}

Arg Multiply(Context& call) {
  return Scale(call, [](Elements x) { return x[0] * x[1]; });
}

Arg Negate(Context& call) {
  return Map(call, {0}, [](Elements x) { return x[0].is_real() ? -x[0].real() : 0 - x[0]; });
}

// Except in float16, torch takes a root for the number 0.5, which differs from the power at -inf.
Arg Power(Context& call) {
  const Arg exponent = call.Get(1);
  const bool is_root = exponent.is_float() && std::abs(exponent.as_float()) == 0.5 &&
                       call.shapes().Tensor().dtype != DType::kFloat16;
  return Map(call, {0, 1}, [&](Elements x) {
    if (!x[0].is_real()) return IntegerPower(x[0], x[1].integer());
    return Element(is_root ? std::pow(std::sqrt(x[0].real()), 2 * x[1].real())
                           : std::pow(x[0].real(), x[1].real()));
  });
}

Arg Relu(Context& call) {
  return Map(call, {0}, [](Elements x) { return Larger(x[0], 0); });
}

Arg Round(Context& call) {
  if (call.Integer("decimals") != 0) Decline("it rounds to decimals");
  return Rounding(std::nearbyint)(call);
}

Arg ShiftLeft(Context& call) { return Shift(call, true); }
Arg ShiftRight(Context& call) { return Shift(call, false); }

Arg Sign(Context& call) {
  return Map(call, {0}, [](Elements x) { return x[0] > 0 ? 1 : x[0] < 0 ? -1 : 0; });
}

Arg Square(Context& call) {
  return Map(call, {0}, [](Elements x) { return x[0] * x[0]; });
}

Arg Where(Context& call) {
  const Array result = call.Output();
  return Map(result,
             {{call.Input("condition"), DType::kBool},
              OperandOf(call, "self", result.dtype()),
              OperandOf(call, "other", result.dtype())},
             [](Elements x) { return x[0] != 0 ? x[1] : x[2]; });
}

}  // namespace fxir::internal::evaluation
