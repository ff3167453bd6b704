// Inputs that are no tensors, such as `mask=None` or `is_causal=False` of a traced `forward`. Which
// calls they lead to depends on their values, so lowering fixes those, as torch.export does.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_PINNED_INPUTS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_PINNED_INPUTS_H_

#include <cstddef>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Puts an input's recorded constant in place of its uses, and asserts that it is given. None is
// never recorded, so it counts where it is the default and the graph has examples of other inputs.
// Returns how many inputs it fixed.
size_t PinConstantInputs(GraphModule& module);

// Whether it does nothing but feed such asserts.
bool ChecksPinnedInput(const Node* node);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_PINNED_INPUTS_H_
