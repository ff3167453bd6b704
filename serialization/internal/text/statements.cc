// Pasted text is first cleaned of encodings, colours and line wrapping. A state machine then reads
// it line by line: a line starts a statement, continues one whose brackets are still open, starts a
// new graph, or is prose. Prose between two nodes is an error, since it may be a mistyped node.

#include "fxir/serialization/internal/text/statements.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

using Kind = Statement::Kind;

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kHeader = "graph():";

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

bool IsComment(std::string_view line) { return line.starts_with('#') || line.starts_with("//"); }

// A code fence, a prompt or a rule: nothing that a mistyped statement could look like.
bool IsDecoration(std::string_view line) {
  return line.starts_with("```") || line.starts_with(">>>") ||
         std::ranges::none_of(line, absl::ascii_isalnum);
}

bool StartsNode(std::string_view text) {
  if (text.size() < 2 || text[0] != '%' || absl::ascii_isspace(text[1])) return false;
  text.remove_prefix(1);
  return !ConsumeWord(text).empty() && (Consume(text, ":") || Consume(text, "="));
}

bool StartsDefinition(std::string_view text) {
  if (text.empty() || std::string_view("@$&!").find(text[0]) == npos) return false;
  const bool may_be_nameless = text[0] == '@';
  text.remove_prefix(1);
  const std::optional<std::string> name = ConsumePath(text);
  const bool is_named = name && (!name->empty() || text.data()[-1] == '\'');
  return (is_named || may_be_nameless) && Consume(text, "=") && !text.starts_with('=');
}

std::optional<Kind> KindAtFront(std::string_view text) {
  if (StartsNode(text)) return Kind::kNode;
  if (StartsDefinition(text)) {
    return text.ends_with(kHeader) ? Kind::kNestedGraph : Kind::kDefinition;
  }
  if (text.starts_with("return") && ConsumeWord(text) == "return") return Kind::kReturn;
  return std::nullopt;
}

bool EndsWithHeader(std::string_view line) {
  if (!line.ends_with(kHeader)) return false;
  line.remove_suffix(kHeader.size());
  if (line.empty()) return true;
  const bool continues_word = absl::ascii_isalnum(line.back()) || line.back() == '_';
  return !continues_word && !line.ends_with("def ");
}

// A terminal breaks long lines at its width, even within a word. That is taken to have happened if
// several of FX's lines go on below, and are just as long as the longest line. Blank lines make up
// for those that are joined.
std::string Unwrapped(std::string text) {
  if (text.find("users=") == npos) return text;
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  const auto line_at = [&lines](size_t i) {
    return i < lines.size() ? std::string_view(lines[i].data(), lines[i].size()) : "";
  };
  size_t width = 0;
  for (const absl::string_view line : lines) width = std::max(width, line.size());

  std::vector<bool> is_cut(lines.size());
  bool past_first_node = false;
  for (size_t i = 0; i < lines.size(); ++i) {
    const std::string_view line = Trim(line_at(i));
    past_first_node |= line.starts_with('%');
    if (!past_first_node || lines[i].size() != width || line.ends_with("})")) continue;
    const std::string_view below = line_at(i + 1);
    is_cut[i] = !below.empty() && !below.starts_with("  ") && !KindAtFront(Trim(below));
  }
  if (std::count(is_cut.begin(), is_cut.end(), true) < 2) return text;

  std::string out;
  size_t line_ends = 0;
  for (size_t i = 0; i < lines.size(); ++i) {
    out += line_at(i);
    ++line_ends;
    if (!is_cut[i]) out.append(std::exchange(line_ends, 0), '\n');
  }
  return out;
}

class ListingFinder {
 public:
  explicit ListingFinder(std::string& text) : text_(text) {}

  std::vector<Listing> Find() {
    for (std::string_view rest = text_; !rest.empty();) {
      const size_t end = std::min(rest.find('\n'), rest.size());
      ReadLine(Trim(rest.substr(0, end)));
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    CloseGraph();
    return std::move(listings_);
  }

 private:
  void ReadLine(std::string_view line) {
    if (line.empty()) return;
    if (IsComment(line) && !commented_ && !EndsWithHeader(line)) return Blank(line);
    if (const std::optional<Statement> statement = FindStatement(line)) {
      Add(*statement, /*prefixed=*/statement->text.data() != line.data());
    } else if (EndsWithHeader(line) || (line.starts_with(kHeader) && !in_graph_)) {
      StartListing(line);
      prefixed_ = !line.starts_with(kHeader);
      commented_ = IsComment(line);
    } else if (!unfinished_.empty() || (may_continue_ && (line[0] == '{' || line[0] == '('))) {
      Continue(line);
    } else if (line.find("[target=") != npos && (in_graph_ || line[0] == '%')) {
      FailExpecting("a node such as `%x = placeholder[target=x]`", line);
    } else {
      may_continue_ = false;
      if (in_graph_ && !prefixed_ && unparsed_line_.empty() && !IsDecoration(line))
        unparsed_line_ = line;
    }
  }

  // A whole node is known behind any prefix. Other statements could be prose, and are looked for
  // behind one only if the statement before them had one.
  std::optional<Statement> FindStatement(std::string_view line) const {
    const size_t target = line.find("[target=");
    const size_t last_start = prefixed_ ? line.size() : target == npos ? 0 : target;
    for (size_t i = 0; i <= last_start && i < line.size(); ++i) {
      if (i > 0 && absl::ascii_isalnum(line[i - 1])) continue;
      const std::optional<Kind> kind = KindAtFront(line.substr(i));
      if (!kind || (kind == Kind::kReturn && !in_graph_)) continue;
      if (i == 0 || (kind == Kind::kNode ? target != npos && i < target : prefixed_)) {
        return Statement{*kind, line.substr(i)};
      }
    }
    return std::nullopt;
  }

  void StartListing(std::string_view line) {
    CloseGraph();
    // Definitions may also stand above their graph.
    if (listings_.empty() || has_root_) listings_.push_back({line, {}});
    has_root_ = in_graph_ = true;
    may_continue_ = false;
    unfinished_ = {};
  }

  // Throws if a line of the graph that is being read was not understood.
  void FailOnUnparsedLine() const {
    if (!unparsed_line_.empty()) FailExpecting("a node or 'return'", unparsed_line_);
  }

  void CloseGraph() {
    if (in_graph_ && has_nodes_) FailOnUnparsedLine();
    in_graph_ = has_nodes_ = false;
    unparsed_line_ = {};
  }

  void Add(Statement statement, bool prefixed) {
    const bool is_node = statement.kind == Kind::kNode;
    if (is_node && !in_graph_) {
      // Prose may start with `%word:` too.
      if (statement.text.find("[target=") == npos) return;
      StartListing(statement.text);
    }
    if (is_node || statement.kind == Kind::kReturn) FailOnUnparsedLine();
    if (!is_node) CloseGraph();
    if (listings_.empty()) listings_.push_back({statement.text, {}});
    in_graph_ = is_node || statement.kind == Kind::kNestedGraph;
    has_nodes_ = is_node;
    has_root_ |= statement.kind == Kind::kNestedGraph;
    prefixed_ = prefixed;

    printed_ = is_node && HasUserCount(statement.text);
    awaits_target_ = is_node;
    depth_ = 0;
    const bool finished = Scan(statement.text);
    listings_.back().statements.push_back(statement);
    may_continue_ = is_node && !prefixed;
    unfinished_ = finished || prefixed ? std::string_view() : statement.text;
  }

  // A statement takes the lines below it only if they do finish it.
  void Continue(std::string_view line) {
    std::string_view& statement = listings_.back().statements.back().text;
    unfinished_ = statement;
    if (!Scan(line)) return;
    statement = Spanning(statement, line);
    printed_ = false;
    unfinished_ = {};
  }

  // Follows the brackets of one more line of a statement, and takes a comment off its end.
  // Returns whether the statement may end there.
  bool Scan(std::string_view& line) {
    for (size_t i = 0; i < line.size(); ++i) {
      const char c = line[i];
      if (const size_t length = QuotedLength(line, i)) {
        i += length - 1;
      } else if (c == '(' || c == '[' || c == '{') {
        ++depth_;
      } else if (c == ')' || c == ']' || c == '}') {
        --depth_;
      } else if (c == '#' && i > 0 && absl::ascii_isspace(line[i - 1]) &&
                 (!printed_ || depth_ == 0)) {
        Blank(line.substr(i));
        line = Trim(line);
      }
    }
    if (line.find("[target=") != npos) awaits_target_ = false;
    return !awaits_target_ && (depth_ <= 0 || (printed_ && line.ends_with("})")));
  }

  void Blank(std::string_view part) {
    std::fill_n(text_.begin() + (part.data() - text_.data()), part.size(), ' ');
  }

  std::string& text_;
  std::vector<Listing> listings_;

  bool has_root_ = false;           // The last listing has begun its graph.
  bool in_graph_ = false;           // A graph has begun and not yet returned.
  bool has_nodes_ = false;          // That graph has a node.
  bool commented_ = false;          // Its header stood in a comment.
  std::string_view unparsed_line_;  // Its first line that is no statement.

  // Of the last statement.
  bool prefixed_ = false;
  bool printed_ = false;
  bool awaits_target_ = false;
  bool may_continue_ = false;
  ptrdiff_t depth_ = 0;
  std::string_view unfinished_;
};

}  // namespace

std::string CleanText(std::string_view text) {
  const bool is_utf16 = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  return Unwrapped(
      absl::StrReplaceAll(WithoutColours(is_utf16 ? FromUtf16(text) : text), {{"\r\r\n", "\n"},
                                                                              {"\r\n", "\n"},
                                                                              {"\r", "\n"},
                                                                              {"\ufeff", ""},
                                                                              {"\u200b", ""},
                                                                              {"\u00a0", " "},
                                                                              {"\u202f", " "},
                                                                              {"\u3000", " "}}));
}

std::vector<Listing> FindListings(std::string& text) { return ListingFinder(text).Find(); }

bool HasUserCount(std::string_view statement) {
  for (size_t i = 0; i < statement.size(); i += std::max<size_t>(QuotedLength(statement, i), 1)) {
    const std::string_view rest = statement.substr(i);
    if (rest.starts_with("[target=")) break;
    if (rest.starts_with("[num_users=") || rest.starts_with("[#users=")) return true;
  }
  return false;
}

}  // namespace fxir::internal::text
