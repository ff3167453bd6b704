// With this header, a function bound by nanobind takes Python's fxir.GraphModule as
// `fxir::GraphModule&` (const or not), and takes or returns `std::shared_ptr<fxir::GraphModule>`.
// Nothing is copied, and a fxir::Error is raised as fxir.Error.

#ifndef FXIR_INTEROP_EXTENSION_NANOBIND_H_
#define FXIR_INTEROP_EXTENSION_NANOBIND_H_

#include <nanobind/nanobind.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <utility>

#include "fxir/interop/extension/python.h"

namespace NB_NAMESPACE {
namespace detail {

template <>
struct type_caster<std::shared_ptr<fxir::GraphModule>> {
  using Value = std::shared_ptr<fxir::GraphModule>;
  template <typename T>
  using Cast = Value;
  static constexpr auto Name = const_name("fxir.GraphModule");

  // nanobind lets nothing be thrown here, and its own error would hide why a module was refused.
  // So that reason is kept until the function asks for its argument.
  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    module_ = fxir::internal::python::Unwrap(source.ptr());
    refusal_ = PyErr_Occurred() != nullptr ? std::make_exception_ptr(python_error()) : nullptr;
    if (module_) TranslateErrors();
    return module_ || refusal_;
  }

  template <typename T>
  bool can_cast() const noexcept {
    return !refusal_;
  }

  explicit operator Value() const {
    if (refusal_) std::rethrow_exception(refusal_);
    return module_;
  }

  static handle from_cpp(Value module, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return fxir::internal::python::Wrap(std::move(module));
  }

 private:
  static void TranslateErrors() {
    static bool registered = false;
    if (std::exchange(registered, true)) return;
    nanobind::register_exception_translator(
        [](const std::exception_ptr& exception, void* /*payload*/) {
          fxir::internal::python::TranslateError(exception);
        });
  }

  Value module_;
  std::exception_ptr refusal_;
};

template <>
struct type_caster<fxir::GraphModule> : type_caster<std::shared_ptr<fxir::GraphModule>> {
  template <typename T>
  using Cast = fxir::GraphModule&;

  explicit operator fxir::GraphModule&() const { return *operator Value(); }
};

}  // namespace detail
}  // namespace NB_NAMESPACE

#endif  // FXIR_INTEROP_EXTENSION_NANOBIND_H_
