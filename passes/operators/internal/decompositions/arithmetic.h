// Decompositions of arithmetic, comparisons and mathematical functions.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ARITHMETIC_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ARITHMETIC_H_

#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// A call of the operator `name` with the same arguments, by name.
BuiltinDecomposition SameAs(std::string_view name);
// The same by position, for an operator whose parameters have other names.
BuiltinDecomposition InOrder(std::string_view name);
// For an operator that core ATen has, but not with a number for its first operand.
Arg WithTensorFirst(Context& call);

Arg AddProduct(Context& call);
Arg AddQuotient(Context& call);
Arg ClampOneSide(Context& call);
Arg FloatPower(Context& call);
Arg FloorDivide(Context& call);
Arg Frac(Context& call);
Arg Ldexp(Context& call);
Arg Lerp(Context& call);
Arg MultiplyAdd(Context& call);
Arg PrimitiveDivide(Context& call);
Arg ReverseSubtract(Context& call);
Arg RoundToDecimals(Context& call);
Arg Square(Context& call);
Arg Unchanged(Context& call);
Arg PhysicalConjugate(Context& call);
// Multiplies by `factor`.
BuiltinDecomposition Scale(double factor);
Arg DropoutBackward(Context& call);

Arg Entropy(Context& call);
Arg Exp2(Context& call);
Arg Logit(Context& call);
Arg NormalDistribution(Context& call);
Arg Sgn(Context& call);
Arg Sinc(Context& call);
Arg Softsign(Context& call);
Arg Tanhshrink(Context& call);
// The logarithm of the sum of two powers, to the base whose natural logarithm is given.
BuiltinDecomposition LogAddExp(double log_of_base);
// The first operand times "log" or "log1p" of the second.
BuiltinDecomposition TimesLogarithm(std::string_view logarithm);

Arg IsClose(Context& call);
Arg IsFinite(Context& call);
Arg IsReal(Context& call);
BuiltinDecomposition IsInfinity(bool is_positive);

Arg Choose(Context& call);
Arg Heaviside(Context& call);
Arg MaskedFill(Context& call);
Arg NanToNumber(Context& call);
// "maximum" or "minimum" of those operands that are not NaN.
BuiltinDecomposition SkippingNan(std::string_view extremum);
BuiltinDecomposition Triangle(bool is_lower);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_ARITHMETIC_H_
