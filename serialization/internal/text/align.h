// Lining up two sequences, for a diff.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_ALIGN_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_ALIGN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace fxir::internal::text {

// An index into each sequence.
struct Match {
  size_t a;
  size_t b;
};

// A long common subsequence, in order; for equal sequences, all of them. Items are dense numbers.
// O(size log size), for which it gives up finding the very longest where much has changed.
std::vector<Match> Align(std::span<const uint32_t> a, std::span<const uint32_t> b);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_ALIGN_H_
