// Each step takes one kind of damage out of the whole text, in one pass.

#include "fxir/serialization/internal/text/clean_text.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "fxir/serialization/internal/text/lines.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/log_prefix.h"
#include "fxir/serialization/internal/text/scanner.h"
#include "fxir/serialization/internal/text/statements.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

// What Windows PowerShell's `>` writes.
std::string FromUtf16(std::string_view bytes) {
  const size_t high = bytes.starts_with("\xfe\xff") ? 0 : 1;
  const auto unit = [&](size_t i) -> char32_t {
    return static_cast<uint8_t>(bytes[i + high]) << 8 | static_cast<uint8_t>(bytes[i + 1 - high]);
  };
  std::string out;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    char32_t code = unit(i);
    if (code >> 10 == 0x36 && i + 3 < bytes.size() && unit(i + 2) >> 10 == 0x37) {  // Surrogates.
      i += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(i) & 0x3ff));
    }
    AppendUtf8(out, code);
  }
  return out;
}

std::string WithoutColours(std::string_view text) {
  std::string out;
  for (size_t start = text.find("\x1b["); start != npos; start = text.find("\x1b[")) {
    out += text.substr(0, start);
    const size_t last = text.find_first_not_of("0123456789;", start + 2);
    text.remove_prefix(last == npos ? text.size() : last + absl::ascii_isalpha(text[last]));
  }
  return out += text;
}

using Replacement = std::pair<absl::string_view, absl::string_view>;
constexpr std::array<Replacement, 9> kEntities = {{{"&gt;", ">"},
                                                   {"&lt;", "<"},
                                                   {"&amp;", "&"},
                                                   {"&quot;", "\""},
                                                   {"&#34;", "\""},
                                                   {"&#39;", "'"},
                                                   {"&#x27;", "'"},
                                                   {"&apos;", "'"},
                                                   {"&nbsp;", " "}}};

// An entity within quotes may be what the string says. One outside them can be nothing else, and
// neither can the arrow of an einsum's equation.
bool IsHtmlEscaped(std::string_view text) {
  if (text.find('&') == npos) return false;
  char quote = 0;
  bool is_einsum = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\n') {
      quote = 0;
      is_einsum = false;
    } else if (c == '&') {
      const auto is_here = [rest = text.substr(i)](const Replacement& entity) {
        return rest.starts_with({entity.first.data(), entity.first.size()});
      };
      const bool is_arrow = is_einsum && text.substr(i - 1).starts_with("-&gt;");
      if (is_arrow || (quote == 0 && std::ranges::any_of(kEntities, is_here))) return true;
    } else if (quote == 0) {
      if (c == '\'' || c == '"') quote = c;
      is_einsum |= text.substr(i).starts_with("einsum");
    } else if (c == quote) {
      quote = 0;
    } else if (c == '\\' && !text.substr(i).starts_with("\\\n")) {
      ++i;
    }
  }
  return false;
}

// The same as MayContinue, for a line of a log. `message` is what `first` has behind its prefix.
bool MayContinueLog(std::string_view first, std::string_view message, std::string_view below) {
  // The end of `add_10: "f32[2]"` looks like a task's label, but then the line above would have
  // one.
  const LogPrefix own = FindLogPrefix(below);
  const bool is_false_label =
      own.logger.empty() && absl::ascii_isdigit(below[0]) && !absl::ascii_isdigit(Trim(first)[0]);
  if (own.length > 0 && !is_false_label) return false;
  // Unless the line is indented as code, it may be a heading above a graph that has no prefixes.
  if (message.starts_with("  ") || Trim(message).empty()) return true;
  return !below.starts_with("    ") && (!MayOpenGraph(message) || FindForward(message) != npos);
}

// Whether `below` may be the rest of a line that starts as `first` does, and has `last` so far.
bool MayContinue(std::string_view first, std::string_view last, std::string_view below) {
  if (below.empty()) return false;
  if (const size_t prefix = FindLogPrefix(first).length; prefix > 0) {
    return MayContinueLog(first, first.substr(prefix), below);
  }
  // Some terminals pad every line to their width. FX writes two spaces in a row at most.
  if (last.ends_with("   ")) return false;
  // A layer of `print(gm)` is followed by an indented line, or by the tree's closing `)`.
  if (first.starts_with("  ") && Trim(first).starts_with('(')) {
    return !below.starts_with("  ") && !(last.ends_with(')') && below == ")");
  }
  if (Trim(first).starts_with('%') || Trim(first).starts_with("return")) {
    return !last.ends_with("})") && !below.starts_with("  ") && !StartsStatement(Trim(below));
  }
  const bool is_source = first.starts_with("    ") || first.starts_with("def forward(");
  return is_source && !below.starts_with("    ") && !below.starts_with("class ");
}

// A terminal breaks long lines at its width, even within a word. That is taken to have happened if
// several of FX's lines go on below, and are just as long as the longest line. Blank lines make up
// for those that are joined.
std::string Unwrapped(std::string text) {
  constexpr size_t kNarrowestForSource = 60;
  const bool is_printed_graph = text.find("users=") != npos;
  if (!is_printed_graph && text.find(";  ") == npos) return text;
  const std::vector<std::string_view> lines = SplitLines(text);
  size_t width = 0;
  for (const std::string_view line : lines) width = std::max(width, line.size());
  if (!is_printed_graph && width < kNarrowestForSource) return text;

  std::vector<bool> is_cut(lines.size());
  size_t first = 0;
  for (size_t i = 0; i + 1 < lines.size(); ++i) {
    is_cut[i] = lines[i].size() == width && MayContinue(lines[first], lines[i], lines[i + 1]);
    if (!is_cut[i]) first = i + 1;
  }
  if (std::count(is_cut.begin(), is_cut.end(), true) < 2) return text;

  std::string out;
  size_t line_ends = 0;
  for (size_t i = 0; i < lines.size(); ++i) {
    out += lines[i];
    ++line_ends;
    if (!is_cut[i]) out.append(std::exchange(line_ends, 0), '\n');
  }
  return out;
}

}  // namespace

std::string CleanText(std::string_view text) {
  const bool is_utf16 = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  std::string clean =
      absl::StrReplaceAll(WithoutColours(is_utf16 ? FromUtf16(text) : text), {{"\r\r\n", "\n"},
                                                                              {"\r\n", "\n"},
                                                                              {"\r", "\n"},
                                                                              {"\ufeff", ""},
                                                                              {"\u200b", ""},
                                                                              {"\u00a0", " "},
                                                                              {"\u202f", " "},
                                                                              {"\u3000", " "}});
  if (IsHtmlEscaped(clean)) absl::StrReplaceAll(kEntities, &clean);
  return Unwrapped(std::move(clean));
}

}  // namespace fxir::internal::text
