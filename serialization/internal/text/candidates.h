// The graphs of a text, in whichever form, and choosing one of them.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_CANDIDATES_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_CANDIDATES_H_

#include <memory>

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/internal/text/paste.h"
#include "fxir/serialization/internal/text/scanner.h"
#include "fxir/serialization/parse.h"

namespace fxir::internal::text {

// Reads the graph that `options` chooses, or the only one. Throws SyntaxError.
std::shared_ptr<GraphModule> ReadChosenGraph(Paste& paste, const ParseOptions& options,
                                             Warnings& warnings);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_CANDIDATES_H_
