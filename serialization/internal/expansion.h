// How large a file is once every reference is replaced by what it refers to.
//
// Tables let a few bytes stand for a tuple of a billion items, which loads at once and then takes
// for ever to print. So a file must be large enough for what it holds: readers refuse one that is
// not, and writers pad.

#ifndef FXIR_SERIALIZATION_INTERNAL_EXPANSION_H_
#define FXIR_SERIALIZATION_INTERNAL_EXPANSION_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "fxir.pb.h"

namespace fxir::internal {

// The least size of a file with these contents. O(their size), and builds nothing.
//
// Throws if a module contains itself, or passes a limit on nodes or on nesting; after this, a walk
// down from the root module is safe.
uint64_t MinimumFileSize(const v1::File& tables, std::span<const std::string_view> graphs);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_EXPANSION_H_
