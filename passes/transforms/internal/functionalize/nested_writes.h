// Writes that cross the edge of a nested graph. A plain call is inlined. A region must stay one, so
// its graph returns the new values of its inputs, and its caller assigns them:
//
//   r = region(g, x)   -->   r = region(g, x); copy_(x, r[n])

#ifndef FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_NESTED_WRITES_H_
#define FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_NESTED_WRITES_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "fxir/passes/transforms/internal/functionalize/versions.h"

namespace fxir::internal::functionalize {

// In each graph where a called graph and its caller may see each other's writes, inlines the calls.
void InlineSharedWrites(GraphModule& root);

// How a nested graph hands its writes to its callers.
struct ReturnedWrites {
  struct Write {
    size_t input;
    size_t result;
    std::vector<size_t> own_results;  // Those of the former results that are that very input.
    std::string writer;
  };

  std::vector<Write> writes{};
  std::optional<size_t> num_results{};  // Before. Nothing if it returned no tuple or list.
};

// Makes `graph` return the `finals`. Throws kUnsupported for one that is no input.
ReturnedWrites ReturnWrites(Graph& graph, const std::vector<FinalValue>& finals);

// Adds the assignments that follow `call`. Throws kUnsupported unless it runs its graph just once.
void AssignReturnedWrites(Node* call, const ReturnedWrites& returned, Assignments& assignments);

// The graph took each input that it writes for apart from its others, so they must be.
void RequireInputsApart(const Node* call, const ReturnedWrites& returned, Readers& readers);

}  // namespace fxir::internal::functionalize

#endif  // FXIR_PASSES_TRANSFORMS_INTERNAL_FUNCTIONALIZE_NESTED_WRITES_H_
