// A state machine reads the text line by line: a line starts a statement, continues one whose
// brackets are still open, starts a new graph, or is prose. Prose between two nodes is an error,
// since it may be a mistyped node.

#include "fxir/serialization/internal/text/statements.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/serialization/internal/text/lines.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

using Kind = Statement::Kind;

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kHeader = "graph():";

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
  const char sigil = text[0];
  text.remove_prefix(1);
  const std::optional<std::string> name = ConsumePath(text);
  const bool is_named = name && (!name->empty() || text.data()[-1] == '\'');
  const bool is_glued = text.starts_with('=') && !text.starts_with("= ");
  if ((!is_named && sigil != '@') || !Consume(text, "=") || text.starts_with('=')) return false;
  // A shell's `$NAME=value command` or `$env = "value"`, and a notebook's `!NAME=value command`.
  const std::string_view word = ConsumeWord(text);
  if (sigil == '$') return word == "symbol" || (!is_glued && !word.empty());
  return sigil != '!' || !is_glued || !absl::ascii_isupper(name->empty() ? ' ' : name->front());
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

// `lowered_module_0`, if the statement is a get_attr of that.
std::string_view AttributeOf(std::string_view statement) {
  constexpr std::string_view kOpener = "get_attr[target=";
  const size_t start = statement.find(kOpener);
  if (start == npos) return {};
  statement.remove_prefix(start + kOpener.size());
  return statement.substr(0, statement.find(']'));
}

class ListingFinder {
 public:
  explicit ListingFinder(std::string& text) : text_(text) {}

  std::vector<Listing> Find() {
    InterruptCheck interrupt;
    for (const std::string_view line : SplitLines(text_)) {
      interrupt.Tick();
      indent_ = IndentOf(line);
      ReadLine(Trim(line));
    }
    CloseGraph();
    return std::move(listings_);
  }

 private:
  void ReadLine(std::string_view line) {
    if (line.empty() || ReadDelegateLine(line)) return;
    if (IsComment(line) && !commented_ && !EndsWithHeader(line)) {
      if (may_continue_ || !unfinished_.empty()) Blank(line);
    } else if (const std::optional<Statement> statement = FindStatement(line)) {
      prefix_size_ = static_cast<size_t>(statement->text.data() - line.data());
      Add(*statement, /*prefixed=*/prefix_size_ > 0);
    } else if (EndsWithHeader(line) || (line.starts_with(kHeader) && !in_graph_) ||
               line == kKernelHeader) {
      StartListing(line);
      listings_.back().has_header = true;
      listings_.back().is_kernel = line == kKernelHeader;
      prefixed_ = !line.starts_with(kHeader) && line != kKernelHeader;
      commented_ = IsComment(line);
    } else if (EndsGraph(line)) {
      CloseGraph();
      may_continue_ = prefixed_ = false;
      unfinished_ = {};
    } else if (!unfinished_.empty() || (may_continue_ && (line[0] == '{' || line[0] == '('))) {
      Continue(line);
    } else {
      ReadOtherText(line);
    }
  }

  bool EndsGraph(std::string_view line) const {
    const bool in_kernel = in_graph_ && listings_.back().is_kernel;
    return in_kernel || line == kBreakLine || FindForward(line) != npos;
  }

  void ReadOtherText(std::string_view line) {
    may_continue_ = false;
    if (line.find("[target=") != npos && (in_graph_ || line[0] == '%')) {
      if (!in_graph_) StartListing(line);
      Refuse("a node such as `%x = placeholder[target=x]`", line);
    } else if (in_graph_ && IsGap(line)) {
      if (listings_.back().gap.empty()) listings_.back().gap = line;
    } else if (in_graph_ && unparsed_line_.empty() && !IsDecoration(line)) {
      // Behind a prefix that is not known, an empty line looks like this too.
      const bool is_only_prefix = prefixed_ && line.size() <= prefix_size_;
      if (!is_only_prefix) unparsed_line_ = line;
    }
  }

  // ExecuTorch follows a get_attr with `backend_id: X`, `lowered graph():` and that graph's nodes.
  bool ReadDelegateLine(std::string_view line) {
    if (last_attribute_.empty() || !in_graph_) return false;
    if (Consume(line, "backend_id:")) {
      backend_ = Trim(line);
      return true;
    }
    if (!Consume(line, "lowered graph():")) return false;
    listings_.back().delegates.push_back({std::exchange(last_attribute_, {}), backend_});
    in_delegate_ = true;
    is_delegate_indented_ = indent_ > attribute_indent_;
    ReadLine(Trim(line));  // Older releases put the first node on this line.
    return true;
  }

  // A whole node is known behind any prefix. Other statements could be prose, and are looked for
  // behind one only if the statement before them had one. In a graph that has no prefixes, a node
  // behind other words is being quoted.
  std::optional<Statement> FindStatement(std::string_view line) const {
    const bool is_quoted = in_graph_ && has_nodes_ && !prefixed_;
    const size_t target = is_quoted ? npos : line.find("[target=");
    const size_t last_start = prefixed_ ? line.size() : target == npos ? 0 : target;
    for (size_t i = 0; i <= last_start && i < line.size(); ++i) {
      if (i > 0 && absl::ascii_isalnum(line[i - 1])) continue;
      if (i > 1 && (line[i - 1] == '\'' || line[i - 1] == '"') && QuotedLength(line, i - 1) > 0)
        break;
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
    if (listings_.empty() || has_root_) listings_.push_back({line});
    has_root_ = in_graph_ = true;
    may_continue_ = false;
    unfinished_ = {};
  }

  void Refuse(std::string_view expected, std::string_view line) {
    if (!listings_.back().error) listings_.back().error = ErrorExpecting(expected, line);
  }

  void RefuseUnparsedLine() {
    if (!unparsed_line_.empty()) Refuse("a node or 'return'", unparsed_line_);
  }

  // Other text may follow a graph that FX printed and that was cut off. After nodes that were
  // written by hand, it is more likely a slip.
  void CloseGraph() {
    if (in_graph_ && has_nodes_ && !is_fx_printed_) RefuseUnparsedLine();
    in_graph_ = has_nodes_ = in_delegate_ = is_fx_printed_ = false;
    unparsed_line_ = last_attribute_ = {};
  }

  void Add(Statement statement, bool prefixed) {
    const bool is_node = statement.kind == Kind::kNode;
    if (is_node && !in_graph_) {
      // Prose may start with `%word:` too.
      if (statement.text.find("[target=") == npos) return;
      StartListing(statement.text);
    }
    printed_ = is_node && HasUserCount(statement.text);
    // A logger's other lines cannot be taken for printed nodes, but their `return` could be.
    if (printed_ && (is_fx_printed_ || prefixed)) unparsed_line_ = {};
    if (is_node || statement.kind == Kind::kReturn) RefuseUnparsedLine();
    // A cut may have taken a delegate's `return`.
    if (in_delegate_ && is_delegate_indented_ && indent_ <= attribute_indent_) in_delegate_ = false;
    const bool is_delegates = in_delegate_ && !statement.is_definition();
    if (!is_node && !is_delegates) CloseGraph();
    if (listings_.empty()) listings_.push_back({statement.text});
    in_delegate_ = is_delegates && is_node;
    in_graph_ = is_node || is_delegates || statement.kind == Kind::kNestedGraph;
    has_nodes_ = is_node || is_delegates;
    is_fx_printed_ |= printed_;
    has_root_ |= statement.kind == Kind::kNestedGraph;
    prefixed_ = prefixed;
    if (!is_delegates) {
      last_attribute_ = is_node ? AttributeOf(statement.text) : "";
      attribute_indent_ = indent_;
      backend_ = {};
    }

    awaits_target_ = is_node;
    depth_ = 0;
    const bool finished = Scan(statement.text);
    Listing& listing = listings_.back();
    last_statement_ = &(is_delegates ? listing.delegates.back().statements : listing.statements)
                           .emplace_back(statement);
    may_continue_ = is_node && !prefixed;
    unfinished_ = finished || prefixed ? std::string_view() : statement.text;
  }

  // A statement takes the lines below it only if they do finish it.
  void Continue(std::string_view line) {
    std::string_view& statement = last_statement_->text;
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
  size_t indent_ = 0;  // Of the line that is being read.

  bool has_root_ = false;           // The last listing has begun its graph.
  bool in_graph_ = false;           // A graph has begun and not yet returned.
  bool has_nodes_ = false;          // That graph has a node.
  bool is_fx_printed_ = false;      // One of them has a user count.
  bool commented_ = false;          // Its header stood in a comment.
  std::string_view unparsed_line_;  // Its first line that is no statement.

  // Of the last node outside a delegate.
  std::string_view last_attribute_;  // Its target, if it is a get_attr.
  size_t attribute_indent_ = 0;
  std::string_view backend_;
  bool in_delegate_ = false;  // Its lowered graph has begun and not yet returned.
  bool is_delegate_indented_ = false;

  // Of the last statement.
  Statement* last_statement_ = nullptr;
  size_t prefix_size_ = 0;
  bool prefixed_ = false;
  bool printed_ = false;
  bool awaits_target_ = false;
  bool may_continue_ = false;
  ptrdiff_t depth_ = 0;
  std::string_view unfinished_;
};

}  // namespace

std::vector<Listing> FindListings(std::string& text) { return ListingFinder(text).Find(); }

bool StartsStatement(std::string_view line) { return KindAtFront(line).has_value(); }

bool HasUserCount(std::string_view statement) {
  for (size_t i = 0; i < statement.size(); i += std::max<size_t>(QuotedLength(statement, i), 1)) {
    const std::string_view rest = statement.substr(i);
    if (rest.starts_with("[target=")) break;
    if (rest.starts_with("[num_users=") || rest.starts_with("[#users=")) return true;
  }
  return false;
}

}  // namespace fxir::internal::text
