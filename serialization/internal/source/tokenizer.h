// Python's tokens, for one statement at a time. Indentation is the finder's business.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_TOKENIZER_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_TOKENIZER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace fxir::internal::text {

inline constexpr size_t kMaxTokens = size_t{1} << 22;  // In one statement.

struct Token {
  enum class Kind : uint8_t {
    kName,
    kNumber,
    kString,       // With its quotes, and the `b` of bytes.
    kDescription,  // What `repr` gives for an object that has no literal: `<class 'int'>`.
    kSign,
    kEnd,
  };

  Kind kind;
  std::string_view text;  // A view of the statement, and so also the token's position.
};

// Skips white space and comments, and ends the list with kEnd. Throws SyntaxError.
std::vector<Token> Tokenize(std::string_view text);

// The length of the token that starts with the digit `text[0]`: `3`, `1e-05`, `2j`. ParseNumber
// says whether it is a number.
size_t NumberTokenLength(std::string_view text);

// How many more brackets a line opens than it closes, outside its strings and comments.
ptrdiff_t BracketBalance(std::string_view line);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_TOKENIZER_H_
