// Orders that an operator's decomposition shares with its other rules. Defined with the views and
// with the products.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DEFS_ORDERS_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DEFS_ORDERS_H_

#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/shape.h"

namespace fxir::internal::inference {

// The permutation that `movedim` makes.
Axes OrderAfterMoving(const Shape& input, const Ints& from, const Ints& to);

// For the matrices from one position up to another, where their last product divides them.
using ChainSplits = std::map<std::pair<size_t, size_t>, size_t>;
// The order that takes the fewest MACs, as in torch. Empty for a symbolic or very long chain.
ChainSplits CheapestSplits(const std::vector<Shape>& chain);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DEFS_ORDERS_H_
