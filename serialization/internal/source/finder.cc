// A module starts at `def forward(`, or for a fragment at a statement that only FX would write.
// From there the finder looks up for the class line, the imports and the layers, and goes down
// through the body, the nested classes and an exported program's signature.

#include "fxir/serialization/internal/source/finder.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/source/annotations.h"
#include "fxir/serialization/internal/source/layer_tree.h"
#include "fxir/serialization/internal/source/tokenizer.h"
#include "fxir/serialization/internal/text/lines.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view kSignatureHeading = "Graph signature:";
constexpr std::string_view kRangesHeading = "Range constraints:";
constexpr std::string_view kTripleQuote = R"(""")";

// ---- Kinds of line. Each takes a trimmed one.

bool IsHeader(std::string_view line) { return FindForward(line) != npos && !line.starts_with('#'); }

// The name in `class NAME(torch.nn.Module):`, which may follow a file's name.
std::optional<std::string> ClassNamed(std::string_view line) {
  const size_t keyword = line.find("class ");
  const size_t open = line.rfind('(');
  if (!line.ends_with("Module):") || keyword == npos || open == npos || open < keyword ||
      line.starts_with('#')) {
    return std::nullopt;
  }
  const std::string_view name = Trim(line.substr(0, open).substr(keyword + 5));
  const bool is_quoted = !name.empty() && QuotedLength(name, 0) == name.size();
  return is_quoted ? Unquote(name) : std::string(name);
}

bool IsReturn(std::string_view line) { return ConsumeWord(line) == "return"; }

// An assignment of some kind, or one of the few other statements that FX writes.
bool StartsLikeStatement(std::string_view line) {
  if (line == "pass" || line == "args_list.clear()" || IsReturn(line)) return true;
  if (line[0] & 0x80) return line.find(" = ") != npos;
  if (absl::ascii_isdigit(line[0]) || ConsumeWord(line).empty()) return false;
  if (line.starts_with('[') || line.starts_with(',')) return line.find('=') != npos;
  if (Consume(line, ":"))
    return line.find('=') != npos || StartsValueAnnotation(Trim(line)) || line.ends_with(';');
  const size_t sign = line.find_first_not_of("+-*/%@&|^<>");
  return sign != npos && line[sign] == '=' && !line.substr(sign).starts_with("==");
}

// Whether a statement frees variables, annotates a value or flattens a pytree, as only FX does.
bool IsGenerated(std::string_view line) {
  if (!StartsLikeStatement(line) || IsReturn(line)) return false;
  if (line.ends_with(" = None") && line.find(';') != npos) return true;
  if (line.find(".tree_flatten_spec(") != npos) return true;
  ConsumeWord(line);
  return Consume(line, ":") && StartsValueAnnotation(Trim(line));
}

bool HasValueAnnotation(std::string_view header) {
  for (size_t colon = header.find(": "); colon != npos; colon = header.find(": ", colon + 1)) {
    if (StartsValueAnnotation(header.substr(colon + 2))) return true;
  }
  return false;
}

// People write these too, so they start a fragment but prove nothing.
bool CallsOperator(std::string_view line) {
  return !ConsumeWord(line).empty() && line.starts_with(" = torch.ops.");
}

bool EndsFunction(std::string_view line) {
  if (line.starts_with('#')) return false;
  if (StartsLikeStatement(line)) return false;
  return line == kBreakLine || line.starts_with("```") || line.starts_with(kSignatureHeading) ||
         line.ends_with("graph():") || IsHeader(line) || ClassNamed(line) ||
         !BannerOf(line).empty();
}

bool IsPreamble(std::string_view line) {
  for (const std::string_view start :
       {"import ", "from ", "torch.fx._symbolic_trace.wrap(", "wrap(",
        "NoneType = ", "def _unspellable", "raise RuntimeError(f'{what}"}) {
    if (line.starts_with(start)) return true;
  }
  return false;
}

// `p_weight: PARAMETER target='weight'`. A constant result has no name.
bool IsSignatureRow(std::string_view line) {
  ConsumeWord(line);
  return line.size() > 3 && line.starts_with(": ") && absl::ascii_isupper(line[2]) &&
         absl::ascii_isupper(line[3]);
}

// ---- The finder.

class SourceFinder {
 public:
  explicit SourceFinder(std::string_view text) {
    for (const std::string_view line : SplitLines(text)) {
      if (!Trim(line).empty()) lines_.push_back({Trim(line), IndentOf(line)});
    }
  }

  std::vector<SourceText> Find() {
    std::vector<SourceText> sources;
    while (next_ < lines_.size()) {
      const std::string_view line = lines_[next_].text;
      // A line that closes more than it opens has lost its start.
      const bool starts_fragment =
          (IsGenerated(line) || CallsOperator(line)) && BracketBalance(line) >= 0;
      if (!IsHeader(line) && !starts_fragment) {
        ++next_;
        continue;
      }
      source_ = {};
      open_.clear();
      const size_t found = next_;
      if (IsHeader(line)) {
        ReadAbove();
      } else {
        RewindToFragment();
      }
      ReadFunction();
      next_ = std::max(next_, found + 1);
      while (FindNestedClass()) ReadFunction();
      ReadBelow();
      claimed_ = next_;
      sources.push_back(std::move(source_));
    }
    return sources;
  }

 private:
  struct Line {
    std::string_view text;
    size_t indent;
  };

  // A function that a later class may still be nested in.
  struct Enclosing {
    size_t index;
    std::optional<size_t> nested_indent;         // Of its nested classes, if the text shows that.
    absl::flat_hash_set<std::string_view> uses;  // The attributes of `self` that no class is yet.
  };

  std::string_view TextAt(size_t index) const {
    return index < lines_.size() ? lines_[index].text : kBreakLine;
  }

  void ReadAbove() {
    FunctionText& function = source_.functions.emplace_back();
    size_t first = next_;
    if (const auto name = first > claimed_ ? ClassNamed(TextAt(first - 1)) : std::nullopt) {
      function.name = *name;
      source_.is_generated = *name == "GraphModule" || *name == "<lambda>";
      --first;
    }
    while (first > claimed_ && IsPreamble(TextAt(first - 1))) {
      if (TextAt(--first).starts_with("import ")) source_.imports.push_back(TextAt(first));
    }
    if (function.name.empty()) first = ReadLayers(first);
    source_.start = TextAt(first);
  }

  // The tree that ends just above `end`. Returns its first line, or `end` if there is none.
  size_t ReadLayers(size_t end) {
    if (end == claimed_) return end;
    const bool is_empty = TextAt(end - 1).ends_with("()") &&
                          IsIdentifier(TextAt(end - 1).substr(0, TextAt(end - 1).size() - 2));
    if (!is_empty && TextAt(end - 1) != ")") return end;
    size_t first = end;
    ptrdiff_t depth = 0;
    do {
      if (first == claimed_ || TextAt(first - 1) == kBreakLine) return end;
      --first;
      depth -= BracketsOpenedBy(TextAt(first));
    } while (depth > 0);
    const std::string_view top = TextAt(first).substr(0, TextAt(first).rfind('('));
    if (top.starts_with('(')) return end;
    source_.functions[0].name = top.substr(top.rfind(' ') + 1);
    for (size_t i = first + 1; i + 1 < end; ++i) source_.layers.push_back(TextAt(i));
    return first;
  }

  // The statements just above the one that was recognised belong to the fragment too.
  void RewindToFragment() {
    source_.functions.emplace_back();
    const size_t indent = lines_[next_].indent;
    for (; next_ > claimed_; --next_) {
      const auto& [text, its_indent] = lines_[next_ - 1];
      const bool is_statement = its_indent == indent && StartsLikeStatement(text) &&
                                !IsReturn(text) && BracketBalance(text) == 0;
      if (!is_statement && !TraceOf(text)) break;
    }
    source_.start = TextAt(next_);
  }

  // Takes a statement, with the lines below it if they close its brackets.
  std::string_view TakeStatement(size_t from = 0) {
    const std::string_view first = TextAt(next_).substr(from);
    const bool is_header = IsHeader(first);
    size_t last = next_++;
    if (last < unclosed_until_) return first;
    for (ptrdiff_t open = BracketBalance(first); open > 0; open += BracketBalance(TextAt(last))) {
      const std::string_view below = TextAt(++last);
      if (EndsFunction(below) || IsReturn(below) || CallsOperator(below) ||
          (!is_header && IsGenerated(below))) {
        unclosed_until_ = last;
        return first;
      }
    }
    next_ = last + 1;
    return Spanning(first, TextAt(last));
  }

  // The stack trace that a comment sets, which is empty for none. Nothing for another line.
  static std::optional<std::string_view> TraceOf(std::string_view line) {
    if (!line.starts_with('#')) return std::nullopt;
    const size_t file = line.find(" File: ");
    if (file != npos) return line.substr(file + 1);
    if (line.find("No stacktrace found") != npos) return std::string_view();
    return std::nullopt;
  }

  void ReadFunction() {
    FunctionText& function = source_.functions.back();
    Enclosing enclosing{source_.functions.size() - 1, std::nullopt, {}};
    std::optional<size_t> header_indent;
    if (IsHeader(TextAt(next_))) {
      header_indent = lines_[next_].indent;
      const bool has_class = next_ > 0 && ClassNamed(TextAt(next_ - 1));
      if (has_class && lines_[next_ - 1].indent < *header_indent) {
        enclosing.nested_indent = header_indent;
      }
      function.header = TakeStatement(FindForward(TextAt(next_)));
      source_.is_generated |= HasValueAnnotation(function.header);
    }
    ReadBody(function, header_indent);
    for (const FunctionText::Statement& statement : function.body) {
      NoteAttributes(statement.text, enclosing.uses);
    }
    open_.push_back(std::move(enclosing));
  }

  // A line belongs to the body if only FX would write it, or if it is a statement that is indented
  // like the others. The body ends with its `return`, or else with the last such line.
  void ReadBody(FunctionText& function, std::optional<size_t> header_indent) {
    std::optional<size_t> indent;
    std::string_view trace;
    std::string_view other_text;
    size_t end = next_;
    while (!function.returns && !EndsFunction(TextAt(next_))) {
      const auto& [text, its_indent] = lines_[next_];
      const bool is_indented = indent
                                   ? its_indent == *indent
                                   : header_indent.value_or(0) == 0 || its_indent > *header_indent;
      if (text.starts_with('#') || text.starts_with("~~")) {
        source_.is_generated |= TraceOf(text).has_value();
        trace = TraceOf(text).value_or(trace);
        ++next_;
      } else if (IsGap(text)) {
        if (function.gap.empty()) function.gap = text;
        ++next_;
      } else if (SkipMetadata() || ReadRequirement(function)) {
        continue;
      } else if (IsGenerated(text) || (is_indented && StartsLikeStatement(text))) {
        if (!other_text.empty() && !source_.is_generated && !is_indented) break;
        if (function.interruption.empty()) function.interruption = other_text;
        source_.is_generated |= IsGenerated(text);
        // A selection may have begun within the first line's indentation.
        if (header_indent || !function.body.empty()) indent = its_indent;
        function.returns = IsReturn(text);
        function.body.push_back({TakeStatement(), trace});
        end = next_;
      } else {
        if (other_text.empty()) other_text = text;
        ++next_;
      }
    }
    // Only FX's source is taken to be cut. A model's own goes on in a way that FX would not.
    if (!function.returns && !source_.is_generated) function.interruption = other_text;
    next_ = end;
  }

  // FX_GRAPH_SHOW_META puts a long string before each node.
  bool SkipMetadata() {
    if (TextAt(next_) != kTripleQuote) return false;
    size_t last = next_ + 1;
    while (TextAt(last) != kTripleQuote) {
      if (EndsFunction(TextAt(last)) || IsGenerated(TextAt(last))) return false;
      ++last;
    }
    next_ = last + 1;
    return true;
  }

  // ToPython's `if x is ...: raise TypeError(...)`.
  bool ReadRequirement(FunctionText& function) {
    constexpr std::string_view kTest = " is ...:";
    std::string_view name = TextAt(next_);
    if (!internal::Consume(name, "if ") || !name.ends_with(kTest) ||
        !TextAt(next_ + 1).starts_with("raise ")) {
      return false;
    }
    function.required.push_back(name.substr(0, name.size() - kTest.size()));
    next_ += 2;
    return true;
  }

  static void NoteAttributes(std::string_view text, absl::flat_hash_set<std::string_view>& uses) {
    for (size_t self = text.find("self"); self != npos; self = text.find("self")) {
      text.remove_prefix(self + 4);
      if (Consume(text, ".") || Consume(text, ", \"")) uses.insert(ConsumeWord(text));
    }
  }

  // A class right below a function is nested in the one that its indentation shows. Where that is
  // lost, it is nested in the nearest that uses its name.
  bool FindNestedClass() {
    size_t line = next_;
    while (IsGap(TextAt(line))) ++line;
    const std::optional<std::string> name = ClassNamed(TextAt(line));
    if (!name || !TextAt(line).starts_with("class ") || !IsHeader(TextAt(line + 1))) return false;
    auto parent = std::find_if(open_.rbegin(), open_.rend(), [&](const Enclosing& each) {
      return each.nested_indent == lines_[line].indent;
    });
    if (parent == open_.rend()) {
      parent = std::find_if(open_.rbegin(), open_.rend(),
                            [&](const Enclosing& each) { return each.uses.contains(*name); });
    }
    if (parent == open_.rend()) return false;
    parent->uses.erase(*name);
    source_.functions.push_back({.name = *name, .parent = parent->index});
    // The reader refuses graphs that nest deeper, so the search above stays short.
    open_.resize(std::min<size_t>(open_.rend() - parent, kMaxGraphDepth + 1));
    next_ = line + 1;
    return true;
  }

  void ReadBelow() {
    size_t line = next_;
    while (IsGap(TextAt(line))) ++line;
    if (TextAt(line).starts_with(kSignatureHeading)) {
      next_ = line;
      source_.signature.push_back(Trim(TakeStatement(kSignatureHeading.size())));
      while (IsSignatureRow(TextAt(next_)) || IsGap(TextAt(next_)) || TextAt(next_) == "# inputs" ||
             TextAt(next_) == "# outputs") {
        source_.signature.push_back(TextAt(next_++));
      }
    }
    if (TextAt(next_).starts_with(kRangesHeading)) {
      source_.ranges = Trim(TakeStatement(kRangesHeading.size()));
    }
  }

  std::vector<Line> lines_;
  size_t next_ = 0;
  size_t claimed_ = 0;  // The lines above this belong to earlier modules.
  // Where the last search for a closing bracket gave up. The lines above it are taken one by one,
  // since searching again from each would take quadratic time.
  size_t unclosed_until_ = 0;
  SourceText source_;
  std::vector<Enclosing> open_;  // Outermost first.
};

}  // namespace

std::vector<SourceText> FindSources(std::string_view text) { return SourceFinder(text).Find(); }

}  // namespace fxir::internal::text
