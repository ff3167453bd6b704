// What fxir knows of each operator, for people and tools.

#ifndef FXIR_PASSES_OPERATORS_OPERATOR_INFO_H_
#define FXIR_PASSES_OPERATORS_OPERATOR_INFO_H_

#include <string>
#include <string_view>
#include <vector>

#include "fxir/passes/operators/trait.h"

namespace fxir {

struct OperatorInfo {
  std::string name{};  // As Call::name() gives it.
  // "add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor". In-place ones too.
  std::vector<std::string> overloads{};
  // Functions, layers' classes, `Tensor.` methods and synonyms, beside torch's own of its name.
  std::vector<std::string> spellings{};
  std::vector<Trait> traits{};  // Those of any overload.
  // What a call may do, by Effects' names: "writes", "random", "checks", "changes_modes",
  // "unknown".
  std::vector<std::string> effects{};
  bool has_shape_rule = false;
  bool has_work_rule = false;        // Its own, or the one that its traits imply.
  bool has_evaluation_rule = false;  // FoldConstants needs no torch for it. A view needs none.
  bool has_decomposition = false;    // For its overloads that are not core ATen.
};

// ATen's operators, the built-in definitions and those that were registered, by name.
std::vector<OperatorInfo> ListOperators();

// By its name or a synonym, with or without "aten::". Throws kNotFound, naming the nearest.
OperatorInfo DescribeOperator(std::string_view name);

}  // namespace fxir

#endif  // FXIR_PASSES_OPERATORS_OPERATOR_INFO_H_
