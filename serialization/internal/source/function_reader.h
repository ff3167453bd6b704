// Reading one `forward` into a graph.

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_FUNCTION_READER_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_FUNCTION_READER_H_

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/internal/source/argument_reader.h"
#include "fxir/serialization/internal/source/finder.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {

// Fills the empty graph of `module`. Only in source that `is_generated` can a name that is never
// defined be an input that was cut off. Throws SyntaxError.
void ReadFunction(const FunctionText& text, bool is_generated, SourceGlobals& globals,
                  GraphModule& module, Warnings& warnings);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_FUNCTION_READER_H_
