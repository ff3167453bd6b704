// Matching brackets and quotes, splitting at top-level commas, and reading `{key=value}` options.

#include "fxir/serialization/internal/text/scanner.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/exact_writer.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kSpace = " \t\n";
constexpr std::string_view kOpeners = "([{<";
constexpr std::string_view kClosers = ")]}>";

void SkipSpace(std::string_view& rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(kSpace), rest.size()));
}

template <typename Predicate>
std::string_view ConsumeWhile(std::string_view& rest, Predicate accepts) {
  const std::string_view taken(rest.begin(), std::ranges::find_if_not(rest, accepts));
  rest.remove_prefix(taken.size());
  return taken;
}

bool StartsItem(std::string_view text, size_t index) {
  const std::string_view before =
      text.substr(0, text.substr(0, index).find_last_not_of(kSpace) + 1);
  return before.empty() || std::string_view("([{,:=@&").find(before.back()) != npos ||
         before.ends_with("return") || before.ends_with("= module") ||
         before.ends_with("= setting");
}

bool EndsItem(std::string_view text, size_t index) {
  const size_t after = text.find_first_not_of(kSpace, index);
  return after == npos || std::string_view(")]},:=({#").find(text[after]) != npos;
}

// `<` opens the description of an object, as in `<Mode.FAST: 1>`, and otherwise compares. Within a
// description it may be anywhere: `<function f.<locals>.<lambda> at 0x7f>`.
bool IsOpener(std::string_view text, size_t index, bool in_description) {
  if (text[index] != '<') return kOpeners.find(text[index]) != npos;
  return index + 1 < text.size() && absl::ascii_isalpha(text[index + 1]) &&
         (in_description || StartsItem(text, index));
}

}  // namespace

void Fail(std::string_view at, const std::string& message, ErrorCode code) {
  throw SyntaxError(at.data(), code, message);
}

SyntaxError ErrorExpecting(std::string_view what, std::string_view found) {
  constexpr size_t kLongestExcerpt = 32;
  found = Trim(found);
  const std::string_view excerpt = found.substr(0, std::min(found.find('\n'), kLongestExcerpt));
  return {found.data(), ErrorCode::kMalformed,
          Cat("expected ", what, ", but found ", found.empty() ? "nothing" : Quote(excerpt))};
}

void FailExpecting(std::string_view what, std::string_view found) {
  throw ErrorExpecting(what, found);
}

std::string_view Trim(std::string_view text) {
  SkipSpace(text);
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view Spanning(std::string_view first, std::string_view last) {
  return {first.data(), last.data() + last.size()};
}

bool Consume(std::string_view& rest, std::string_view token) {
  SkipSpace(rest);
  return internal::Consume(rest, token);
}

void Expect(std::string_view& rest, std::string_view token) {
  if (!Consume(rest, token)) FailExpecting(Quote(token), rest);
}

void ExpectEnd(std::string_view rest) {
  if (!Trim(rest).empty()) FailExpecting("nothing more", rest);
}

std::string_view ConsumeWord(std::string_view& rest) {
  SkipSpace(rest);
  return ConsumeWhile(rest, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::optional<std::string> ConsumePath(std::string_view& rest) {
  const std::string_view literal = rest.substr(0, rest.empty() ? 0 : QuotedLength(rest, 0));
  if (literal.empty()) return std::string(ConsumeWhile(rest, IsPlainPathCharacter));
  rest.remove_prefix(literal.size());
  return Unquote(literal);
}

size_t QuotedLength(std::string_view text, size_t index) {
  const char quote = text[index];
  if (quote != '\'' && quote != '"') return 0;
  const bool is_bytes = index > 0 && text[index - 1] == 'b';
  if (!StartsItem(text, is_bytes ? index - 1 : index)) return 0;
  for (size_t i = index + 1; i < text.size() && text[i] != '\n'; i += text[i] == '\\' ? 2 : 1) {
    if (text[i] == quote) return EndsItem(text, i + 1) ? i + 1 - index : 0;
  }
  return 0;
}

Scanner::Scanner(std::string_view text) : start_(text.data()), lengths_(text.size()) {
  std::vector<size_t> open;
  for (size_t i = 0; i < text.size(); ++i) {
    if (const size_t length = QuotedLength(text, i)) {
      lengths_[i] = length;
      i += length - 1;
    } else if (IsOpener(text, i, !open.empty() && text[open.back()] == '<')) {
      open.push_back(i);
    } else if (const size_t kind = kClosers.find(text[i]); kind != npos) {
      const bool is_angle = text[i] == '>';
      while (!is_angle && !open.empty() && text[open.back()] == '<') open.pop_back();
      if (open.empty()) continue;
      // Brackets of two kinds, as in the interval `[0, 5)`, cancel out without making a group.
      const bool matches = text[open.back()] == kOpeners[kind];
      if (matches) lengths_[open.back()] = i + 1 - open.back();
      if (matches || !is_angle) open.pop_back();
    }
  }
}

std::string_view Scanner::Group(std::string_view text) const {
  const size_t length = text.empty() ? 0 : lengths_[static_cast<size_t>(text.data() - start_)];
  return text.substr(0, length <= text.size() ? length : 0);
}

bool Scanner::IsGroup(std::string_view text, char opener) const {
  return text.starts_with(opener) && Group(text).size() == text.size();
}

std::string_view Scanner::ConsumeGroup(std::string_view& rest, char opener) const {
  SkipSpace(rest);
  if (!rest.starts_with(opener)) return rest.substr(0, 0);
  const std::string_view group = Group(rest);
  if (group.empty()) Fail(rest, Cat("this '", rest.substr(0, 1), "' is never closed"));
  rest.remove_prefix(group.size());
  return group;
}

std::string_view Scanner::ExpectGroup(std::string_view& rest, char opener) const {
  const std::string_view group = ConsumeGroup(rest, opener);
  if (group.empty()) FailExpecting(Quote({&opener, 1}), rest);
  return group;
}

size_t Scanner::Find(std::string_view text, std::string_view characters, size_t from) const {
  for (size_t i = from; i < text.size();) {
    const size_t length = Group(text.substr(i)).size();
    if (length == 0 && characters.find(text[i]) != npos) return i;
    i += std::max<size_t>(length, 1);
  }
  return npos;
}

std::vector<std::string_view> Scanner::Split(std::string_view text) const {
  std::vector<std::string_view> pieces;
  if (Trim(text).empty()) return pieces;
  for (size_t comma = Find(text, ","); comma != npos; comma = Find(text, ",")) {
    pieces.push_back(text.substr(0, comma));
    text.remove_prefix(comma + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> Scanner::Items(std::string_view text) const {
  std::vector<std::string_view> items = Split(text);
  for (std::string_view& item : items) item = Trim(item);
  if (!items.empty() && items.back().empty()) items.pop_back();
  return items;
}

Options::Options(const Scanner& scanner, std::string_view& rest) {
  const std::string_view group = scanner.ConsumeGroup(rest, '{');
  if (group.empty()) return;
  for (std::string_view item : scanner.Items(Inside(group))) {
    const std::string_view key = ConsumeWord(item);
    if (key.empty()) FailExpecting("the name of an option", item);
    entries_.push_back({key, item});
  }
}

Options::Entry* Options::Claim(std::string_view key) {
  if (entries_.empty()) return nullptr;
  known_.push_back(key);
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  if (entry == entries_.end()) return nullptr;
  entry->taken = true;
  return &*entry;
}

std::optional<std::string_view> Options::Take(std::string_view key) {
  Entry* entry = Claim(key);
  if (entry == nullptr) return std::nullopt;
  Expect(entry->rest, "=");
  return Trim(entry->rest);
}

bool Options::TakeFlag(std::string_view key) {
  const Entry* entry = Claim(key);
  if (entry != nullptr) ExpectEnd(entry->rest);
  return entry != nullptr;
}

void Options::Finish() const {
  const auto entry = std::ranges::find(entries_, false, &Entry::taken);
  if (entry == entries_.end()) return;
  const std::vector<std::string> known(known_.begin(), known_.end());
  if (std::ranges::find(known, entry->key) != known.end()) {
    Fail(entry->key, Cat("the option '", entry->key, "' is given twice"));
  }
  Fail(entry->key, Cat("'", entry->key, "' is not an option here", DidYouMean(entry->key, known)));
}

}  // namespace fxir::internal::text
