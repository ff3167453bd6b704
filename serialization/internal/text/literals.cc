// Python's rules for quoting and unquoting strings and bytes, and for the spelling of numbers.

#include "fxir/serialization/internal/text/literals.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal::text {
namespace {

// Python's `surrogateescape` reads the stray byte 0xNN as the code point 0xdcNN.
constexpr char32_t kStrayByte = 0xdc00;
constexpr char32_t kLastCodePoint = 0x10ffff;

bool IsStrayByte(char32_t code) { return code >= kStrayByte + 0x80 && code <= kStrayByte + 0xff; }
bool IsContinuation(char byte) { return (byte & 0xc0) == 0x80; }

// The first code point of `text`, and its length in bytes.
std::pair<char32_t, size_t> DecodeUtf8(std::string_view text) {
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const std::pair<char32_t, size_t> stray(kStrayByte + lead, 1);
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return stray;
  char32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i) {
    if (!IsContinuation(text[i])) return stray;
    code = code << 6 | (text[i] & 0x3f);
  }
  if (code < kLeastOfLength[length] || code > kLastCodePoint || IsStrayByte(code)) return stray;
  return {code, length};
}

// Python's `str.isprintable`, but for the code points that Unicode has not assigned.
bool IsPrintable(char32_t code) {
  if (code < 0x7f) return code >= 0x20;
  constexpr std::pair<char32_t, char32_t> kInvisible[] = {
      {0x7f, 0xa0},     {0xad, 0xad},     {0x600, 0x605},   {0x61c, 0x61c},   {0x1680, 0x1680},
      {0x180e, 0x180e}, {0x2000, 0x200f}, {0x2028, 0x202f}, {0x205f, 0x206f}, {0x3000, 0x3000},
      {0xd800, 0xf8ff}, {0xfeff, 0xfeff}, {0xfff0, 0xfffb}, {0xfffe, 0xffff}};
  return code < 0xe0000 &&
         std::ranges::none_of(
             kInvisible,
             [code](const auto& range) { return code >= range.first && code <= range.second; });
}

void AppendEscape(std::string& out, uint32_t code) {
  if (code == '\n') {
    out += "\\n";
  } else if (code == '\r') {
    out += "\\r";
  } else if (code == '\t') {
    out += "\\t";
  } else if (code <= 0xff) {
    absl::StrAppendFormat(&out, "\\x%02x", code);
  } else if (code <= 0xffff) {
    absl::StrAppendFormat(&out, "\\u%04x", code);
  } else {
    absl::StrAppendFormat(&out, "\\U%08x", code);
  }
}

std::string QuoteAs(std::string_view text, bool bytes) {
  const bool prefers_double = text.find('\'') != text.npos && text.find('"') == text.npos;
  const char quote = prefers_double ? '"' : '\'';
  std::string out(1, quote);
  while (!text.empty()) {
    const auto [code, length] =
        bytes ? std::pair<char32_t, size_t>(static_cast<unsigned char>(text[0]), 1)
              : DecodeUtf8(text);
    if (!IsPrintable(code) || (bytes && code >= 0x80)) {
      AppendEscape(out, code);
    } else {
      if (text[0] == quote || text[0] == '\\') out += '\\';
      out += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return out + quote;
}

// Reads the `digits` hexadecimal digits that end an escape.
bool AppendHexEscape(std::string& out, std::string_view& rest, size_t digits, bool bytes) {
  uint32_t code = 0;
  if (rest.size() < digits) return false;
  const char* end = rest.data() + digits;
  if (std::from_chars(rest.data(), end, code, 16).ptr != end || code > kLastCodePoint) return false;
  rest.remove_prefix(digits);
  if (bytes || IsStrayByte(code)) {
    out += static_cast<char>(code & 0xff);
  } else {
    AppendUtf8(out, code);
  }
  return true;
}

std::string ComplexPart(double value) {
  std::string text = FloatRepr(value);
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return text;
}

std::string_view WithoutMinus(std::string_view text) { return text.substr(text.starts_with('-')); }

bool AllDigits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

std::optional<double> ParseReal(std::string_view text) {
  const std::string_view magnitude = WithoutMinus(text);
  const bool is_word = magnitude == "inf" || magnitude == "nan";
  if (magnitude.empty()) return std::nullopt;
  if (!is_word && magnitude.find_first_not_of("0123456789.eE+-") != text.npos) return std::nullopt;
  double value = 0;
  if (magnitude[0] == '+' || !absl::SimpleAtod(Piece(text), &value)) return std::nullopt;
  return value;
}

std::optional<Arg> ParseComplex(std::string_view text) {
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  if (!text.ends_with('j')) return std::nullopt;
  text.remove_suffix(1);
  size_t sign = text.find_last_of("+-");
  if (sign != text.npos && sign > 1 && text[sign - 1] == 'e') {
    sign = text.find_last_of("+-", sign - 1);
  }
  const bool has_real = sign != text.npos && sign > 0;
  const std::optional<double> real = has_real ? ParseReal(text.substr(0, sign)) : 0.0;
  const std::optional<double> imaginary =
      ParseReal(has_real ? text.substr(sign + (text[sign] == '+')) : text);
  if (!real || !imaginary) return std::nullopt;
  return Arg(std::complex<double>(*real, *imaginary));
}

}  // namespace

std::string Quote(std::string_view text) { return QuoteAs(text, /*bytes=*/false); }
std::string QuoteBytes(std::string_view bytes) { return Cat("b", QuoteAs(bytes, /*bytes=*/true)); }

std::string QuoteUnlessIdentifier(std::string_view text) {
  return IsIdentifier(text) ? std::string(text) : Quote(text);
}

std::optional<std::string> Unquote(std::string_view literal, bool bytes) {
  constexpr std::string_view kEscapes = "\\'\"abfnrtv0";
  constexpr std::string_view kMeanings("\\'\"\a\b\f\n\r\t\v\0", kEscapes.size());
  std::string_view rest = literal.substr(1, literal.size() - 2);
  std::string out;
  for (size_t slash = rest.find('\\'); slash != rest.npos; slash = rest.find('\\')) {
    if (slash + 1 == rest.size()) return std::nullopt;
    out += rest.substr(0, slash);
    const char escape = rest[slash + 1];
    rest.remove_prefix(slash + 2);
    if (const size_t known = kEscapes.find(escape); known != rest.npos) {
      out += kMeanings[known];
    } else if (escape == 'x' || (!bytes && (escape == 'u' || escape == 'U'))) {
      const size_t digits = escape == 'x' ? 2 : escape == 'u' ? 4 : 8;
      if (!AppendHexEscape(out, rest, digits, bytes)) return std::nullopt;
    } else {
      out += {'\\', escape};
    }
  }
  return out += rest;
}

std::string ComplexRepr(std::complex<double> value) {
  const std::string imaginary = ComplexPart(value.imag());
  if (value.real() == 0 && !std::signbit(value.real())) return imaginary + "j";
  return Cat("(", ComplexPart(value.real()), imaginary[0] == '-' ? "" : "+", imaginary, "j)");
}

std::optional<Arg> ParseNumber(std::string_view text) {
  if (const std::string_view digits = WithoutMinus(text); AllDigits(digits)) {
    if (digits[0] == '0' && digits.size() > 1) return std::nullopt;
    int64_t value = 0;
    return absl::SimpleAtoi(Piece(text), &value) ? Arg(value) : Arg::BigInt(text);
  }
  if (const std::optional<double> value = ParseReal(text)) return Arg(*value);
  return ParseComplex(text);
}

Arg MakeInterval(Arg::Kind kind, std::vector<Arg> items) {
  const bool is_range = kind == Arg::Kind::kRange;
  if (items.size() == 1) items.insert(items.begin(), is_range ? Arg(0) : Arg());
  if (items.size() == 2) items.push_back(is_range ? Arg(1) : Arg());
  return Arg::Container(kind, items);
}

bool IsDottedName(std::string_view text) {
  for (const absl::string_view part : absl::StrSplit(Piece(text), '.')) {
    if (!IsIdentifier({part.data(), part.size()})) return false;
  }
  return true;
}

void AppendUtf8(std::string& out, char32_t code_point) {
  constexpr unsigned kLeadOfTail[] = {0, 0xc0, 0xe0, 0xf0};
  int tail = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
  out += static_cast<char>(kLeadOfTail[tail] | code_point >> (6 * tail));
  while (tail-- > 0) out += static_cast<char>(0x80 | (code_point >> (6 * tail) & 0x3f));
}

}  // namespace fxir::internal::text
