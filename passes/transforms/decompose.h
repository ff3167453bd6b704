// Lowers a graph from any front end to core ATen. See docs/lowering.md.

#ifndef FXIR_PASSES_TRANSFORMS_DECOMPOSE_H_
#define FXIR_PASSES_TRANSFORMS_DECOMPOSE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir {

struct DecomposeOptions {
  // Operators that stay whole, by Call::name(): "linear", "mylib::scan". One overload is written
  // "softmax.int". Their calls are only given ATen's spelling, if they have one.
  std::vector<std::string> keep{};
};

// A call that is neither core ATen nor kept.
struct UndecomposedCall {
  Node* node = nullptr;
  std::string graph{};  // The path of its graph; empty for the outermost.
  std::string name{};   // The operator's or, if that is unknown, the layer's class or the target.
  std::string reason{};
};

struct DecomposeResult {
  size_t changes = 0;  // The calls that were replaced.
  std::vector<UndecomposedCall> left{};

  // A sentence for each operator and reason in `left`.
  std::vector<std::string> Notes() const;
};

// Replaces layers, methods, torch's functions, Python's operators and ATen's composites by calls of
// core ATen, in nested graphs too. Calls of nested graphs and regions are inlined, and autocast
// becomes explicit casts. A call that writes is left: run Functionalize first.
//
// It relies on the contract, and on the weights' dtypes, strides and devices as they are. An input
// that is promised nothing but has a recorded example is narrowed to that, with a check: a tensor
// to its sizes and dtype, and a constant to its value.
//
// O(size of the result). Throws kNotFound for a name in `keep` that is no operator's, and as
// InferShapes does.
DecomposeResult Decompose(GraphModule& module, const DecomposeOptions& options = {});

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_DECOMPOSE_H_
