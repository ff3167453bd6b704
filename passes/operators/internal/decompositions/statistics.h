// Decompositions of quantiles, covariances, and numerical derivatives and integrals.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_STATISTICS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_STATISTICS_H_

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::lowering {

BuiltinDecomposition Quantile(bool skips_nan);
Arg Covariance(Context& call);
Arg Correlation(Context& call);
Arg Integral(Context& call);
Arg CumulativeIntegral(Context& call);
Arg Gradient(Context& call);
Arg Vandermonde(Context& call);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_STATISTICS_H_
