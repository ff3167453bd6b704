// What a higher-order operator does with graphs, for those who only need to find them. Resolving
// the call would tell too, but only after analysing the effects of each graph.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_STATE_NESTED_GRAPHS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_STATE_NESTED_GRAPHS_H_

#include <cstddef>
#include <optional>
#include <string>

#include "fxir/ir/node.h"

namespace fxir::internal {

// What the definition of a higher-order operator says.
struct HigherOrder {
  std::string name;
  size_t first_graph;  // The position of the first argument that is a graph.
  bool is_region;      // Trait::kRegion.
};

// Nothing unless `node` calls an operator that runs graphs.
std::optional<HigherOrder> FindHigherOrder(const Node* node);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_STATE_NESTED_GRAPHS_H_
