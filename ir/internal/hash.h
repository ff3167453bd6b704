// Hash mixing that gives the same result in every process.

#ifndef FXIR_IR_INTERNAL_HASH_H_
#define FXIR_IR_INTERNAL_HASH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace fxir::internal {

inline size_t Mix(size_t seed, uint64_t value) {
  const uint64_t product = (seed ^ value) * 0x9E3779B97F4A7C15ULL + 1;
  return product ^ (product >> 32);
}

inline size_t Mix(size_t seed, std::string_view text) {
  return Mix(seed, std::hash<std::string_view>()(text));
}

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_HASH_H_
