// Writing inferred values into nodes.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_UPDATE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_UPDATE_H_

#include <cstddef>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

namespace inference {
struct Inputs;
}

// RecordShapes, for inputs that are resolved.
size_t RecordValues(GraphModule& module, const inference::Inputs& inputs);

// Infers again, or else drops, the values that edits have made stale, and gives new nodes theirs.
// All others stay as they are, and so does a module that has no values. Where a call's arguments do
// not fit together, it has none. O(size), and quick if there is nothing to do.
void UpdateValues(GraphModule& module);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_UPDATE_H_
