// Looks each code point of a name up in a table of runs.

#include "fxir/serialization/internal/text/unicode_names.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/ascii.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::text {
namespace {

// A role is 0 for what no name holds, or one of these.
constexpr uint8_t kContinues = 1;
constexpr uint8_t kStarts = 2;

// It lasts until the next begins.
struct LetterRun {
  char32_t first;
  uint8_t role;
};

constexpr LetterRun kLetterRuns[] = {
#include "fxir/serialization/internal/text/name_letters.inc"
};

// Removes the first character of `text`, and returns its role.
uint8_t TakeLetter(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const int ones = std::countl_one(lead);
  const std::string_view bytes = text.substr(0, static_cast<size_t>(std::max(ones, 1)));
  text.remove_prefix(bytes.size());
  if (ones == 0) {
    if (absl::ascii_isdigit(lead)) return kContinues;
    return absl::ascii_isalpha(lead) || lead == '_' ? kStarts : 0;
  }
  char32_t code_point = lead & (0x7FU >> ones);
  for (const char byte : bytes.substr(1)) code_point = code_point << 6 | (byte & 0x3FU);
  if (code_point < kLetterRuns[0].first) return 0;
  const uint8_t role =
      std::ranges::upper_bound(kLetterRuns, code_point, {}, &LetterRun::first)[-1].role;
  if (role == 0) return 0;
  std::string encoded;
  AppendUtf8(encoded, code_point);
  return encoded == bytes ? role : 0;  // Otherwise the bytes are not UTF-8.
}

}  // namespace

bool IsUnicodeName(std::string_view name) {
  if (std::ranges::all_of(name, absl::ascii_isascii)) return false;
  if (TakeLetter(name) != kStarts) return false;
  while (!name.empty()) {
    if (TakeLetter(name) == 0) return false;
  }
  return true;
}

}  // namespace fxir::internal::text
