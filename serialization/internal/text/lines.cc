#include "fxir/serialization/internal/text/lines.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

}  // namespace

std::vector<std::string_view> SplitLines(std::string_view text) {
  const auto count = static_cast<size_t>(std::count(text.begin(), text.end(), '\n')) + 1;
  if (count > kMaxLines) {
    throw Error(ErrorCode::kLimitExceeded, Cat("a text may have ", kMaxLines, " lines"));
  }
  std::vector<std::string_view> lines;
  lines.reserve(count);
  for (size_t end = text.find('\n'); end != npos; end = text.find('\n')) {
    lines.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  lines.push_back(text);
  return lines;
}

size_t IndentOf(std::string_view line) {
  constexpr size_t kTabStop = 8;
  size_t columns = 0;
  for (const char c : line.substr(0, line.find_first_not_of(" \t"))) {
    columns += c == '\t' ? kTabStop - columns % kTabStop : 1;
  }
  return columns;
}

size_t FindForward(std::string_view line) {
  const size_t start = line.find("def forward(");
  if (start == npos) return npos;
  const std::string_view before = Trim(line.substr(0, start));
  const bool is_quoted = before.find_first_of("'\"`\\%") != npos || before.find("code:") != npos;
  return is_quoted ? npos : start;
}

std::string_view BannerOf(std::string_view line) {
  const size_t rule = line.find("===");
  const size_t start = line.find_first_not_of('=', rule);
  const size_t end = line.find("===", start);
  return end == npos ? std::string_view() : Trim(line.substr(start, end - start));
}

bool IsGap(std::string_view line) {
  if (line.starts_with('[') || line.starts_with('<') || line.starts_with('(')) {
    line.remove_prefix(1);
    for (const std::string_view word : {"snip", "truncated", "omitted", "skipped"}) {
      if (line.starts_with(word)) return true;
    }
    if (std::ranges::any_of(line, absl::ascii_isalnum)) return false;
  }
  return line.starts_with("..") || line.starts_with(". .") || line.starts_with("…") ||
         line.starts_with("⋮") || line == ".";
}

bool MayOpenGraph(std::string_view message) {
  message = Trim(message);
  return message.ends_with(':') || message.ends_with('(') || !BannerOf(message).empty();
}

}  // namespace fxir::internal::text
