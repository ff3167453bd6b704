// How a failure in the native module reaches Python: always as a `fxir.Error`.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_ERRORS_H_
#define FXIR_INTEROP_PYTHON_NATIVE_ERRORS_H_

#include <string>

#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/error.h"

namespace fxir::python {

// Becomes `fxir.ArgumentError`.
class ArgumentError : public Error {
 public:
  explicit ArgumentError(const std::string& message)
      : Error(ErrorCode::kInvalidArgument, message) {}
};

// Translates fxir::Error, and nanobind's TypeError for arguments that a function of `m` cannot
// take. Call it once all is bound.
void TranslateErrors(nb::module_& m);

// For a `catch` block in a slot, which Python calls directly: sets Python's error.
void SetCurrentError() noexcept;

// Throws unless the argument called `name` can be called or is None.
void CheckCallback(nb::handle callback, const char* name);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_ERRORS_H_
