// A functional program returns the new value of each weight or input that it changes:
//
//   a = add(count, 1); copy_(count, a); return (y,)   -->   a = add(count, 1); return (a, y)

#ifndef FXIR_INTEROP_PT2_INTERNAL_MUTATIONS_H_
#define FXIR_INTEROP_PT2_INTERNAL_MUTATIONS_H_

#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

// Turns the copies into mutation results, and returns true, if nothing else in the module writes or
// could tell the difference. Otherwise it changes nothing. The module is unlifted, has values, and
// returns a flat tuple. An operator without a schema counts as writing unless `trusts_unknown`.
bool ReturnMutations(GraphModule& module, bool trusts_unknown);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_MUTATIONS_H_
