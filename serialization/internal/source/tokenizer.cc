#include "fxir/serialization/internal/source/tokenizer.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/scanner.h"
#include "fxir/serialization/internal/text/unicode_names.h"

namespace fxir::internal::text {
namespace {

using Kind = Token::Kind;

constexpr size_t npos = std::string_view::npos;

// Each comes before those that it starts with.
constexpr std::string_view kLongSigns[] = {"**=", "//=", "<<=", ">>=", "...", "**", "//", "<<",
                                           ">>",  "<=",  ">=",  "==",  "!=",  "->", "+=", "-=",
                                           "*=",  "/=",  "%=",  "@=",  "&=",  "|=", "^="};
constexpr std::string_view kShortSigns = "()[]{},:;.=+-*/%@&|^~<>";

bool IsQuote(char c) { return c == '\'' || c == '"'; }
bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || (c & 0x80) != 0; }

// Of the literal whose quote starts `rest`; npos if its line ends first.
size_t StringLength(std::string_view rest) {
  for (size_t i = 1; i < rest.size() && rest[i] != '\n'; i += rest[i] == '\\' ? 2 : 1) {
    if (rest[i] == rest[0]) return i + 1;
  }
  return npos;
}

size_t DescriptionLength(std::string_view rest) {
  size_t depth = 0;
  for (size_t i = 0; i < rest.size() && rest[i] != '\n'; ++i) {
    if (rest[i] == '<') ++depth;
    if (rest[i] == '>' && rest[i - 1] != '-' && --depth == 0) return i + 1;
  }
  Fail(rest, "this '<' is never closed");
}

bool EndsOperand(const Token& token) {
  if (token.kind != Kind::kSign) return token.text != "return";
  return token.text == ")" || token.text == "]" || token.text == "}";
}

Token NameAt(std::string_view rest) {
  const std::string_view name(rest.begin(), std::ranges::find_if_not(rest, IsNameCharacter));
  if (IsIdentifier(name) || IsUnicodeName(name)) return {Kind::kName, name};
  for (const std::string_view quote : {"“", "”", "‘", "’"}) {
    if (name.find(quote) != npos) Fail(name, "an editor has curled this quote; write ' or \"");
  }
  FailExpecting("Python", name);
}

Token TokenAt(std::string_view rest, bool follows_operand) {
  const char first = rest[0];
  const char second = rest.size() > 1 ? rest[1] : '\0';
  if (const size_t mark = first == 'b' ? 1 : 0; IsQuote(mark == 0 ? first : second)) {
    const size_t length = StringLength(rest.substr(mark));
    if (length == npos) Fail(rest, "this string is never closed");
    return {Kind::kString, rest.substr(0, mark + length)};
  }
  if (absl::ascii_isdigit(first)) return {Kind::kNumber, rest.substr(0, NumberTokenLength(rest))};
  if (IsNameCharacter(first)) return NameAt(rest);
  if (first == '<' && !follows_operand) {
    return {Kind::kDescription, rest.substr(0, DescriptionLength(rest))};
  }
  if (kShortSigns.find(second) != npos) {
    for (const std::string_view sign : kLongSigns) {
      if (rest.starts_with(sign)) return {Kind::kSign, rest.substr(0, sign.size())};
    }
  }
  if (kShortSigns.find(first) == npos) FailExpecting("Python", rest);
  return {Kind::kSign, rest.substr(0, 1)};
}

}  // namespace

std::vector<Token> Tokenize(std::string_view text) {
  std::vector<Token> tokens;
  while (!text.empty()) {
    if (absl::ascii_isspace(text[0])) {
      text.remove_prefix(1);
    } else if (text[0] == '#') {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (tokens.size() == kMaxTokens) {
      Fail(text, Cat("a statement may have ", kMaxTokens, " tokens"), ErrorCode::kLimitExceeded);
    } else {
      tokens.push_back(TokenAt(text, !tokens.empty() && EndsOperand(tokens.back())));
      text.remove_prefix(tokens.back().text.size());
    }
  }
  tokens.push_back({Kind::kEnd, text});
  return tokens;
}

size_t NumberTokenLength(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && (absl::ascii_isalnum(text[end]) || text[end] == '.' ||
                               ((text[end] == '-' || text[end] == '+') && text[end - 1] == 'e'))) {
    ++end;
  }
  return end;
}

ptrdiff_t BracketBalance(std::string_view line) {
  ptrdiff_t balance = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (c == '#') i = std::min(line.find('\n', i), line.size());
    if (IsQuote(c)) {
      const size_t length = StringLength(line.substr(i));
      if (length == npos) break;
      i += length - 1;
    }
    if (c == '(' || c == '[' || c == '{') ++balance;
    if (c == ')' || c == ']' || c == '}') --balance;
  }
  return balance;
}

}  // namespace fxir::internal::text
