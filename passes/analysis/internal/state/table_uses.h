// How many nodes name each layer and tensor, so that a pass knows which it may replace.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_STATE_TABLE_USES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_STATE_TABLE_USES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// It counts by identity, so a module that two paths or two graphs reach is one entry.
class TableUses {
 public:
  explicit TableUses(const GraphModule& root);  // O(size), with nested graphs.

  // Call these for a node that was made, or is about to be erased or changed.
  void Add(const Node* node) { Count(node, 1); }
  void Remove(const Node* node) { Count(node, -1); }

  // Whether a node names what is at `path`, something in it, or a layer around it.
  bool IsUsed(const GraphModule& owner, std::string_view path) const;

 private:
  struct Uses {
    int64_t whole = 0;   // Of the module, or of a layer around it.
    int64_t inside = 0;  // Of something in it.
  };

  void Count(const Node* node, int64_t change);
  Uses UsesOf(const Module* module) const;

  absl::flat_hash_map<const Module*, Uses> modules_;
  absl::flat_hash_map<std::pair<const Module*, std::string>, int64_t> attributes_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_STATE_TABLE_USES_H_
