// Cutting a statement into pieces. FX leaves strings unquoted, so there are no tokens to speak of:
// the reader pairs up the brackets once, splits at the commas outside them, and only then asks what
// each piece is. Every piece is a view of the whole text, and so knows its own position.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_SCANNER_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_SCANNER_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/error.h"

namespace fxir::internal::text {

// Parse turns this into an Error with a line and a column.
class SyntaxError : public Error {
 public:
  SyntaxError(const char* position, ErrorCode code, const std::string& message)
      : Error(code, message), position_(position) {}

  const char* position() const { return position_; }

 private:
  const char* position_;
};

// What a reader mended or had to leave out. Parse gives it a line and a column too.
struct Warning {
  const char* position;
  std::string message;
};
using Warnings = std::vector<Warning>;

[[noreturn]] void Fail(std::string_view at, const std::string& message,
                       ErrorCode code = ErrorCode::kMalformed);

// "expected ']', but found 'x'"
SyntaxError ErrorExpecting(std::string_view what, std::string_view found);
[[noreturn]] void FailExpecting(std::string_view what, std::string_view found);

// Runs `action`. If the IR refuses what it builds, that becomes a SyntaxError at `at`.
template <typename Action>
auto Located(std::string_view at, const Action& action) {
  try {
    return action();
  } catch (const SyntaxError&) {
    throw;
  } catch (const Error& error) {
    const bool is_limit = error.code() == ErrorCode::kLimitExceeded;
    Fail(at, error.what(), is_limit ? error.code() : ErrorCode::kMalformed);
  }
}

std::string_view Trim(std::string_view text);

// From the start of `first` to the end of `last`.
std::string_view Spanning(std::string_view first, std::string_view last);

// A group without its brackets.
inline std::string_view Inside(std::string_view group) { return group.substr(1, group.size() - 2); }

// These skip white space, and take something from the front of `rest`.
bool Consume(std::string_view& rest, std::string_view token);
void Expect(std::string_view& rest, std::string_view token);
void ExpectEnd(std::string_view rest);
std::string_view ConsumeWord(std::string_view& rest);  // Letters, digits and underscores.
// A plain or quoted path, as PathText writes it. It may be empty.
std::optional<std::string> ConsumePath(std::string_view& rest);

// The length of the string literal that starts at `index`, or 0. A quote starts one only if the
// literal is a whole item, so the apostrophe of an unquoted `it's` does not.
size_t QuotedLength(std::string_view text, size_t index);

// The methods take parts of the text that the scanner was made for.
class Scanner {
 public:
  explicit Scanner(std::string_view text);

  // The bracketed group or string literal that `text` starts with; empty if none. O(1).
  std::string_view Group(std::string_view text) const;
  bool IsGroup(std::string_view text, char opener) const;

  // Takes a group from the front of `rest`. Empty if something else is there; throws if `opener`
  // is there and is never closed.
  std::string_view ConsumeGroup(std::string_view& rest, char opener) const;
  std::string_view ExpectGroup(std::string_view& rest, char opener) const;

  // The first of `characters` that is outside every group, or npos.
  size_t Find(std::string_view text, std::string_view characters, size_t from = 0) const;

  // What stands between the commas, untrimmed. Nothing for blank text.
  std::vector<std::string_view> Split(std::string_view text) const;
  // The same, trimmed, and with a comma at the end allowed.
  std::vector<std::string_view> Items(std::string_view text) const;

 private:
  const char* start_;
  std::vector<size_t> lengths_;  // Of the group that starts at each character.
};

// The entries of `{eval, name='Net'}`.
class Options {
 public:
  // Takes the group from the front of `rest`, if it is there.
  Options(const Scanner& scanner, std::string_view& rest);

  // `key` must outlive the options.
  std::optional<std::string_view> Take(std::string_view key);
  bool TakeFlag(std::string_view key);

  // Throws if an entry has not been taken.
  void Finish() const;

 private:
  struct Entry {
    std::string_view key;
    std::string_view rest;
    bool taken = false;
  };

  Entry* Claim(std::string_view key);

  std::vector<Entry> entries_;
  std::vector<std::string_view> known_;
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_SCANNER_H_
