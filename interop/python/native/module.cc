// The module `fxir._native`, and its one exception.

#include <iterator>

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"

namespace fxir::python {
namespace {

constexpr const char* kCodeNames[] = {
    "invalid_argument", "invalid_graph",  "not_found", "malformed",
    "unsupported",      "limit_exceeded", "io"};
static_assert(std::size(kCodeNames) == static_cast<size_t>(ErrorCode::kIo) + 1);

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // The message may quote bytes of a damaged file.
    const std::string_view what = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(
        what.data(), static_cast<Py_ssize_t>(what.size()), "backslashreplace"));
    const nb::object type = Hook("Error");
    const nb::object node = error.node().empty() ? nb::none() : nb::cast(error.node());
    PyErr_SetObject(type.ptr(),
                    type(message, kCodeNames[static_cast<size_t>(error.code())], node).ptr());
  }
}

void Bind(nb::module_& m) {
  // Graphs that are alive at exit, as in any script, are no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(TranslateError);
  m.attr("version") = FXIR_VERSION;

  BindConstants(m);
  BindModules(m);
  BindNode(m);
  BindGraph(m);
  BindImport(m);
  BindExport(m);
  BindSerialization(m);
  BindExtension(m);
  BindRewrite(m);
  BindCompare(m);
  BindPasses(m);
  BindCost(m);
  BindLayers(m);
}

}  // namespace
}  // namespace fxir::python

NB_MODULE(_native, m) { fxir::python::Bind(m); }
