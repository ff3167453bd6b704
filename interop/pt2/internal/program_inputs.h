// A program's inputs: their values, which torch checks them against, and the guards and ranges.

#ifndef FXIR_INTEROP_PT2_INTERNAL_PROGRAM_INPUTS_H_
#define FXIR_INTEROP_PT2_INTERNAL_PROGRAM_INPUTS_H_

#include <span>
#include <vector>

#include "fxir/interop/pt2/internal/notes.h"
#include "fxir/interop/pt2/internal/program.h"

namespace fxir::internal::pt2 {

// What an unlifted module demands of its placeholders.
struct InputChecks {
  std::vector<Expr> guards{};
  std::vector<InputContract> contracts{};  // One for each placeholder.
  // Whether `guards`, or else export's hook, are all that it demands.
  bool are_exports = false;
};

// Reads the checks, and removes export's guards from the module.
InputChecks TakeInputChecks(GraphModule& module);

// Gives every node the value that a program needs. torch takes the placeholders' for its checks, so
// an example that is narrower than the contract gives way to that, and each symbol gets a hint and
// a name of torch's form.
void RecordProgramValues(GraphModule& module, std::span<const InputContract> contracts);

// Fills in the ranges and guards of `program`, for a module whose values are so recorded.
void DescribeInputs(const GraphModule& module, const InputChecks& checks, const Notes& notes,
                    Program& program);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_PROGRAM_INPUTS_H_
