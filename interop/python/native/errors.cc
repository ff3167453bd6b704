// Turns fxir::Error, and nanobind's refusal of an argument, into `fxir.Error`.

#include "fxir/interop/python/native/errors.h"

#include <array>
#include <cstddef>
#include <exception>
#include <iterator>
#include <new>
#include <string_view>
#include <utility>

#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::python {
namespace {

constexpr const char* kCodeNames[] = {
    "invalid_argument", "invalid_graph",  "not_found", "malformed",
    "unsupported",      "limit_exceeded", "io"};
static_assert(std::size(kCodeNames) == static_cast<size_t>(ErrorCode::kIo) + 1);

void SetError(const nb::object& error) { PyErr_SetObject(error.type().ptr(), error.ptr()); }

void TranslateError(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ArgumentError& error) {
    SetError(Hook("ArgumentError")(ToMessage(error.what())));
  } catch (const Error& error) {
    const nb::object node = error.node().empty() ? nb::none() : nb::object(ToMessage(error.node()));
    SetError(Hook("Error")(ToMessage(error.what()), kCodeNames[static_cast<size_t>(error.code())],
                           node));
  }
}

// Replaces the pending TypeError if nanobind has just raised it. One that comes from a user's
// callback has a traceback by now, and is left alone.
void TranslateMismatch() noexcept {
  try {
    nb::python_error error;
    const nb::str text(error.value());
    const nb::str message = ToStr("incompatible function arguments");
    if (!error.traceback() && PyUnicode_Contains(text.ptr(), message.ptr()) == 1) {
      SetError(Hook("ArgumentError")(text));
    } else {
      error.restore();
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (...) {
    PyErr_NoMemory();
  }
}

// nanobind has no hook for arguments that fit no signature, so each function's vectorcall pointer
// (PEP 590) is swapped for a wrapper. All functions share a few dispatchers, and each of those gets
// a wrapper of its own, so that a call that succeeds costs only one more jump. As the
// one entrance to the native module, it also counts the calls for gil.h.
constexpr size_t kMaxDispatchers = 32;
std::array<vectorcallfunc, kMaxDispatchers> dispatchers{};

template <size_t kIndex>
PyObject* Dispatch(PyObject* function, PyObject* const* args, size_t count, PyObject* keywords) {
  if (activity.is_reserved && !WaitForTurn()) return nullptr;
  ++activity.calls;
  PyObject* result = dispatchers[kIndex](function, args, count, keywords);
  --activity.calls;
  if (result == nullptr && PyErr_Occurred() == PyExc_TypeError) TranslateMismatch();
  return result;
}

constexpr auto kWrappers = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
  return std::array<vectorcallfunc, kMaxDispatchers>{Dispatch<kIndices>...};
}(std::make_index_sequence<kMaxDispatchers>());

void WrapFunction(nb::handle function) {
  const PyTypeObject* type = Py_TYPE(function.ptr());
  if (!std::string_view(type->tp_name).starts_with("nanobind.nb_")) return;
  auto& call = *reinterpret_cast<vectorcallfunc*>(reinterpret_cast<char*>(function.ptr()) +
                                                  type->tp_vectorcall_offset);
  size_t index = 0;
  while (dispatchers.at(index) != nullptr && dispatchers[index] != call) ++index;
  dispatchers[index] = std::exchange(call, kWrappers[index]);
}

// The functions, methods and properties of a module or a class.
void WrapMembers(nb::handle scope) {
  for (const nb::handle member : scope.attr("__dict__").attr("values")()) {
    if (PyType_Check(member.ptr())) {
      if (nb::type_check(member)) WrapMembers(member);
    } else if (PyObject_TypeCheck(member.ptr(), &PyProperty_Type) != 0) {
      WrapFunction(member.attr("fget"));
      WrapFunction(member.attr("fset"));
    } else if (PyVectorcall_Function(member.ptr()) != nullptr) {
      WrapFunction(member);
    }
  }
}

}  // namespace

void TranslateErrors(nb::module_& m) {
  nb::register_exception_translator(TranslateError);
  WrapMembers(m);
}

void SetCurrentError() noexcept {
  try {
    TranslateError(std::current_exception(), nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void CheckCallback(nb::handle callback, const char* name) {
  if (callback.is_none() || PyCallable_Check(callback.ptr()) != 0) return;
  throw ArgumentError(
      internal::Cat("`", name, "` must be a function, not ", Py_TYPE(callback.ptr())->tp_name));
}

}  // namespace fxir::python
