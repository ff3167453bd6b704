// Leaves only tensors and numbers to cross from one partition to another, as a pipeline sends them.
//
//   t = max(x, 0) | y = f(t)   -->   t = max(x, 0); a = t[0]; b = t[1] | y = f((a, b))

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FLAT_CROSSINGS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FLAT_CROSSINGS_H_

#include <string>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {

// A sequence is taken apart where it is made, and a tensor's dtype or device is read again where it
// is used. The new nodes get labels. Throws kInvalidArgument, having made some of its edits, for
// any other value that would cross.
void FlattenCrossings(GraphModule& module, NodeMap<std::string>& labels);

// Whether `node` is the get_attr of a nested graph. That goes along with its user, because an
// operator such as cond is understood only while its graphs are fetched beside it.
bool FetchesGraph(const Node* node);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FLAT_CROSSINGS_H_
