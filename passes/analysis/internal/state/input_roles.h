// Tells a model's own inputs from the weights that a front end lifted to inputs.
//
// torch.export and torch.compile leave no mark on such a placeholder but its name, so the answers
// are guesses. They may decide how a graph is reported or matched, never whether an edit is safe.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_STATE_INPUT_ROLES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_STATE_INPUT_ROLES_H_

#include "fxir/ir/node.h"

namespace fxir::internal {

// Whether `node` is a placeholder that stands for a parameter.
bool IsLiftedParameter(const Node* node);

// Whether it stands for a parameter, a buffer or a constant tensor.
bool IsLiftedWeight(const Node* node);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_STATE_INPUT_ROLES_H_
