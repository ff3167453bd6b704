// Reading FX's Python source into a module, without running any of it.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_SOURCE_READER_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_SOURCE_READER_H_

#include <memory>

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/internal/source/finder.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {

// The module and its nested graphs are bare, since source holds no weights. Throws SyntaxError.
std::shared_ptr<GraphModule> ReadSource(const SourceText& source, Warnings& warnings);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_SOURCE_READER_H_
