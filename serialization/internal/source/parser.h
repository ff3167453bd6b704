// The subset of Python that FX and sympy print, as syntax trees. It has no control flow,
// comprehensions or lambdas. Everything here throws SyntaxError.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_PARSER_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_PARSER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"

namespace fxir::internal::text {

inline constexpr size_t kMaxSyntaxDepth = 256;

// An expression.
struct Syntax {
  enum class Kind : uint8_t {
    kName,         // `word`
    kLiteral,      // `value`: a number, a string, None, True, False or `...`
    kDescription,  // <class 'int'>
    kAttribute,    // parts[0].word
    kCall,         // parts[0](parts[1], ...)
    kKeyword,      // In a call: word=parts[0], or **parts[0] if `word` is "**"
    kIndex,        // parts[0][parts[1]]
    kSlice,        // In an index: parts[0]:parts[1]:parts[2], with None for what is left out
    kUnary,        // word parts[0]
    kBinary,       // parts[0] word parts[1]
    kTuple,
    kList,
    kDict,  // The parts are key, value, key, value...
  };

  Kind kind;
  std::string_view text;  // All of it, and so also its position.
  std::string_view word{};
  Arg value{};
  std::vector<Syntax> parts{};
  size_t depth = 1;

  bool IsName(std::string_view name) const { return kind == Kind::kName && word == name; }
  bool is_string() const { return kind == Kind::kLiteral && value.is_string(); }

  // Of a call.
  std::span<const Syntax> arguments() const { return std::span(parts).subspan(1); }
  const Syntax* FindKeyword(std::string_view key) const;
};

// What is assigned to. An annotation is kept as text, since `f32[]` is not Python.
struct Assignee {
  Syntax syntax;
  std::string_view annotation{};
};

// One of the statements that `;` joins.
struct SimpleStatement {
  enum class Kind : uint8_t {
    kAssign,   // a = value, or a = b = value
    kUnpack,   // a, b, = value
    kUpdate,   // a += value, with `sign`
    kDeclare,  // a: annotation
    kReturn,
    kExpression,
  };

  Kind kind;
  std::string_view text;
  std::vector<Assignee> targets{};
  std::string_view sign{};
  Syntax value{};
};

struct FunctionHeader {
  struct Parameter {
    std::string_view stars;
    std::string_view name;
    std::string_view annotation{};
    std::optional<Syntax> default_value{};
  };

  std::vector<Parameter> parameters;
  std::string_view result_annotation;
};

Syntax ParseExpression(std::string_view text);
std::vector<SimpleStatement> ParseStatements(std::string_view text);
// `def forward(self, x: "f32[2]" = None) -> T:`
FunctionHeader ParseFunctionHeader(std::string_view text);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_PARSER_H_
