// Text helpers for all of the library.

#ifndef FXIR_IR_INTERNAL_STRINGS_H_
#define FXIR_IR_INTERNAL_STRINGS_H_

#include <span>
#include <string>
#include <string_view>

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

// ASCII letters, digits and underscores, and no digit first.
bool IsIdentifier(std::string_view text);

bool IsPythonKeyword(std::string_view text);

// A keyword, a builtin, or a global of FX's generated code: FX gives no new node such a name.
bool IsReservedName(std::string_view text);

// "a" and "b" give "a.b"; an empty side gives the other.
std::string JoinPath(std::string_view parent, std::string_view child);

// Python's repr of a float: "1.0", "1e-05", "1e+22", "inf", "nan".
std::string FloatRepr(double value);

// "; did you mean 'relu_1' or 'relu_3'?" for the candidates nearest to `word`; empty if none is
// near.
std::string DidYouMean(std::string_view word, std::span<const std::string> candidates);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_STRINGS_H_
