// What the casters for pybind11 and nanobind share: taking the C++ module out of a Python
// fxir.GraphModule, and putting one in. Python's C API alone, and only while holding the GIL.
//
// The Python package is reached by name and never linked, so an extension need not use the same
// binding library or release of it. Include pybind11.h or nanobind.h rather than this file.

#ifndef FXIR_INTEROP_EXTENSION_PYTHON_H_
#define FXIR_INTEROP_EXTENSION_PYTHON_H_

#include <Python.h>

#include <exception>
#include <memory>

#include "fxir/interop/extension/build_tag.h"
#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"

// Each extension keeps its own copy of these functions, which speak for its own build.
#pragma GCC visibility push(hidden)
namespace fxir::internal::python {

struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
using Object = std::unique_ptr<PyObject, Decref>;

inline constexpr char kModuleCapsule[] = "fxir.GraphModule";  // A std::shared_ptr<GraphModule>*.
inline constexpr char kErrorCapsule[] = "fxir.Error";         // A const Error*.

// Calls a function of fxir._extension, which refuses a mismatched build before it opens a capsule.
// Null with a Python exception set if that fails, or if `argument` is null.
inline Object Call(const char* function, PyObject* argument) {
  const Object hooks(argument == nullptr ? nullptr : PyImport_ImportModule("fxir._extension"));
  return Object(hooks ? PyObject_CallMethod(hooks.get(), function, "sO", FXIR_BUILD_TAG, argument)
                      : nullptr);
}

// Null if `object` is no fxir.GraphModule, or with a Python exception set as for Call.
inline std::shared_ptr<GraphModule> Unwrap(PyObject* object) {
  const Object capsule = Call("to_capsule", object);
  if (!capsule || capsule.get() == Py_None) return nullptr;
  const void* held = PyCapsule_GetPointer(capsule.get(), kModuleCapsule);
  return held == nullptr ? nullptr : *static_cast<const std::shared_ptr<GraphModule>*>(held);
}

// A new reference, to None for a null module. Null with a Python exception set as for Call.
inline PyObject* Wrap(std::shared_ptr<GraphModule> module) {
  if (module == nullptr) return Py_NewRef(Py_None);
  const Object borrower(PyCapsule_New(&module, kModuleCapsule, nullptr));
  return Call("from_capsule", borrower.get()).release();
}

// An exception translator: raises a fxir::Error as fxir.Error, and throws any other again.
inline void TranslateError(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (Error& error) {
    const Object borrower(PyCapsule_New(&error, kErrorCapsule, nullptr));
    Call("raise_error", borrower.get());
  }
}

}  // namespace fxir::internal::python
#pragma GCC visibility pop

#endif  // FXIR_INTEROP_EXTENSION_PYTHON_H_
