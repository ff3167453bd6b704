// Which submodules, weights and nested graphs the nodes of a model use. Pruning deletes the rest,
// inlining retires the graphs that no longer run, and folding overwrites only what is not used.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_STATE_STATE_USES_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_STATE_STATE_USES_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal {

// Uses are counted, so a pass can keep them up to date while it edits. They belong to a module and
// not to a path, since a module may have several parents. Adding a node takes O(its path), and the
// first use of a whole module O(its members).
class StateUses {
 public:
  // How one module is used.
  struct Uses {
    int64_t whole = 0;          // Code that we cannot see has it, and may touch anything within.
    int64_t runs = 0;           // Its graph runs, whose nodes say what else is used.
    int64_t inside = 0;         // A node's path leads through it.
    bool lacks_member = false;  // Such a path names something that it does not hold.
    bool is_scanned = false;    // The nodes of its graph have been added.
  };

  // Counts `graph` as running, adds its nodes, and does the same for each graph that they use.
  // `prepare` sees each graph first, and may edit its nodes.
  void AddGraph(const GraphModule& graph,
                const std::function<void(const GraphModule&)>& prepare = nullptr);
  void AddWhole(const Module& module) { CountWhole(module, 1); }

  // For a node that was made, or is about to be erased or changed.
  void Add(const Node* node) { Count(node, 1); }
  void Remove(const Node* node) { Count(node, -1); }

  Uses Of(const Module& module) const;
  // Whether a node's path leads to or through the member `name` of `parent`.
  bool IsNamed(const Module& parent, std::string_view name) const;
  // Whether a node uses what is at `path`, something in it, or a whole module around it.
  bool IsUsed(const GraphModule& owner, std::string_view path) const;

  // The modules that paths lead through. Adding nodes appends to it.
  const std::vector<const Module*>& traversed() const { return traversed_; }

 private:
  void Count(const Node* node, int64_t change);
  void CountWhole(const Module& module, int64_t change);

  absl::flat_hash_map<const Module*, Uses> modules_;
  // How many paths go from a parent to each of its children, and to each of its other members.
  absl::flat_hash_map<std::pair<const Module*, const Module*>, int64_t> children_;
  absl::flat_hash_map<std::pair<const Module*, std::string>, int64_t> attributes_;
  std::vector<const Module*> traversed_;
  std::vector<const GraphModule*> pending_;  // Used, and perhaps not yet scanned.
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_STATE_STATE_USES_H_
