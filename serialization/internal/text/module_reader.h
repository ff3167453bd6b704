// Reading a listing, in FX's printed form or the exact one, into a module with its table.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_MODULE_READER_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_MODULE_READER_H_

#include <memory>

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/internal/text/scanner.h"
#include "fxir/serialization/internal/text/statements.h"

namespace fxir::internal::text {

// Throws SyntaxError.
std::shared_ptr<GraphModule> ReadListing(const Listing& listing, Warnings& warnings);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_MODULE_READER_H_
