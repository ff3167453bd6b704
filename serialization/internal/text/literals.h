// Python's literals, written and read.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_LITERALS_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_LITERALS_H_

#include <complex>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"

namespace fxir::internal::text {

// Python's repr of a str. A byte that is not UTF-8 is written as `surrogateescape` would read it.
std::string Quote(std::string_view text);
std::string QuoteBytes(std::string_view bytes);

// `text` itself if it is an identifier, or else Quote(text).
std::string QuoteUnlessIdentifier(std::string_view text);

// The inverse of Quote, or of QuoteBytes without its `b`. Nothing for a broken escape.
std::optional<std::string> Unquote(std::string_view literal, bool bytes = false);

// "(1+2j)", "2j".
std::string ComplexRepr(std::complex<double> value);

// An int, float or complex, if that is all of `text`. As in Python, "007" is no number.
std::optional<Arg> ParseNumber(std::string_view text);

// Python's slice(stop), range(start, stop) and the like.
Arg MakeInterval(Arg::Kind kind, std::vector<Arg> items);

// Identifiers with dots between them.
bool IsDottedName(std::string_view text);

void AppendUtf8(std::string& out, char32_t code_point);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_LITERALS_H_
