// `decompose`, and the decompositions that users write in Python.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_DECOMPOSING_H_
#define FXIR_INTEROP_PYTHON_NATIVE_DECOMPOSING_H_

#include "fxir/interop/python/native/bindings.h"

namespace fxir::python {

void BindDecomposing(nb::module_& m);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_DECOMPOSING_H_
