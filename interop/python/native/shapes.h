// Inferred values as `fxir.Shape`, numbers and tuples, and back.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_SHAPES_H_
#define FXIR_INTEROP_PYTHON_NATIVE_SHAPES_H_

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::python {

// How a symbolic size shows in Python: as a str, or as a `fxir.Expr`.
enum class Symbols : uint8_t { kAsText, kAsExpr };

nanobind::object ToPython(const Expr& size, Symbols symbols);
nanobind::object ToPython(const Value& value, Symbols symbols);

// What a shape rule returned.
Value ToValue(nanobind::handle result, size_t depth = 0);

// For as long as an analysis runs: a rule in Python could delete a layer that it is reading.
std::vector<std::shared_ptr<Module>> KeepAlive(const GraphModule& module);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_SHAPES_H_
