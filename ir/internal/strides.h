// The strides of a tensor whose elements lie in row-major order.

#ifndef FXIR_IR_INTERNAL_STRIDES_H_
#define FXIR_IR_INTERNAL_STRIDES_H_

#include <cstdint>
#include <span>
#include <vector>

namespace fxir::internal {

// In elements. As in torch, a size of 0 counts as 1. Throws kLimitExceeded if they overflow.
std::vector<int64_t> ContiguousStrides(std::span<const int64_t> sizes);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_STRIDES_H_
