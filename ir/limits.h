// Bounds that keep every recursion shallow and every index within 32 bits.
// Passing one throws ErrorCode::kLimitExceeded.

#ifndef FXIR_IR_LIMITS_H_
#define FXIR_IR_LIMITS_H_

#include <cstddef>

namespace fxir {

inline constexpr size_t kMaxNodes = 16'000'000;         // In one graph.
inline constexpr size_t kMaxArgDepth = 32;              // Containers within one argument.
inline constexpr size_t kMaxArgSize = size_t{1} << 26;  // Items in one argument, at any depth.
inline constexpr size_t kMaxGraphDepth = 64;            // Graphs within graphs.
inline constexpr size_t kMaxModuleDepth = 256;          // Modules within modules.
inline constexpr size_t kMaxExprDepth = 256;
inline constexpr size_t kMaxExprSize = size_t{1} << 16;  // Terms in one expression.

}  // namespace fxir

#endif  // FXIR_IR_LIMITS_H_
