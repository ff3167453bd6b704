// What autograd keeps of a call for the backward pass, by torch's own formulas.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_SAVED_TENSORS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_SAVED_TENSORS_H_

#include <optional>
#include <string_view>

namespace fxir::internal {

// In any overload.
struct SavedTensors {
  bool own_input;     // 's': an input, for its own gradient, as in `sin`.
  bool other_inputs;  // 'o': an input, for another's gradient, as in `mul`.
  bool result;        // 'r': the result, or the first of several, as in `exp`.
};

// Nothing for an operator that has no formula of its own. O(log operators).
std::optional<SavedTensors> FindSavedTensors(std::string_view name);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_SCHEMA_SAVED_TENSORS_H_
