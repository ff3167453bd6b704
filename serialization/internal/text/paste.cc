// Sorting a log's lines into streams, and taking out of each what is no part of any graph.

#include "fxir/serialization/internal/text/paste.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/clean_text.h"
#include "fxir/serialization/internal/text/lines.h"
#include "fxir/serialization/internal/text/log_prefix.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

struct Line {
  std::string_view text;
  uint32_t number;
  uint32_t column = 0;

  void RemovePrefix(size_t length) {
    column += static_cast<uint32_t>(Utf8Length(text.substr(0, length)));
    text.remove_prefix(length);
  }
};

struct Stream {
  std::string process;
  std::vector<Line> lines{};
};

// Whether the bare numbers in the prefixes stand for processes: several of them print a graph, and
// they recur, as a line's number would not.
bool NumbersAreProcesses(std::span<const std::string_view> lines) {
  constexpr size_t kLeastLinesOfEach = 3;
  absl::flat_hash_set<std::string_view> all;
  absl::flat_hash_set<std::string_view> with_graph;
  size_t count = 0;
  for (const std::string_view line : lines) {
    const std::string_view number = FindLogPrefix(line).number;
    if (number.empty()) continue;
    ++count;
    all.insert(number);
    if (FindForward(line) != npos || line.find("graph():") != npos) with_graph.insert(number);
  }
  return with_graph.size() > 1 && all.size() * kLeastLinesOfEach <= count;
}

class StreamSorter {
 public:
  explicit StreamSorter(std::span<const std::string_view> lines) {
    const bool by_number = NumbersAreProcesses(lines);
    size_t stream = StreamOf("", "");
    InterruptCheck interrupt;
    for (uint32_t number = 0; number < lines.size(); ++number) {
      interrupt.Tick();
      Line line{lines[number], number};
      const LogPrefix prefix = FindLogPrefix(line.text);
      const std::string_view prefix_text = line.text.substr(0, prefix.length);
      line.RemovePrefix(prefix.length);
      if (prefix.length > 0 || !Trim(line.text).empty()) {
        const bool is_numbered = by_number && prefix.rank.empty();
        stream = Route(is_numbered ? std::string(prefix.number) : prefix.rank, prefix.logger,
                       prefix_text);
      }
      streams_[stream].lines.push_back(line);
    }
  }

  std::vector<Stream> Take() && { return std::move(streams_); }

 private:
  struct LastLine {
    size_t stream = npos;
    std::string_view prefix{};
    bool starts_message = false;
  };

  size_t StreamOf(const std::string& process, const std::string& logger) {
    const auto [entry, is_new] = ids_.try_emplace(Cat(process, "\n", logger), streams_.size());
    if (is_new) streams_.push_back({process});
    return entry->second;
  }

  // Most loggers prefix only the first line of a message. If that opens a graph, it goes with the
  // lines below it.
  size_t Route(const std::string& process, const std::string& logger, std::string_view prefix) {
    LastLine& last = last_lines_[process];
    if (last.stream != npos && prefix == last.prefix) {
      last.starts_message = false;
      return last.stream;
    }
    const size_t stream = StreamOf(process, logger);
    if (logger.empty() && last.starts_message) {
      std::vector<Line>& above = streams_[last.stream].lines;
      const auto first = std::find_if(above.rbegin(), above.rend(),
                                      [](const Line& line) { return !Trim(line.text).empty(); });
      if (first != above.rend() && first->text.data() == last.prefix.data() + last.prefix.size() &&
          (MayOpenGraph(first->text) || first->text.find("[target=") != npos)) {
        streams_[stream].lines.push_back(*first);
        first->text = {};
      }
    }
    last = {stream, prefix, !logger.empty()};
    return stream;
  }

  std::vector<Stream> streams_;
  absl::flat_hash_map<std::string, size_t> ids_;
  absl::flat_hash_map<std::string, LastLine> last_lines_;  // By process.
};

// Whatever stands before `def forward(` is a prefix if the lines below have it too: a quotation's
// `>`, pytest's `E`, a line number, or a logger's own format.
void RemoveRepeatedPrefixes(std::span<Line> lines) {
  constexpr size_t kLongestExample = 256;
  size_t done = 0;
  for (size_t i = 0; i + 1 < lines.size(); i = std::max(i + 1, done)) {
    const size_t forward = FindForward(lines[i].text);
    if (forward > kLongestExample) continue;
    const std::string_view example = Trim(lines[i].text.substr(0, forward));
    const auto matches = [example](const Line& line) {
      return Trim(line.text).empty() || MatchPrefix(example, line.text);
    };
    if (example.empty() || !matches(lines[i + 1])) continue;
    size_t first = i;
    while (first > done && matches(lines[first - 1])) --first;
    for (done = first; done < lines.size() && matches(lines[done]); ++done) {
      lines[done].RemovePrefix(MatchPrefix(example, lines[done].text).value_or(0));
    }
  }
}

// `File "net.py", line 9, in forward`
bool IsFrame(std::string_view line) {
  return Trim(line).starts_with("File \"") && line.find("\", line ") != npos;
}

// `net.py:9: UserWarning: slow path`
bool IsWarning(std::string_view line) {
  const size_t end = line.find("Warning: ");
  return end != npos && line.substr(0, end).find(": ") != npos &&
         line.substr(0, end).find_first_of("'\"%#") == npos;
}

// Python shows the code of a frame or a warning below it, two columns further in. A frame's own
// line stays, so that a graph which it interrupts is not taken for whole.
void RemoveQuotedCode(std::span<Line> lines) {
  for (size_t i = 0; i + 1 < lines.size(); ++i) {
    const size_t indent = IndentOf(lines[i].text);
    const auto is_code = [&](size_t j) {
      return j < lines.size() && !IsFrame(lines[j].text) && !Trim(lines[j].text).starts_with('%');
    };
    if (IsFrame(lines[i].text)) {
      if (indent == 0 && is_code(i + 1)) lines[++i].text = {};  // The indentation is lost.
      while (is_code(i + 1) && IndentOf(lines[i + 1].text) >= indent + 2) lines[++i].text = {};
    } else if (IsWarning(lines[i].text) && is_code(i + 1) &&
               IndentOf(lines[i + 1].text) == indent + 2) {
      lines[i].text = lines[i + 1].text = {};
    }
  }
}

// Inductor writes the nodes of each kernel as comments above its code.
void UncommentKernels(std::span<Line> lines) {
  bool in_kernel = false;
  for (Line& line : lines) {
    const size_t mark = std::min(line.text.find('#'), line.text.find("// "));
    const size_t start = line.text.find_first_not_of("#/ \t", mark);
    const std::string_view comment = start == npos ? "" : Trim(line.text.substr(start));
    if (comment == kKernelHeader) {
      in_kernel = true;
    } else if (!in_kernel || Trim(line.text).empty()) {
      continue;
    } else if (!comment.starts_with('%') && !comment.starts_with("return")) {
      in_kernel = false;
      continue;
    }
    line.RemovePrefix(start);
  }
}

}  // namespace

Paste::Paste(std::string_view original) {
  const std::string clean = CleanText(original);
  text_.reserve(clean.size() + 1);
  for (Stream& stream : StreamSorter(SplitLines(clean)).Take()) {
    RemoveRepeatedPrefixes(stream.lines);
    RemoveQuotedCode(stream.lines);
    UncommentKernels(stream.lines);
    if (!text_.empty()) Append(text_, kBreakLine, "\n");
    for (const Line& line : stream.lines) {
      origins_.push_back({static_cast<uint32_t>(text_.size()), line.number, line.column,
                          static_cast<uint32_t>(processes_.size())});
      text_ += line.text;
      text_ += '\n';
    }
    processes_.push_back(std::move(stream.process));
  }
}

const Paste::Origin& Paste::OriginOf(const char* position) const {
  const auto offset = static_cast<uint32_t>(position - text_.data());
  return *std::prev(std::ranges::upper_bound(origins_, offset, {}, &Origin::offset));
}

Paste::Place Paste::PlaceOf(const char* position) const {
  if (position == nullptr) return {0, 0};  // The text as a whole.
  const Origin& origin = OriginOf(position);
  return {origin.line, origin.column + Utf8Length({text_.data() + origin.offset, position})};
}

std::string_view Paste::ProcessOf(const char* position) const {
  return processes_[OriginOf(position).stream];
}

}  // namespace fxir::internal::text
