// The evaluation rules, which definitions name with `.Evaluate(evaluation::Add)`. They cover what
// the constant parts of models use. A view, a cast to the same dtype and a size need none.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_RULES_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_RULES_H_

#include <compare>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::evaluation {

// ---- pointwise.cc

// `function` of each element. The second leaves integers as they are.
EvaluationRule OnReals(double (*function)(double));
EvaluationRule Rounding(double (*function)(double));
// Whether each element passes `test`, and whether each pair compares so.
EvaluationRule Testing(bool (*test)(double));
EvaluationRule Comparing(bool (*test)(std::partial_ordering));
// On the operands' truth values, and on their bits.
EvaluationRule Logical(const std::function<int64_t(int64_t, int64_t)>& function);
EvaluationRule Bitwise(const std::function<int64_t(int64_t, int64_t)>& function);

Arg Abs(Context& call);
Arg Add(Context& call);
Arg Atan2(Context& call);
Arg BitwiseNot(Context& call);
Arg Clamp(Context& call);
Arg Divide(Context& call);
Arg FloorDivide(Context& call);
Arg Fmod(Context& call);
Arg Gelu(Context& call);
Arg MaskedFill(Context& call);
Arg Maximum(Context& call);
Arg Minimum(Context& call);
Arg Multiply(Context& call);
Arg Negate(Context& call);
Arg Power(Context& call);
Arg Relu(Context& call);
Arg Remainder(Context& call);
Arg ReverseSubtract(Context& call);
Arg Round(Context& call);
Arg ShiftLeft(Context& call);
Arg ShiftRight(Context& call);
Arg Sign(Context& call);
Arg Square(Context& call);
Arg Subtract(Context& call);
Arg Where(Context& call);

// ---- factories.cc

EvaluationRule Filled(int value);
EvaluationRule FilledWith(const char* parameter);
Arg Arange(Context& call);
Arg Eye(Context& call);
Arg FromData(Context& call);
Arg Linspace(Context& call);
// For a call that leaves elements as it finds them in memory, and so is never folded.
Arg Uninitialized(Context& call);

// ---- movement.cc

// For calls that share memory without Trait::kView. The second is for those that may conjugate.
Arg View(Context& call);
Arg RealView(Context& call);
// For a `NAME_copy`, from the shape rule of NAME.
EvaluationRule CopyOfView(BuiltinShapeRule view);
// The first argument's elements in row-major order, in the result's sizes and dtype.
Arg Convert(Context& call);
Arg Concatenate(Context& call);
Arg Flip(Context& call);
Arg GetAttribute(Context& call);
Arg Pad(Context& call);
Arg Repeat(Context& call);
Arg Roll(Context& call);
Arg Stack(Context& call);
EvaluationRule Triangle(bool is_lower);

// ---- indexing.cc

Arg Embedding(Context& call);
Arg Gather(Context& call);
Arg GetItem(Context& call);
Arg IndexPut(Context& call);
Arg IndexSelect(Context& call);
Arg IndexTensor(Context& call);
Arg Item(Context& call);
Arg Scatter(Context& call);
Arg SelectScatter(Context& call);
Arg SliceScatter(Context& call);

// ---- reductions.cc

Arg All(Context& call);
Arg Any(Context& call);
Arg CumulativeProduct(Context& call);
Arg CumulativeSum(Context& call);
Arg Difference(Context& call);
// `max`, `amax` and `argmax` in each of their forms, or the same for the least.
EvaluationRule Extreme(bool is_largest);
EvaluationRule PositionOfExtreme(bool is_largest);
Arg Mean(Context& call);
Arg Product(Context& call);
Arg Softmax(Context& call);
Arg Sum(Context& call);
Arg VectorNorm(Context& call);

// ---- products.cc

Arg AddMatmul(Context& call);
Arg Linear(Context& call);
Arg Matmul(Context& call);
Arg Outer(Context& call);

// ---- checks.cc

Arg AssertMetadata(Context& call);
Arg AssertTruth(Context& call);

// ---- resampling.cc

Arg UpsampleLinear(Context& call);
Arg UpsampleNearest(Context& call);

}  // namespace fxir::internal::evaluation

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_EVALUATION_RULES_H_
