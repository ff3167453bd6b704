// FX's printed form, with Python's own words for the objects that are alive in this process.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_PRINTING_H_
#define FXIR_INTEROP_PYTHON_NATIVE_PRINTING_H_

#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/graph.h"

namespace fxir::python {

nb::str Printed(const Graph& graph);
nb::str Printed(const Node& node);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_PRINTING_H_
