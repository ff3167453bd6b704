// A program's calling convention: `(args, kwargs)` in, and one flat tuple out.

#ifndef FXIR_INTEROP_PT2_INTERNAL_PROGRAM_CONVENTION_H_
#define FXIR_INTEROP_PT2_INTERNAL_PROGRAM_CONVENTION_H_

#include "fxir/interop/pt2/internal/program.h"

namespace fxir::internal::pt2 {

// Gives an unlifted module a pytree convention of export's form. Trailing parameters that the
// example left at their defaults become those constants, as they would in an export.
void SettleInputs(GraphModule& module);

// Flattens the result, and completes the convention's `out_spec` to match.
void SettleResults(GraphModule& module);

// torch pastes keys and string inputs between the quotes of code that it then runs. This refuses
// text that would end the quotes.
void RequireSafeGuards(const Program& program);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_PROGRAM_CONVENTION_H_
