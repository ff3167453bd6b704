// Weights as leading inputs, as an ExportedProgram has them, or as get_attr. See docs/signature.md.

#ifndef FXIR_PASSES_TRANSFORMS_LIFT_H_
#define FXIR_PASSES_TRANSFORMS_LIFT_H_

#include "fxir/ir/graph_module.h"
#include "fxir/passes/pipeline.h"

namespace fxir {

// Makes each weight that the outermost graph reads by get_attr an input, whose spec has its path.
// The table keeps the weights. Those of the layers that it calls stay with them; Decompose brings
// them out. Counts the new inputs. O(size). Throws if the module has a custom code generator.
//
//   x = placeholder; w = get_attr[fc.weight]; f(x, w)   -->   p_fc_weight, x; f(x, p_fc_weight)
PassResult Lift(GraphModule& module);

// The reverse. Each result that is a mutation becomes a final `aten.copy_` to its target. Tokens
// and gradients stay. O(size). Throws, and changes nothing, if a lifted weight has no path.
PassResult Unlift(GraphModule& module);

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_LIFT_H_
