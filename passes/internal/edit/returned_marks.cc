// A node has one mark for each layer that returned it, and for each place in that layer's result.

#include "fxir/passes/internal/edit/returned_marks.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/analysis/scope.h"

namespace fxir::internal {
namespace {

Arg MarksOf(const Node* node) { return node->meta().extra.Get(kReturnedKey); }

void SetMarks(Node* node, const std::vector<Arg>& marks) {
  Meta meta = node->meta();
  meta.extra.Erase(kReturnedKey);
  if (!marks.empty()) meta.extra.Set(kReturnedKey, Tuple(marks));
  ShareMeta(node, std::make_shared<const Meta>(std::move(meta)));
}

// The last node of each call of a layer, by its recorded id.
absl::flat_hash_map<std::string, Node*> FindEnds(Graph& graph) {
  const ModuleCalls calls(graph);
  absl::flat_hash_map<std::string, Node*> ends;
  for (Node* node : graph.nodes().reversed()) {
    const ModuleCall* call = calls.Of(node);
    while (call != nullptr && ends.try_emplace(call->recorded_id, node).second) call = call->parent;
  }
  return ends;
}

}  // namespace

void AddReturnedMark(Node* node, const Arg& mark) {
  const Arg earlier = MarksOf(node);
  std::vector<Arg> marks(earlier.begin(), earlier.end());
  marks.push_back(mark);
  SetMarks(node, marks);
}

NodeMap<std::vector<ReturnedMark>> TakeReturnedMarks(Graph& graph) {
  NodeMap<std::vector<ReturnedMark>> taken;
  const auto is_marked = [](const Node* node) { return MarksOf(node).size() > 0; };
  if (std::ranges::none_of(graph.nodes(), is_marked)) return taken;

  const absl::flat_hash_map<std::string, Node*> ends = FindEnds(graph);
  for (Node* node : graph.nodes()) {
    if (!is_marked(node)) continue;
    for (const Arg& mark : MarksOf(node)) {
      const bool has_id = mark.size() > 0 && mark[0].is_string();
      const auto end = has_id ? ends.find(std::string(mark[0].text())) : ends.end();
      const Node* last = end != ends.end() && node->IsBefore(end->second) ? end->second : node;
      if (last->next() != nullptr) taken[last->next()].push_back({node, mark});
    }
    SetMarks(node, {});
  }
  return taken;
}

void HandOverReturnedMarks(const Node* node, const Arg& successor) {
  if (!successor.is_node()) return;
  for (const Arg& mark : MarksOf(node)) AddReturnedMark(successor.as_node(), mark);
}

}  // namespace fxir::internal
