// For editing a program in place: its own graph holds no weights, and its nodes should last.

#ifndef FXIR_INTEROP_PT2_INTERNAL_IN_PLACE_H_
#define FXIR_INTEROP_PT2_INTERNAL_IN_PLACE_H_

#include <map>
#include <string>

#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

// Leaves a program's module what torch's `program.graph_module` has: the graph and what its
// get_attr nodes read, with no signature and a plain convention.
void StripToGraph(GraphModule& module);

// Edits `target` as little as it can, until it is like `source`. Nodes correspond by name, and
// submodules by path and origin. Returns the names that nodes of the outermost graph could not get,
// since `target` has had them before, each with the name that it got.
std::map<std::string, std::string> MakeLike(GraphModule& target, GraphModule& source);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_IN_PLACE_H_
