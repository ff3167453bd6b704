// Moving a module to another device.

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_DEVICES_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_DEVICES_H_

#include <string>

#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Moves the weights, the inputs' values, and each device in the graphs that one of those was on.
// No data is copied: a weight keeps its storage, and only says where it belongs. One that had no
// data, or goes to "meta", has none. Throws, and changes nothing, for a weight that is no plain
// tensor.
void MoveToDevice(GraphModule& module, const std::string& device);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_DEVICES_H_
