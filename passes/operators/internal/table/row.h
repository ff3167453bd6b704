// A row of the operator table as it was written. Its text is parsed when a graph first calls it.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_TABLE_ROW_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_TABLE_ROW_H_

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/passes/operators/operator.h"

namespace fxir::internal {

using Traits = std::bitset<kNumTraits>;

struct Spelling {
  enum class Kind : uint8_t { kFunction, kMethod, kModule };

  Kind kind;
  std::string name;
  std::string parameters;
};

struct Row {
  struct Write {
    std::string parameters;
    std::string condition;
  };

  std::string name;
  std::vector<std::string> signatures;
  std::vector<Spelling> spellings;
  Traits traits;
  std::vector<size_t> graph_arguments;
  std::string in_place_flag;
  std::vector<Write> writes;
  std::vector<std::string> aliases;
  std::optional<std::string> random_condition;
  bool checks = false;
  bool changes_modes = false;
  bool has_unknown_effects = false;
  ShapeRule shape_rule;
  CostRule cost_rule;

  static const Row& Of(const Operator& builder) { return *builder.row_; }

  // Adds what a later row of the same name says, but for its spellings.
  void Extend(const Row& later);
};

// The built-in rows, each from the file of its name.
std::vector<Operator> AtenRows();
std::vector<Operator> NnRows();
std::vector<Operator> PythonRows();
std::vector<Operator> TraitRows();

// The name that ATen's `name` is another word for: "clamp" for "clip". Otherwise `name`.
std::string_view PreferredName(std::string_view name);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_TABLE_ROW_H_
