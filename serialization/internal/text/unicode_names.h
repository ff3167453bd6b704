// Python's names outside ASCII, such as `α`.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_UNICODE_NAMES_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_UNICODE_NAMES_H_

#include <string_view>

namespace fxir::internal::text {

// Whether `name` is an identifier with a letter outside ASCII, and has none that Python reads as
// another, as it reads `ｘ` as `x`. So it can be no keyword, and can hide no name in ASCII.
bool IsUnicodeName(std::string_view name);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_UNICODE_NAMES_H_
