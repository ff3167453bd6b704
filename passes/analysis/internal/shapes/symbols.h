// The symbols of a value, with those of its layout.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SYMBOLS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SYMBOLS_H_

#include <functional>

#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal::inference {

// ForEachSymbol, and also those that only a stride or an offset has.
inline void ForEachSymbolWithLayout(const Value& value,
                                    const std::function<void(const Symbol&)>& visit) {
  for (const Value& item : value.items()) ForEachSymbolWithLayout(item, visit);
  if (value.is_sequence()) return;
  ForEachSymbol(value, visit);
  if (!value.is_tensor()) return;
  const TensorType& type = value.tensor();
  type.offset.ForEachSymbol(visit);
  if (!type.strides) return;
  for (const Expr& stride : *type.strides) stride.ForEachSymbol(visit);
}

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SYMBOLS_H_
