// A graph as Python source. Every name, target, keyword, path and string stays data, however it
// looks, and each value is freed after its last use.

#ifndef FXIR_SERIALIZATION_PYTHON_SOURCE_H_
#define FXIR_SERIALIZATION_PYTHON_SOURCE_H_

#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir {

// The source of a module-level `forward(self, ...)` and its imports. `self` is the torch module
// that holds the table, and under a pytree convention `_in_spec` and `_out_spec`. What source
// cannot spell, such as a closure, becomes a call that raises and says what stood there.
std::string ToPython(const GraphModule& module);

// The form of FX's `print_readable()`: a class for the module, with one inside it for each nested
// graph. Nodes have their shapes, strides and devices as annotations, and the last frames of their
// stack traces as comments. Parse reads it back.
std::string ToReadable(const GraphModule& module);

struct BoundSource {
  std::string source;
  // The names that `source` reads besides Python's builtins, and the constant that each stands for.
  std::vector<std::pair<std::string, Arg>> globals;
};

// The same `forward` for a host that holds the live objects. It imports nothing: each function,
// class, dtype, tensor or other object is a global for the caller to bind.
BoundSource ToBoundPython(const GraphModule& module);

}  // namespace fxir

#endif  // FXIR_SERIALIZATION_PYTHON_SOURCE_H_
