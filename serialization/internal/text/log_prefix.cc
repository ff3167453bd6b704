// A prefix is read field by field, each known by its look alone, so no logger's format is listed.

#include "fxir/serialization/internal/text/log_prefix.h"

#include <algorithm>
#include <cstdint>
#include <iterator>

#include "absl/strings/ascii.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";
constexpr size_t kLongestPrefix = 1024;

struct Field {
  enum class Kind : uint8_t {
    kNone,
    kRank,       // [rank1]  (Worker pid=77)  [1,0]<stdout>
    kTime,       // 06:01:02.123  [2023-04-10 12:28:11,630]
    kPosition,   // output_graph.py:1667]
    kLevel,      // INFO  V1225
    kNumber,     // 4242  03-02
    kSeparator,  // -  |
    kName,       // [0/0]  torch._dynamo.output_graph:
  };

  Kind kind = Kind::kNone;
  std::string_view text{};
};
using Kind = Field::Kind;

bool IsNumber(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == npos;
}

bool HasTime(std::string_view text) {
  for (size_t i = 0; i + 8 <= text.size(); ++i) {
    if (text[i + 2] == ':' && text[i + 5] == ':' && IsNumber(text.substr(i, 2)) &&
        IsNumber(text.substr(i + 3, 2)) && IsNumber(text.substr(i + 6, 2))) {
      return true;
    }
  }
  return false;
}

bool NamesProcess(std::string_view group) {
  for (const std::string_view marker : {"rank", "Rank", "RANK", "pid=", "[default", "[trainer"}) {
    const size_t at = group.find(marker);
    const size_t next = at == npos ? npos : group.find_first_not_of(" =_:", at + marker.size());
    if (next != npos && absl::ascii_isdigit(group[next])) return true;
  }
  return false;
}

bool IsLevel(std::string_view word) {
  for (const std::string_view level :
       {"DEBUG", "INFO", "WARN", "WARNING", "ERROR", "CRITICAL", "TRACE"}) {
    if (word == level) return true;
  }
  return word.size() == 5 && std::string_view("VDIWEF").find(word[0]) != npos &&
         IsNumber(word.substr(1));
}

Field GroupAt(std::string_view rest) {
  const size_t end = rest.find(rest[0] == '[' ? ']' : ')');
  if (end == npos) return {};
  const std::string_view group = rest.substr(0, end + 1);
  for (const std::string_view channel : {"<stdout>", "<stderr>"}) {  // Open MPI's.
    if (rest.substr(end + 1).starts_with(channel)) {
      return {Kind::kRank, rest.substr(0, group.size() + channel.size())};
    }
  }
  if (group.find_first_of("'\"") != npos) return {};
  if (rest[0] == '(' && group.find("pid=") == npos) return {};
  if (HasTime(group)) return {Kind::kTime, group};
  if (NamesProcess(group)) return {Kind::kRank, group};
  return {IsLevel(group.substr(1, end - 1)) ? Kind::kLevel : Kind::kName, group};
}

// `spaces` stand between the field before and `rest`. More than one is padding if it leads to a
// field that is known for sure, and otherwise the message's indentation.
Field FieldAt(std::string_view rest, size_t spaces, Kind before) {
  if (rest.empty()) return {};
  if (rest[0] == '[' || rest[0] == '(') {
    const Field group = GroupAt(rest);
    return group.kind == Kind::kName && spaces > 1 ? Field() : group;
  }
  const std::string_view word = rest.substr(0, rest.find(' '));
  const std::string_view after = rest.substr(word.size());
  const std::string_view head = word.substr(0, word.find(':'));
  if (IsLevel(head)) return {Kind::kLevel, head};
  if (word.find_first_not_of("0123456789-+/:.,TZ") == npos && absl::ascii_isdigit(word[0])) {
    return {HasTime(word) ? Kind::kTime : Kind::kNumber, word};
  }
  if (before == Kind::kNone || head.find_first_of("'\"(") != npos) return {};
  if (word == "-" || word == "|") return {Kind::kSeparator, word};
  if (const size_t file = word.rfind(".py:"); file != npos) {
    const std::string_view number = word.substr(file + 4);
    if (IsNumber(number.substr(0, number.size() - number.ends_with(']')))) {
      return {Kind::kPosition, word};
    }
  }
  if (spaces > 1) return {};
  if (before == Kind::kSeparator && (after.starts_with(" - ") || after.starts_with(" | "))) {
    return {Kind::kName, word};
  }
  const bool is_logger = (before == Kind::kLevel && spaces == 0) || head.find('.') != npos;
  const bool is_name =
      head.size() < word.size() && head.find('/') == npos && !head.ends_with(".py");
  return is_logger && is_name ? Field{Kind::kName, head} : Field();
}

// Slurm's `3: `, or the `12:` of `grep -n`, but not the start of a time.
std::string_view TaskLabelOf(std::string_view line) {
  line.remove_prefix(line.starts_with(' ') ? 1 : 0);
  const std::string_view number = line.substr(0, line.find_first_not_of(kDigits));
  const std::string_view after = line.substr(number.size());
  const bool is_label = after.starts_with(':') && !IsNumber(after.substr(1, 1));
  return is_label ? number : std::string_view();
}

}  // namespace

LogPrefix FindLogPrefix(std::string_view line) {
  line = line.substr(0, kLongestPrefix);
  LogPrefix prefix{.number = TaskLabelOf(line)};
  bool is_certain = !prefix.number.empty();
  size_t end = is_certain ? line.find(':') + 1 : 0;
  prefix.length = end;
  for (Kind before = Kind::kNone;;) {
    const size_t start = std::min(line.find_first_not_of(' ', end), line.size());
    const auto [kind, text] = FieldAt(line.substr(start), start - end, before);
    if (kind == Kind::kNone) break;
    end = start + text.size();
    end += line.substr(end).starts_with(':') ? 1 : 0;
    if (kind == Kind::kRank) {
      prefix.rank += text;
    } else if (kind == Kind::kNumber) {
      if (before == Kind::kTime && IsNumber(text) && prefix.number.empty()) prefix.number = text;
    } else {
      std::ranges::copy_if(text, std::back_inserter(prefix.logger), absl::ascii_isalpha);
    }
    // A number at the end is the message's.
    if (kind != Kind::kNumber) {
      prefix.length = end;
      is_certain |= kind == Kind::kRank || kind == Kind::kTime || kind == Kind::kPosition ||
                    before == Kind::kLevel || (kind == Kind::kLevel && text.starts_with('['));
    }
    before = kind;
  }
  if (!is_certain) return {};
  prefix.length += line.substr(prefix.length).starts_with(' ') ? 1 : 0;
  return prefix;
}

std::optional<size_t> MatchPrefix(std::string_view example, std::string_view line) {
  const auto skip = [](std::string_view text, size_t from, std::string_view characters) {
    return std::min(text.find_first_not_of(characters, from), text.size());
  };
  size_t end = 0;
  for (size_t i = skip(example, 0, " \t"); i < example.size(); i = skip(example, i, " \t")) {
    end = skip(line, end, " \t");
    if (end == line.size()) return std::nullopt;
    if (absl::ascii_isdigit(example[i]) && absl::ascii_isdigit(line[end])) {
      i = skip(example, i, kDigits);
      end = skip(line, end, kDigits);
    } else if (example[i++] != line[end++]) {
      return std::nullopt;
    }
  }
  const bool splits_word = end > 0 && end < line.size() && absl::ascii_isalnum(line[end - 1]) &&
                           absl::ascii_isalnum(line[end]);
  return splits_word ? std::nullopt : std::optional(end);
}

}  // namespace fxir::internal::text
