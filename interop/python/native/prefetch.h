// An exported node's metadata is some thirty small objects, scattered over the heap. Read one after
// the other, each is a cache miss. Asked for together, those of many nodes arrive at once.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_PREFETCH_H_
#define FXIR_INTEROP_PYTHON_NATIVE_PREFETCH_H_

#include <vector>

#include "fxir/interop/python/native/bindings.h"

namespace fxir::python {

// Starts loading these objects into the processor's cache, with what the first few levels of dicts
// and tuples in them hold. It runs no Python code, and takes O(objects).
void PrefetchNests(std::vector<PyObject*> objects);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_PREFETCH_H_
