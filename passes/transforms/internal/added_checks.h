// The checks that a pass adds where it assumes more than it was promised.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_ADDED_CHECKS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_ADDED_CHECKS_H_

#include <cstddef>
#include <span>
#include <string_view>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Throws if one of export's guards refuses every input that `contracts` allow. There is a contract
// for each placeholder, here and below.
void RequireGuardsToPass(const GraphModule& module, std::span<const InputContract> contracts);

// Sets the contracts, and makes the module refuse what only those `before` allowed: by further
// guards where it has export's, and else by asserts. Returns how many inputs are narrower.
size_t EnforceContracts(GraphModule& module, std::span<const InputContract> before,
                        std::span<const InputContract> after);

// Asserts the rank of `tensor` just before `user`, naming the pass that relies on it.
void AssertRank(Node* tensor, size_t rank, Node* user, std::string_view pass);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_ADDED_CHECKS_H_
