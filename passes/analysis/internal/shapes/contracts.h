// Which contracts still hold. One that rests on a check lapses with it: whoever erases export's
// guards, or puts a call between an input and its check, means the module to take other inputs.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CONTRACTS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CONTRACTS_H_

#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// One for each placeholder; empty where it has lapsed. O(placeholders and their uses).
std::vector<InputContract> ContractsInForce(const GraphModule& module);

// What inference starts from. Strides start from an unknown offset unless that is promised too.
Value PromisedValue(const InputContract& contract);

// For an edit that removes the signs of a lapse, such as the guards that nothing calls any more.
void ClearLapsedContracts(GraphModule& module);

// For an edit that removes the checks on purpose: the contracts in force no longer rest on them.
// Removes export's hook, and returns whether there was one.
bool DetachContractsFromChecks(GraphModule& module);

// Notes in the metadata of both that the contract of `placeholder` rests on its user `check`.
void TieContractTo(Node* check, Node* placeholder);
// Whether it is such a check.
bool IsCheckOfContract(const Node* node);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CONTRACTS_H_
