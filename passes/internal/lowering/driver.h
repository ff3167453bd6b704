// Lowers the calls of a graph to core ATen, one after the other, by their definitions' rules.

#ifndef FXIR_PASSES_INTERNAL_LOWERING_DRIVER_H_
#define FXIR_PASSES_INTERNAL_LOWERING_DRIVER_H_

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/assumed.h"
#include "fxir/passes/operators/call.h"

namespace fxir::internal::lowering {

struct Options {
  // Of the calls that fit an overload of torch.ops, those that are only to be spelled as that
  // overload. With all of them kept, the result is plain ATen.
  std::function<bool(const Call&)> keeps{};
  // Of the others, such as whole layers, those that are to stay as they are.
  std::function<bool(const Call&)> keeps_unspelled{};
};

struct Leftover {
  Node* node;
  std::string reason;
};

struct Report {
  size_t changes = 0;            // The calls that were replaced.
  std::vector<Leftover> left{};  // In the graph's order.
};

// These add to `report`, and record no values: UpdateValues does. If a user's rule throws, they
// lower no further calls, and throw it again once the graph is in order. O(size of the result).
void Lower(Graph& graph, const AssumedValues& values, const Options& options, Report& report);
// Outside of any autocast. `known` need only give the placeholders' values.
void Lower(Graph& graph, const std::function<Value(const Node*)>& known, const Options& options,
           Report& report);

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_INTERNAL_LOWERING_DRIVER_H_
