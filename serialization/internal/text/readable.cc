#include "fxir/serialization/internal/text/readable.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/lines.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

}  // namespace

std::string TraceComment(std::string_view stack_trace) {
  constexpr std::string_view kLine = "\", line ";
  const std::vector<std::string_view> lines = SplitLines(stack_trace);
  for (size_t i = lines.size(); i-- > 0;) {
    std::string_view frame = lines[i];
    if (!Consume(frame, "File \"") || frame.rfind(kLine) == npos) continue;
    const std::string_view file = frame.substr(0, frame.rfind(kLine));
    frame.remove_prefix(file.size() + kLine.size());
    const std::string_view line = ConsumeWord(frame);
    internal::Consume(frame, ",");
    std::string comment = Cat("File: ", file, ":", line, frame,
                              ", code: ", i + 1 < lines.size() ? Trim(lines[i + 1]) : "");
    // Python also ends a comment at a carriage return.
    std::ranges::replace_if(comment, absl::ascii_iscntrl, ' ');
    return std::string(Trim(comment));
  }
  return "No stacktrace found for following nodes";
}

std::string StackTraceOf(std::string_view comment) {
  Consume(comment, "File: ");
  const size_t code = std::min(comment.find(", code:"), comment.size());
  const std::string_view place = comment.substr(0, code);
  const size_t colon = place.rfind(':');
  if (colon == npos) return std::string(comment);
  std::string_view function = place.substr(colon + 1);
  const std::string_view line = ConsumeWord(function);
  comment.remove_prefix(code);
  Consume(comment, ", code:");
  return Cat("  File \"", place.substr(0, colon), "\", line ", line, function.empty() ? "" : ",",
             function, "\n    ", Trim(comment), "\n");
}

void ReadableWriter::Add(const std::string& path, std::string_view name, std::string_view function,
                         const PythonScope& scope) {
  constexpr size_t kIndent = 4;
  while (!open_.empty() && !path.starts_with(open_.back())) open_.pop_back();
  const std::string indent(kIndent * open_.size(), ' ');
  // FX, too, names a nested class by its attribute, whether Python allows that or not.
  const std::string shown = open_.empty() ? std::string(IsPlainName(name) ? name : "GraphModule")
                                          : QuoteUnlessIdentifier(path.substr(open_.back().size()));
  Append(classes_, open_.empty() ? "" : "\n", indent, "class ", shown, "(torch.nn.Module):\n");
  function.remove_suffix(1);
  for (const std::string_view line : SplitLines(function)) {
    if (!line.empty()) Append(classes_, indent, "    ", line);
    classes_ += '\n';
  }
  open_.push_back(path.empty() ? "" : path + ".");
  imports_.AddImportsOf(scope);
}

std::string ReadableWriter::Finish() {
  imports_.Require("torch");
  return imports_.Preamble() + classes_;
}

}  // namespace fxir::internal::text
