// A pattern finds a layer by the module scope of its nodes, and takes those for all of the layer.
// So a pass that moves some of a layer's work elsewhere marks the nodes that it leaves behind.

#ifndef FXIR_PASSES_INTERNAL_EDIT_PARTIAL_LAYERS_H_
#define FXIR_PASSES_INTERNAL_EDIT_PARTIAL_LAYERS_H_

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/graph.h"
#include "fxir/passes/internal/edit/journal.h"

namespace fxir::internal {

// In the open metadata of such a node: a tuple of the classes of those layers.
inline constexpr char kPartialLayersKey[] = "fxir_partial_layers";

// Whether the call of the class `type` that `node` belongs to is marked as having lost nodes.
bool IsInPartialLayer(const Node* node, std::string_view type);

// For one graph.
class PartialLayers {
 public:
  // `leaving` are about to be erased, and their work is done in the scope of `successor`. A layer
  // that holds all of these stays whole.
  void Note(std::span<Node* const> leaving, const Node* successor);

  // Marks the remaining nodes of each layer that is no longer whole. O(size) if there is one.
  void Mark(Graph& graph, Journal* journal = nullptr);

 private:
  absl::flat_hash_set<std::pair<std::string, std::string>> frames_;  // By key and path.
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_INTERNAL_EDIT_PARTIAL_LAYERS_H_
