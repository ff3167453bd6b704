// The module `fxir._native`: it binds each part, in the order in which they name each other.

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/errors.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/version.h"

namespace fxir::python {

namespace {

void Bind(nb::module_& m) {
  // Graphs that are alive at exit, as in any script, are no leak.
  nb::set_leak_warnings(false);
  m.attr("version") = FXIR_VERSION;

  BindConstants(m);
  BindModules(m);
  BindLive(m);
  BindNode(m);
  BindGraph(m);
  BindImport(m);
  BindExport(m);
  BindBaseline(m);
  BindSource(m);
  BindProgram(m);
  BindSerialization(m);
  BindExtension(m);
  BindRewrite(m);
  BindCompare(m);
  BindPasses(m);
  BindOperators(m);
  BindCost(m);
  BindValues(m);
  BindSignature(m);
  BindFolding(m);
  BindDecompose(m);
  BindLayers(m);
  TranslateErrors(m);
  InstallInterruptHandler();
}

}  // namespace
}  // namespace fxir::python

NB_MODULE(_native, m) { fxir::python::Bind(m); }
