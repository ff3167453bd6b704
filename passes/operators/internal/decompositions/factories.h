// Decompositions of the operators that make a tensor from sizes and numbers.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FACTORIES_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FACTORIES_H_

#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// From `size`. A method takes the dtype and device from its tensor. None is for its `fill_value`.
BuiltinDecomposition Filled(const Arg& value);
BuiltinDecomposition FilledLike(int value);
Arg FillFromTensor(Context& call);
Arg Empty(Context& call);
Arg EmptyStrided(Context& call);
// `torch.tensor` and its like.
Arg FromData(Context& call);

Arg Range(Context& call);
Arg Eye(Context& call);
Arg Linspace(Context& call);
Arg Logspace(Context& call);
// The window `constant - first * cos(x) + second * cos(2 * x)`, unless the call has coefficients.
BuiltinDecomposition CosineWindow(double constant, double first, double second = 0);
Arg TriangularWindow(Context& call);

// `draw` is "rand" or "randn".
BuiltinDecomposition RandomLike(std::string_view draw);
Arg Bernoulli(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FACTORIES_H_
