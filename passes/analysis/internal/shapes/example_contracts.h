// The contract of a graph that torch.compile traced. ir/internal/input_checks.h has export's; this
// one needs the operator table.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_EXAMPLE_CONTRACTS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_EXAMPLE_CONTRACTS_H_

#include "fxir/ir/graph.h"
#include "fxir/ir/internal/input_checks.h"

namespace fxir::internal {

// Each tensor and symbolic size that is recorded on a placeholder, down to its strides.
Contracts ContractsFromExamples(const Graph& graph);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_EXAMPLE_CONTRACTS_H_
