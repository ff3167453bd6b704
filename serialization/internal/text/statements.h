// Finding graphs in pasted text, among prose, prompts, code fences and log prefixes.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_STATEMENTS_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_STATEMENTS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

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
};

// The statements of one module. Its nodes belong to the nearest nested graph above them, if any.
struct Listing {
  std::string_view start;
  std::vector<Statement> statements;
};

// UTF-8 with Unix line ends, and without byte order mark, colours, invisible spaces or a
// terminal's line breaks. Lines keep their numbers.
std::string CleanText(std::string_view text);

// Blanks out the comments of `text`, to which the results refer. Throws SyntaxError.
std::vector<Listing> FindListings(std::string& text);

// Whether a node's statement has a user count, and so is as FX printed it.
bool HasUserCount(std::string_view statement);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_STATEMENTS_H_
