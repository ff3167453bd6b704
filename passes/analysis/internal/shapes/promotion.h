// torch's type promotion, with float32 for the default dtype.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_PROMOTION_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_PROMOTION_H_

#include <span>

#include "fxir/ir/value.h"

namespace fxir::internal::inference {

// torch.result_type, of tensors and numbers. Throws Undetermined on anything else.
DType ResultType(std::span<const Value> operands);
DType Promote(DType a, DType b);
DType FloatingOrDefault(DType dtype);
DType RealOf(DType dtype);
DType ComplexOf(DType dtype);
// float32 for the 16-bit floats, in which sums are not kept.
DType Accumulator(DType dtype);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_PROMOTION_H_
