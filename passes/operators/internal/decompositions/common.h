// The pieces that decompositions share. Each emits nothing where it is proved to change nothing.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_COMMON_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_COMMON_H_

#include <string_view>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/context.h"

namespace fxir::internal::lowering {

// What a rule returns for a call that is lowered already.
Arg Itself(Context& call);
// The gradients that the call's `output_mask` asks for, in the dtypes of its results.
Term Masked(Context& call, std::vector<Term> gradients);

// ---- Dtypes. None, and a number, stay as they are.

Term Cast(const Term& x, DType dtype);
// In the dtype that torch computes in: float32 for the 16-bit floats, complex64 for complex32.
Term Widened(const Term& x);
// torch.result_type.
DType ResultType(Terms operands);

// ---- New tensors on the device of `like`.

Term Full(const Term& like, const Sizes& sizes, const Term& value, DType dtype);
Term FullLike(const Term& like, const Term& value);
// A number as a tensor without dimensions. A tensor stays as it is.
Term AsTensor(const Term& like, const Term& number, DType dtype);
Term Arange(const Term& like, const Term& start, const Term& end, const Term& step = 1,
            DType dtype = DType::kInt64);

// ---- Views and copies. A negative `dim` counts from the end.

// A copy in that memory format, where the call may have returned `x` or a view of it.
Term UnprovedCopy(const Term& x, std::string_view format = "contiguous_format");
// `x` if its strides are proved to allow a view of those sizes, and else a contiguous copy.
Term Viewable(const Term& x, const Sizes& sizes);
// A view where the strides are proved to allow one, and else a view of a contiguous copy.
Term Reshape(const Term& x, const Sizes& sizes);
Term Contiguous(const Term& x);
Term Expand(const Term& x, const Sizes& sizes);
Term Permute(const Term& x, const Axes& order);
Term Transpose(const Term& x, Int first, Int second);
Term MoveAxis(const Term& x, Int from, Int to);
Term Unsqueeze(const Term& x, Int dim);
Term Squeeze(const Term& x, Int dim);  // Of a dimension whose size is 1.
Term Select(const Term& x, Int dim, const Dim& index);
Term Narrow(const Term& x, Int dim, const Dim& start, const Dim& length);
Term Concat(Terms tensors, Int dim);

// ---- Arithmetic, beside Term's operators.

Term Eq(const Term& a, const Term& b);
Term Ne(const Term& a, const Term& b);
// Either choice may be a number.
Term Where(const Term& condition, const Term& a, const Term& b);
// Over no axes these reduce nothing, unlike ATen's.
Term Sum(const Term& x, const Axes& axes, bool keepdim = false);
Term Mean(const Term& x, const Axes& axes, bool keepdim = false);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_COMMON_H_
