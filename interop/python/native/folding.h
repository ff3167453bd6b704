// `fold_constants`, and the Evaluator by which it has torch compute what fxir cannot.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_FOLDING_H_
#define FXIR_INTEROP_PYTHON_NATIVE_FOLDING_H_

#include "fxir/interop/python/native/bindings.h"

namespace fxir::python {

void BindFolding(nb::module_& m);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_FOLDING_H_
