// Fitting a call's arguments to one of an operator's signatures, as Python and torch do.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_BIND_OVERLOADS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_BIND_OVERLOADS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/internal/skeleton.h"
#include "fxir/ir/module.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir::internal {

// One argument. Its value may have holes, which the node's operands fill from `first_operand` on.
struct Slot {
  std::string name;
  Arg value;
  uint32_t first_operand = 0;
  const Parameter* parameter = nullptr;  // Null if the operator has none of this name.
  bool is_default = false;               // Of the spelling.
  bool was_int = false;                  // It is written as an int, and stands for a list.
};

struct FittedCall {
  const Overload* overload = nullptr;
  std::vector<Slot> slots;      // One for each parameter, then those that only the spelling has.
  bool has_wrong_kind = false;  // An argument is of a kind that the schema does not list.
};

// The overload that fits best, with normalised values. `layer` gives what the call leaves out.
// Nothing if none fits. O(arguments) for each overload.
std::optional<FittedCall> MatchArguments(const Callee& callee, const Skeleton& skeleton,
                                         const Module* layer);

// Whether it is one of `parameters`, another name for one, or one that torch adds to any function.
bool IsAcceptedKeyword(std::string_view keyword, std::span<const std::string> parameters);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_BIND_OVERLOADS_H_
