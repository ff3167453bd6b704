// The second step of functionalizing: each `copy_` gives its base a new version, from which the
// views that are read later are made again.
//
//   row = y[0]; copy_(row, v); f(y, row)   -->   y2 = select_scatter(y, v, 0, 0); f(y2, y2[0])

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_VERSIONS_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_VERSIONS_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "fxir/passes/transforms/internal/functionalize/assignments.h"
#include "fxir/passes/transforms/internal/functionalize/readers.h"

namespace fxir::internal::functionalize {

// The last version of an input or a weight that the graph wrote.
struct FinalValue {
  Node* target;
  Node* value;
  std::string writer;
  // The operands of the output that were that very tensor, and whether another may be a view of it.
  std::vector<size_t> results{};
  bool has_returned_views = false;
};

// Removes the graph's `assignments`, and returns what is left to write, in the order of the first
// writes. `inspect` sees each other node before it is changed. Throws kUnsupported midway.
std::vector<FinalValue> RemoveAssignments(
    Graph& graph, bool is_nested, const AssumedValues& values, const Assignments& assignments,
    const std::function<void(const Node*, Readers&)>& inspect);

}  // namespace fxir::internal::functionalize

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_VERSIONS_H_
