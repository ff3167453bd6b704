// An archive's weights. Parameters and persistent buffers are listed in one config, and the other
// tensors in a second; each is a view of a record, which is a whole raw storage.

#ifndef FXIR_INTEROP_PT2_INTERNAL_WEIGHTS_H_
#define FXIR_INTEROP_PT2_INTERNAL_WEIGHTS_H_

#include <string>
#include <string_view>

#include "fxir/interop/pt2/internal/zip.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

// Puts the weights of the program `model` in the table of `module`, whose placeholders have their
// specs. None of their bytes is read.
void ReadWeights(ZipReader& zip, std::string_view model, GraphModule& module);

// A weight without data, and with `with_data` false every one, is written as a meta tensor: torch
// would fill any other empty record with zeros.
void WriteWeights(ZipWriter& zip, const GraphModule& module, bool with_data);

// The path of a weight whose data is absent, though it is not on the meta device. Else empty.
std::string FindAbsentWeight(const GraphModule& module);

// Whether the buffer at this path belongs in the state dict.
bool IsPersistent(const Module& root, std::string_view buffer);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_WEIGHTS_H_
