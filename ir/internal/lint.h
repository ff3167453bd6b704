// The part of GraphModule::Lint that a reader of files applies.

#ifndef FXIR_IR_INTERNAL_LINT_H_
#define FXIR_IR_INTERNAL_LINT_H_

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Leaves out whether each graph fits its calling convention. Release 1.0 saved graphs that do not,
// and they must open so that they can be mended.
void LintAllButConventions(const GraphModule& module);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_LINT_H_
