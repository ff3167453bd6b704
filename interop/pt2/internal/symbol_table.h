// The symbols of an archive. A Symbol holds its hint and its bounds, which the archive keeps apart
// from the text of an expression, so they are gathered before any value is read.

#ifndef FXIR_INTEROP_PT2_INTERNAL_SYMBOL_TABLE_H_
#define FXIR_INTEROP_PT2_INTERNAL_SYMBOL_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "fxir/interop/pt2/internal/json.h"
#include "fxir/interop/pt2/internal/program.h"
#include "fxir/ir/expr.h"

namespace fxir::internal::pt2 {

// It must not outlive the document.
class SymbolTable {
 public:
  // `input_sizes` are the SymInts of the program's inputs, whose hints give the symbols theirs.
  SymbolTable(const Json& range_constraints, const std::vector<Json>& input_sizes);

  // A SymInt, SymFloat or SymBool of the schema.
  Expr Read(const Json& number);

  // The range constraints, once all values have been read. That of a symbol which no value has
  // constrains nothing, and is left out.
  std::vector<Range> Ranges() const;

 private:
  void SolveForHint(const Expr& size, int64_t hint);
  Expr Declare(Symbol symbol, const std::optional<Number>& hint);

  std::vector<std::pair<std::string, Range>> ranges_;  // As yet without their sizes.
  absl::flat_hash_map<std::string, size_t> range_indices_;
  Bindings hints_;
  std::map<std::string, Expr> symbols_;
  absl::flat_hash_map<absl::string_view, Expr> by_text_;
};

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_SYMBOL_TABLE_H_
