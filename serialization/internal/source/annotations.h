// The values with which torch annotates nodes, written and read:
//
//   "f32[s0, 4]"   "f32[s0, 4][4, 1]cuda:0"   "Sym(Eq(Mod(s0, 2), 0))"

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_ANNOTATIONS_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_ANNOTATIONS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/meta.h"
#include "fxir/serialization/internal/source/parser.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {

// A string literal. Empty for a value that torch does not annotate, such as a tuple.
std::string AnnotationOf(const Value& value);

// Whether `text` starts as the annotation of a value does, with or without its quote.
bool StartsValueAnnotation(std::string_view text);

// One reader serves all the graphs of a module, so that they share their symbols and values.
class AnnotationReader {
 public:
  explicit AnnotationReader(Warnings& warnings) : warnings_(warnings) {}

  // Symbols are part of the values that hold them, so call these two before the first Read.
  void SetRange(std::string_view symbol, std::optional<Number> lower, std::optional<Number> upper);
  // A symbol that is one of this tensor's sizes is at least 0.
  void NoteSizes(std::string_view annotation);

  // Gives `meta` the value or the type that `annotation` states. A value that cannot be read stays
  // unknown, with a warning.
  void Read(std::string_view annotation, Meta& meta);

  // The symbolic number, if an annotation so far has had a symbol of this name.
  std::optional<Arg> FindSymbol(std::string_view name) const;
  // `2*s0 + 1`, as sympy prints it. Throws SyntaxError.
  Arg ReadNumber(const Syntax& syntax);

 private:
  Symbol& SymbolNamed(std::string_view name);
  Value ReadValue(std::string_view text);
  Value ReadTensor(std::string_view text);
  Expr ReadExpr(const Syntax& syntax);
  Expr ReadOperation(const Syntax& syntax);

  Warnings& warnings_;
  bool has_warned_ = false;
  absl::flat_hash_map<std::string_view, Symbol> symbols_;
  absl::flat_hash_map<std::string_view, Value> values_;
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_ANNOTATIONS_H_
