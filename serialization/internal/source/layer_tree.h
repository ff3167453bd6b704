// The tree of layers that `print(gm)` shows above the source:
//
//   (stem): Sequential(
//     (0): Conv2d(3, 8, kernel_size=(3, 3), stride=(1, 1))
//     (1-2): 2 x ReLU(inplace=True)
//   )

#ifndef FXIR_SERIALIZATION_INTERNAL_SOURCE_LAYER_TREE_H_
#define FXIR_SERIALIZATION_INTERNAL_SOURCE_LAYER_TREE_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>

#include "fxir/ir/graph_module.h"
#include "fxir/serialization/internal/source/argument_reader.h"

namespace fxir::internal::text {

// How many more brackets a line opens than it closes. Depth goes by this, and not by whole lines,
// so that a line which was wrapped spoils no other.
inline ptrdiff_t BracketsOpenedBy(std::string_view line) {
  const auto count = [line](char bracket) { return std::ranges::count(line, bracket); };
  return count('(') + count('[') - count(')') - count(']');  // A range may be `[0, 1)`.
}

// Adds each of torch.nn's layers that the graph calls, by its constructor's arguments and with
// its weights' shapes. A layer that is not shown, or whose line does not show all that decides its
// result, stays unknown, with a warning. `lines` are those between the root's brackets.
void AddLayers(std::span<const std::string_view> lines, SourceGlobals& globals, GraphModule& module,
               Warnings& warnings);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_SOURCE_LAYER_TREE_H_
