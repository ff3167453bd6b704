// What `tensor[index]` and `tensor.name` give. Defined with the indexing and the view operators.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DEFS_TENSOR_SYNTAX_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DEFS_TENSOR_SYNTAX_H_

#include <functional>
#include <string_view>

#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {

struct Selection {
  Shape result;
  bool is_view = true;
  Dim index_bytes = 0;
};

// `count_true` gives the number of elements that a mask picks, of at most that many.
Selection Index(const Shape& tensor, const Value& index, Assumptions& known,
                const std::function<Dim(const Dim& most)>& count_true);

// The attributes `T`, `mT`, `real` and so on, which are views. Unknown for any other name.
Value ViewByAttribute(const Shape& tensor, std::string_view name);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DEFS_TENSOR_SYNTAX_H_
