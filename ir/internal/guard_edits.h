// Changing export's guards when the module's inputs change.

#ifndef FXIR_IR_INTERNAL_GUARD_EDITS_H_
#define FXIR_IR_INTERNAL_GUARD_EDITS_H_

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Takes `placeholder` out of the call of the guards, which FindGuards must find. What they said of
// the other inputs by way of it stays: with x == y and z == y, removing y leaves z == x. The
// contracts that followed from the guards then follow from the new ones.
void StopGuarding(GraphModule& module, const Node* placeholder);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_GUARD_EDITS_H_
