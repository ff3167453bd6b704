// A graph's node templates, each stored once.

#ifndef FXIR_IR_INTERNAL_TEMPLATE_TABLE_H_
#define FXIR_IR_INTERNAL_TEMPLATE_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/target_table.h"
#include "fxir/ir/node.h"

namespace fxir::internal {

class TemplateTable {
 public:
  // `target` and `skeleton` are the graph's own.
  const NodeTemplate* Intern(Graph& graph, const TargetSlot& target, const Skeleton* skeleton,
                             uint32_t name_base) {
    for (const NodeTemplate* recent : target.recent.any) {
      if (recent != nullptr && recent->skeleton == skeleton && recent->name_base == name_base) {
        return recent;
      }
    }
    return FindOrAdd({&graph, &target, skeleton, name_base, /*id=*/0});
  }

  size_t size() const { return templates_.size(); }

  // Hands every node, tombstones included, to another graph.
  void SetGraph(Graph& graph) {
    for (NodeTemplate& each : templates_) each.graph = &graph;
  }

 private:
  const NodeTemplate* FindOrAdd(NodeTemplate wanted);

  std::deque<NodeTemplate> templates_;
  // By the ids of the target, the skeleton and the name's base.
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint32_t>, const NodeTemplate*> index_;
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_TEMPLATE_TABLE_H_
