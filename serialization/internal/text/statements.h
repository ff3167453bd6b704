// Finding graphs in FX's printed form and the exact one, among prose, prompts, code fences and log
// prefixes.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_STATEMENTS_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_STATEMENTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {

struct Statement {
  enum class Kind : uint8_t {
    kNode,         // %relu = call_function[...
    kReturn,       // return relu
    kNestedGraph,  // @body = graph():
    kDefinition,   // @conv = ..., $s0 = ..., &torch.relu = ..., !0 = ...
  };

  Kind kind;
  std::string_view text;  // One or more lines, trimmed.

  bool is_definition() const { return kind == Kind::kNestedGraph || kind == Kind::kDefinition; }
};

// The graph that ExecuTorch prints below the get_attr of a lowered module.
struct Delegate {
  std::string_view path;
  std::string_view backend{};
  std::vector<Statement> statements{};
};

// The statements of one module. Its nodes belong to the nearest nested graph above them, if any.
struct Listing {
  std::string_view start;
  bool has_header = false;  // It starts with `graph():`.
  bool is_kernel = false;   // It is what Inductor shows of one kernel.
  std::vector<Statement> statements{};
  std::vector<Delegate> delegates{};
  std::string_view gap{};              // The first `...`.
  std::optional<SyntaxError> error{};  // The first. It counts only if this listing is read.
};

// Takes the text of a Paste, to which the results refer, and blanks out the statements' comments.
std::vector<Listing> FindListings(std::string& text);

bool StartsStatement(std::string_view line);

// Whether a node's statement has a user count, and so is as FX printed it.
bool HasUserCount(std::string_view statement);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_STATEMENTS_H_
