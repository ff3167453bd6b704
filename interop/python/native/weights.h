// Keeping the IR's tensors in step with the torch tensors that they were read from.
//
// A Tensor is an immutable view of a storage, but torch can point one and the same tensor object at
// other memory: `p.data = ...`, `model.double()`, `set_`, `resize_`. `to_fx` returns that object,
// so C++ must be given its present state before it reads a weight.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_WEIGHTS_H_
#define FXIR_INTEROP_PYTHON_NATIVE_WEIGHTS_H_

#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/module.h"
#include "fxir/ir/tensor.h"

namespace fxir::python {

// Each tensor in the tables and the nodes' arguments that stands for a Python object, with the
// path or the node that holds it. One that is held twice comes twice.
std::vector<std::pair<std::string, Tensor>> SharedTensors(const Module& root);

// Replaces those whose object has changed. Ties are kept. O(nodes + weights).
void RefreshWeights(Module& root);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_WEIGHTS_H_
