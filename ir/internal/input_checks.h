// The contract that follows from the input checks of an exported module. Files and text state a
// contract only where it differs from this, so what these functions give is part of both formats.

#ifndef FXIR_IR_INTERNAL_INPUT_CHECKS_H_
#define FXIR_IR_INTERNAL_INPUT_CHECKS_H_

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Where an exported module has its input checks: a submodule, and an entry among the hooks.
inline constexpr std::string_view kGuardsModule = "_guards_fn";
inline constexpr std::string_view kExportHook = "_export_input_checks";

using Contracts = std::vector<std::pair<Node*, InputContract>>;

// Export's guards, where they can be read and are called before anything else.
struct Guards {
  const Node* call;
  Arg list;  // Each item is a condition and its message.
};
std::optional<Guards> FindGuards(const GraphModule& gm);

// What the module's own checks let through: its guards, or else export's hook. Ranks and dtypes are
// the recorded ones. Empty, in O(1), if it has no checks that can be read.
Contracts ContractsFromChecks(const GraphModule& gm);

// What export's hook would let through, given the values that export recorded on the placeholders.
Contracts ContractsFromExportedValues(const Graph& graph);

// The placeholders, in order, whose contract is not the one that ContractsFromChecks gives.
std::vector<const Node*> PlaceholdersWithOwnContract(const GraphModule& gm);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_INPUT_CHECKS_H_
