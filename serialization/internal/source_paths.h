// Keeps the folders of the machine on which a model was captured out of a saved file.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_PATHS_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_PATHS_H_

#include <memory>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// A copy whose stack traces name each file without its folder: `File "model.py", line 7`.
std::shared_ptr<GraphModule> WithoutSourcePaths(const GraphModule& gm);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_PATHS_H_
