// A model's inner results, as a model of their own: what forward hooks are used for.

#ifndef FXIR_PASSES_TRANSFORMS_EXTRACT_H_
#define FXIR_PASSES_TRANSFORMS_EXTRACT_H_

#include <memory>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir {

struct ExtractOptions {
  // Starts after these layers. Their results are then the first inputs, one for each tensor of a
  // layer that the front end looked inside. The module's own inputs follow if they are still
  // needed.
  std::vector<std::string> after{};
};

// A new module that takes what `module` takes, and returns a dict from each of `ids` to its result.
// An id is any that FindLayers gives under any options: a layer's, a block's or an operator's.
//
// A result is as it was when the layer returned: one that may be overwritten later is copied. The
// work and the weights that no result needs are left out, but writes that a result sees, earlier
// random draws and the checks on what remains all stay. docs/layers.md says where a result has the
// structure that a forward hook would see.
//
// O(size). Throws kNotFound, with the nearest ids, for one that the graph does not have.
std::shared_ptr<GraphModule> Extract(const GraphModule& module, const std::vector<std::string>& ids,
                                     const ExtractOptions& options = {});

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_EXTRACT_H_
