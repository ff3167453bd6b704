// Python's operators on what is no tensor: numbers, sizes and tuples.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DEFS_PYTHON_NUMBERS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DEFS_PYTHON_NUMBERS_H_

#include <string_view>

#include "fxir/passes/operators/internal/table/definition.h"

namespace fxir::internal::inference {

// The rule of an operator that Python's syntax also spells. Without a tensor among its operands it
// is `function`, by its name in an Expr; otherwise `on_tensors`.
BuiltinShapeRule OrOnNumbers(std::string_view function, BuiltinShapeRule on_tensors);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DEFS_PYTHON_NUMBERS_H_
