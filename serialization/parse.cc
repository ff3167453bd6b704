// From text to a module: cleaning the text, reading a graph of it, and placing errors and warnings.

#include "fxir/serialization/parse.h"

#include <string>

#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/candidates.h"
#include "fxir/serialization/internal/text/paste.h"

namespace fxir {

using internal::Cat;
namespace text = internal::text;

std::shared_ptr<GraphModule> Parse(std::string_view text, std::string_view source_name,
                                   const ParseOptions& options, ParseReport* report) {
  if (options.index && !options.banner.empty()) {
    throw Error(ErrorCode::kInvalidArgument, "choose a graph by its index or its banner, not both");
  }
  if (text.size() > kMaxTextSize) {
    throw Error(ErrorCode::kLimitExceeded, Cat(source_name, ": a text may have 1 GiB"));
  }
  text::Paste paste(text);
  const auto placed = [&](const char* position, std::string_view message) {
    const auto [line, column] = paste.PlaceOf(position);
    return Cat(source_name, ":", options.first_line + line, ":", column + 1, ": ", message);
  };
  try {
    text::Warnings warnings;
    std::shared_ptr<GraphModule> module = text::ReadChosenGraph(paste, options, warnings);
    if (report == nullptr) return module;
    *report = {};
    for (const auto& [position, message] : warnings) {
      report->warnings.push_back(placed(position, message));
    }
    return module;
  } catch (const text::SyntaxError& error) {
    throw Error(error.code(), placed(error.position(), error.what()));
  }
}

}  // namespace fxir
