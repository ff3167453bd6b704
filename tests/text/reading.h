// Reading a text that is called `g`, for what comes of it.

#ifndef FXIR_TESTS_TEXT_READING_H_
#define FXIR_TESTS_TEXT_READING_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "fxir/ir/error.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"

namespace fxir {

inline std::string Reprinted(std::string_view text, const ParseOptions& options = {}) {
  return ToString(Parse(text, "g", options)->graph());
}

inline std::vector<std::string> WarningsOf(std::string_view text,
                                           const ParseOptions& options = {}) {
  ParseReport report;
  Parse(text, "g", options, &report);
  return report.warnings;
}

inline std::string Refusal(std::string_view text, const ParseOptions& options = {}) {
  try {
    return "was read as " + Reprinted(text, options);
  } catch (const Error& error) {
    return error.what();
  }
}

inline std::string Replaced(const std::string& text, absl::string_view from, absl::string_view to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

}  // namespace fxir

#endif  // FXIR_TESTS_TEXT_READING_H_
