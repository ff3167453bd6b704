// The very source that FX's code generator gives a usual graph, in a small part of its time.
//
// It must be the same, and not only equivalent: FX pickles a module's source with the imports of
// the source that it would write itself.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_FX_SOURCE_H_
#define FXIR_INTEROP_PYTHON_NATIVE_FX_SOURCE_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/graph_module.h"

namespace fxir::python {

// All but the `def` and `return` lines, which depend on the calling convention.
struct FxSource {
  std::vector<std::string> parameters;  // With their annotations and defaults.
  std::string statements;               // Indented lines.
  std::vector<size_t> node_of_line;     // The position in the graph of each one's node.
  std::string result;
  std::string result_annotation;  // Empty, or with its arrow.
};

// For a graph whose names and constants FX spells rightly. `spelling` is a
// `_torch_private.Spelling`, which names what only Python knows, and `builder` decodes that.
// Nothing if the graph has anything unusual, which is then left to FX.
std::optional<FxSource> WriteFxSource(const GraphModule& module, nb::handle spelling,
                                      nb::handle builder);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_FX_SOURCE_H_
