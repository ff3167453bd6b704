// The pieces that the decompositions of mathematical functions share.
//
// Such a rule computes as torch's kernels do: it converts the operands to the result's dtype, or to
// float32 for a 16-bit result, and rounds once at the end.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FORMULAS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FORMULAS_H_

#include <cstddef>
#include <limits>
#include <string_view>

#include "fxir/passes/operators/internal/decompositions/common.h"

namespace fxir::internal::lowering {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ---- Operands.

inline bool IsInexact(DType dtype) { return IsFloating(dtype) || IsComplex(dtype); }

// An argument in the dtype that the call's first result is computed in. A number stays as it is.
Term Operand(Context& call, Param param);
// The same, but a number becomes a tensor.
Term TensorOperand(Context& call, Param param);
// Gives up on a complex tensor, whose parts core ATen cannot reach.
Term RequireReal(const Term& x);
// `x * factor`, and `x` itself for a factor of 1 or None.
Term Times(const Term& x, const Term& factor);
// `x` where `condition` holds, and else zero.
inline Term ZeroUnless(const Term& condition, const Term& x) {
  return Where(condition, x, AsTensor(x, 0, x.dtype()));
}

// ---- Functions.

inline Term Abs(const Term& x) { return x.Emit("abs"); }
inline Term Exp(const Term& x) { return x.Emit("exp"); }
inline Term Log(const Term& x) { return x.Emit("log"); }
inline Term Log1p(const Term& x) { return x.Emit("log1p"); }
inline Term Sqrt(const Term& x) { return x.Emit("sqrt"); }
inline Term Sigmoid(const Term& x) { return x.Emit("sigmoid"); }
inline Term IsNan(const Term& x) { return x.Emit("isnan"); }
inline Term Not(const Term& x) { return x.Emit("logical_not"); }
inline Term Pow(const Term& x, const Term& exponent) { return x.Emit("pow", {exponent}); }
// The bounds are numbers, or None.
inline Term Clamp(const Term& x, const Term& least, const Term& most = {}) {
  return x.Emit("clamp.default", {least, most});
}

// ---- Dimensions.

// Those that the call's `dim` names, or all if it names none. A tensor without dimensions has none.
Axes ReducedAxes(const Context& call);
// Python's `x[start:end]` in one dimension. Either bound may be None.
Term Slice(const Term& x, Int dim, const Term& start, const Term& end);
// A vector, as a tensor that broadcasts along `axis` of one with `rank` dimensions.
Term Along(const Term& vector, size_t axis, size_t rank);
// "amax" or "amin". They refuse an empty dimension, so one that may be empty gets one `identity`.
Term Extremum(std::string_view name, const Term& x, const Axes& axes, bool keepdim,
              double identity);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FORMULAS_H_
