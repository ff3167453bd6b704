// What `print(program)` shows below the graph: the signature and the symbols' ranges. A part that
// is cut or cannot be read is left out, with a warning.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_PROGRAM_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_PROGRAM_H_

#include <span>
#include <string_view>

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/internal/source/annotations.h"

namespace fxir::internal::text {

// `{s0: VR[2, 64], u0: VR[0, int_oo]}`. Both return whether they could read the text.
bool ReadRanges(std::string_view text, AnnotationReader& annotations, Warnings& warnings);

// `lines` are rows such as `p_weight: PARAMETER target='weight'`, or the signature's `repr`.
bool ReadSignature(std::span<const std::string_view> lines, GraphModule& module,
                   Warnings& warnings);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_PROGRAM_H_
