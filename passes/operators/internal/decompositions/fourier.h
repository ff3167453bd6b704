// Decompositions of Fourier transforms into ATen's three kernels, of which core ATen has two.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FOURIER_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FOURIER_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

// `is_inverse` gives the sign of the exponent, and says which way `norm` scales.
BuiltinDecomposition ComplexTransform(bool is_inverse);
BuiltinDecomposition TransformFromReal(bool is_inverse);
BuiltinDecomposition TransformToReal(bool is_inverse);
BuiltinDecomposition Frequencies(bool is_onesided);
BuiltinDecomposition ShiftSpectrum(bool is_inverse);
Arg ShortTimeTransform(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_FOURIER_H_
