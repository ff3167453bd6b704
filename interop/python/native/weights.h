// Keeping a module in step with the Python objects that it shares: tensors, live layers and scopes.
//
// A Tensor is an immutable view of a storage, but torch can point one and the same tensor object at
// other memory: `p.data = ...`, `model.double()`, `set_`, `resize_`. `to_fx` returns that object,
// so C++ must be given its present state before it reads a weight.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_WEIGHTS_H_
#define FXIR_INTEROP_PYTHON_NATIVE_WEIGHTS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/module.h"
#include "fxir/ir/tensor.h"

namespace fxir::python {

// Each tensor in the tables and the nodes' arguments that stands for a Python object, with the
// path or the node that holds it. One that is held twice comes twice.
std::vector<std::pair<std::string, Tensor>> SharedTensors(const Module& root);

// The tensors in the tables that have data, but stand for no Python object yet.
std::vector<Tensor> UnsharedTensors(const Module& root);

// Puts the second of each pair wherever the first is.
void ReplaceTensors(Module& root, const std::vector<std::pair<Tensor, Arg>>& pairs);

// Those that have a link (objects.h), parents first.
std::vector<std::shared_ptr<Module>> LinkedModules(Module& root);

// Takes what has been assigned to live layers into the table. With `path`, only on the way there.
void TakeEdits(Module& root);
void TakeEditsAlong(Module& root, std::string_view path);

// For C++ to work on `root`: takes all edits, also those within `nn_module_stack`, and replaces the
// tensors whose object has changed. Ties are kept. O(nodes + weights).
void RefreshWeights(Module& root);

// It differs from an earlier one if C++ may have changed a table in between.
std::pair<uint64_t, int> TableEpoch();

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_WEIGHTS_H_
