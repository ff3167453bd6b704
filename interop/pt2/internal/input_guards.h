// The conditions that an exported program puts on its inputs, as trees (see guard_text.h).

#ifndef FXIR_INTEROP_PT2_INTERNAL_INPUT_GUARDS_H_
#define FXIR_INTEROP_PT2_INTERNAL_INPUT_GUARDS_H_

#include <span>
#include <vector>

#include "fxir/interop/pt2/internal/program.h"

namespace fxir::internal::pt2 {

// What torch checks of its own accord, given the values of the user's placeholders: constants,
// fixed sizes, sizes that are equal, and `ranges` but for a lower bound of 2 or less.
std::vector<Expr> ImpliedGuards(std::span<const Value> inputs, std::span<const Range> ranges);

// All that a guard can say of these contracts: also small lower bounds, derived sizes and strides.
std::vector<Expr> GuardsOfContracts(std::span<const InputContract> contracts);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_INPUT_GUARDS_H_
