// With this header, a function bound by pybind11 takes Python's fxir.GraphModule as
// `fxir::GraphModule&` (const or not), and takes or returns `std::shared_ptr<fxir::GraphModule>`.
// Nothing is copied, and a fxir::Error is raised as fxir.Error.

#ifndef FXIR_INTEROP_EXTENSION_PYBIND11_H_
#define FXIR_INTEROP_EXTENSION_PYBIND11_H_

#include <pybind11/pybind11.h>

#include <exception>
#include <memory>
#include <utility>

#include "fxir/interop/extension/python.h"

namespace PYBIND11_NAMESPACE {
namespace detail {

template <>
class type_caster<std::shared_ptr<fxir::GraphModule>> {
 public:
  PYBIND11_TYPE_CASTER(std::shared_ptr<fxir::GraphModule>, const_name("fxir.GraphModule"));

  bool load(handle source, bool /*convert*/) {
    TranslateErrors();
    value = fxir::internal::python::Unwrap(source.ptr());
    if (PyErr_Occurred() != nullptr) throw error_already_set();
    return value != nullptr;
  }

  static handle cast(std::shared_ptr<fxir::GraphModule> module, return_value_policy /*policy*/,
                     handle /*parent*/) {
    TranslateErrors();
    PyObject* wrapped = fxir::internal::python::Wrap(std::move(module));
    if (wrapped == nullptr) throw error_already_set();
    return wrapped;
  }

 private:
  static void TranslateErrors() {
    static bool registered = false;
    if (std::exchange(registered, true)) return;
    register_local_exception_translator(
        [](std::exception_ptr exception) { fxir::internal::python::TranslateError(exception); });
  }
};

template <>
class type_caster<fxir::GraphModule> {
 public:
  static constexpr auto name = const_name("fxir.GraphModule");
  template <typename T>
  using cast_op_type = fxir::GraphModule&;

  bool load(handle source, bool convert) { return shared_.load(source, convert); }
  operator fxir::GraphModule&() { return *static_cast<Shared&>(shared_); }

 private:
  using Shared = std::shared_ptr<fxir::GraphModule>;

  type_caster<Shared> shared_;
};

}  // namespace detail
}  // namespace PYBIND11_NAMESPACE

#endif  // FXIR_INTEROP_EXTENSION_PYBIND11_H_
