// Putting a replacement into the graph, once it is known to be safe.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_SPLICE_H_
#define FXIR_PASSES_REWRITE_INTERNAL_SPLICE_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/internal/edit/journal.h"
#include "fxir/passes/internal/edit/partial_layers.h"
#include "fxir/passes/rewrite/internal/checks.h"
#include "fxir/passes/rewrite/internal/instance.h"
#include "fxir/passes/rewrite/internal/memory_changes.h"

namespace fxir::internal {

// Everything that was decided about one match.
struct Edit {
  Instance instance;
  Node* point;
  std::vector<Node*> hoists;
  MemoryChanges memory;
  std::vector<Node*> checks;  // They go, and these take their place.
  std::vector<MovedCheck> moved_checks;
};

// Edits one graph, through all sweeps.
class Splicer {
 public:
  Splicer(GraphModule& module, Journal& journal) : module_(module), journal_(journal) {}

  const Graph& graph() const { return module_.graph(); }

  // Replaces the nodes of `match`, and fills in its `replacements`.
  void Apply(const Edit& edit, SweepState& sweep, Match& match);

  // Marks the layers that the sweep's matches have taken a part of.
  void FinishSweep() { partial_.Mark(module_.graph(), &journal_); }

 private:
  Node* Create(const Node* node, const Instance& instance, const NodeMap<Node*>& copies);
  // Where the replacement's layer or tensor at `path` is in the graph's table. It is copied there
  // the first time, so that all matches share it.
  const std::string& Import(const std::shared_ptr<const GraphModule>& table,
                            const std::string& path);
  Value InferCopy(const Node* copy, const Node* node, const Instance& instance);
  void MoveChecks(const Edit& edit, SweepState& sweep);
  void EraseMatch(const Match& match);

  GraphModule& module_;
  Journal& journal_;
  PartialLayers partial_;
  std::map<std::pair<std::shared_ptr<const GraphModule>, std::string>, std::string> imported_;
  // By body, its node and the values of the operands.
  using Results = absl::flat_hash_map<Value, Value, inference::ValueHash>;
  std::map<std::shared_ptr<const Body>, NodeMap<Results>> inferred_;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_SPLICE_H_
