// The contracts that a module has once it is specialized.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_NARROWING_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_NARROWING_H_

#include <vector>

#include "fxir/passes/transforms/specialize.h"

namespace fxir::internal {

struct Narrowing {
  std::vector<InputContract> contracts;  // One for each placeholder.
  ShapeOptions shapes;                   // What records the values that go with them.
};

// Changes nothing. Throws if `options` do not fit the graph or its present contracts.
Narrowing NarrowContracts(const GraphModule& module, const SpecializeOptions& options);

// `contracts`, one for each placeholder, with the rank, dtype and sizes of its recorded example for
// each tensor that is promised nothing. Symbolic sizes stay open.
std::vector<InputContract> WithRecordedInputs(const GraphModule& module,
                                              std::vector<InputContract> contracts);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_NARROWING_H_
