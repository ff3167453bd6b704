// Undoing what editors, terminals and web pages do to text on its way here.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_CLEAN_TEXT_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_CLEAN_TEXT_H_

#include <string>
#include <string_view>

namespace fxir::internal::text {

// UTF-8 with Unix line ends, and without byte order mark, colours, invisible spaces, HTML escapes
// or a terminal's line breaks. Lines keep their numbers.
std::string CleanText(std::string_view text);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_CLEAN_TEXT_H_
