// The parts of the module `fxir._native`.
//
// A binding takes a module as `GraphModule&` and returns one as `std::shared_ptr<GraphModule>`;
// in Python those are `native_of(module)` and `GraphModule._wrap(native)`. It takes a node as
// `PyNode&` and returns one by `Wrap(node)` (handles.h). Other values cross by Encoder (encode.h)
// and `PyGraph::Decode`.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_BINDINGS_H_
#define FXIR_INTEROP_PYTHON_NATIVE_BINDINGS_H_

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace fxir::python {

namespace nb = nanobind;

void BindConstants(nb::module_& m);
void BindModules(nb::module_& m);
void BindLive(nb::module_& m);
void BindGraph(nb::module_& m);
void BindNode(nb::module_& m);
void BindImport(nb::module_& m);
void BindExport(nb::module_& m);
void BindBaseline(nb::module_& m);
void BindSource(nb::module_& m);
void BindProgram(nb::module_& m);
void BindSerialization(nb::module_& m);
void BindLayers(nb::module_& m);
void BindExtension(nb::module_& m);
void BindRewrite(nb::module_& m);
void BindCompare(nb::module_& m);
void BindPasses(nb::module_& m);
void BindOperators(nb::module_& m);
void BindCost(nb::module_& m);
void BindValues(nb::module_& m);
void BindSignature(nb::module_& m);
void BindFolding(nb::module_& m);
void BindDecompose(nb::module_& m);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_BINDINGS_H_
