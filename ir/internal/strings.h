// Text helpers for all of the library.

#ifndef FXIR_IR_INTERNAL_STRINGS_H_
#define FXIR_IR_INTERNAL_STRINGS_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "fxir/ir/target.h"

namespace fxir::internal {

// Abseil's string_view is not the standard one in every release that we support.
inline absl::string_view Piece(std::string_view text) { return {text.data(), text.size()}; }
inline absl::string_view Piece(Target target) { return target.str(); }
template <typename T>
const T& Piece(const T& other) {
  return other;
}

// absl::StrCat and StrAppend that also take std::string_view and Target.
template <typename... Parts>
std::string Cat(const Parts&... parts) {
  return absl::StrCat(Piece(parts)...);
}
template <typename... Parts>
void Append(std::string& out, const Parts&... parts) {
  absl::StrAppend(&out, Piece(parts)...);
}

// Removes `prefix` from `text` if it starts so, and returns whether it did.
inline bool Consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// In code points.
size_t Utf8Length(std::string_view text);

// ASCII letters, digits and underscores, and no digit first.
bool IsIdentifier(std::string_view text);

bool IsPythonKeyword(std::string_view text);

// A keyword, a builtin, or a global of FX's generated code: FX gives no new node such a name.
bool IsReservedName(std::string_view text);

// "a" and "b" give "a.b"; an empty side gives the other.
std::string JoinPath(std::string_view parent, std::string_view child);

// Today's name for a function that older releases of torch print under a private module:
// `_operator.add` is `operator.add`. Other names come back unchanged.
std::string WithModernPrefix(std::string_view function);

// Python's repr of a float: "1.0", "1e-05", "1e+22", "inf", "nan".
std::string FloatRepr(double value);

// "; did you mean 'relu_1' or 'relu_3'?" for the candidates nearest to `word`; empty if none is
// near.
std::string DidYouMean(std::string_view word, std::span<const std::string> candidates);

// A line for each row, with two spaces between columns. The first `text_columns` are aligned left
// and the others right. All rows have as many cells as the first.
std::string AlignColumns(const std::vector<std::vector<std::string>>& rows, size_t text_columns);

// The width that AlignColumns gives each column. A cell of over 100 characters does not count: it
// pushes the rest of its own row along, rather than padding every other row.
std::vector<size_t> ColumnWidths(const std::vector<std::vector<std::string>>& rows);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_STRINGS_H_
