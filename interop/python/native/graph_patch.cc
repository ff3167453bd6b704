// Compares each node with its baseline by pointers alone, since all that it holds is interned.

#include "fxir/interop/python/native/graph_patch.h"

#include <ranges>
#include <utility>

#include "fxir/interop/python/native/exporter.h"

namespace fxir::python {

GraphBaseline::GraphBaseline(std::shared_ptr<GraphModule> module)
    : module_(std::move(module)), graph_(Wrap(*module_)), pin_(*module_) {
  before_.reserve(module_->graph().size());
  for (Node* node : module_->graph().nodes()) {
    before_.push_back({node, node->op(), node->target(), &Private().SkeletonOf(node),
                       Private().NameOf(node), Private().SharedMetaOf(node), operands_.size()});
    for (size_t i = 0; i < node->num_operands(); ++i) operands_.push_back(node->operand(i));
  }
}

// Ids ascended when the graph was read. So the nodes whose ids still ascend are in order among
// themselves and can stay, and each other one is moved behind its predecessor.
std::vector<GraphBaseline::Change> GraphBaseline::Changes() const {
  std::vector<Change> changes;
  const Node* previous = nullptr;
  uint32_t in_place_below = 0;
  const size_t known = IsReplaced() ? 0 : before_.size();
  for (const Node* node : module_->graph().nodes()) {
    const bool is_new = node->id() >= known;
    const bool moved = is_new || node->id() < in_place_below;
    if (!moved) in_place_below = node->id();
    const bool call = is_new || !HasSameCall(before_[node->id()]);
    const bool meta = is_new || before_[node->id()].meta != Private().SharedMetaOf(node);
    if (moved || call || meta) changes.push_back({node, previous, is_new, moved, call, meta});
    previous = node;
  }
  return changes;
}

std::vector<uint32_t> GraphBaseline::Erased() const {
  std::vector<uint32_t> ids;
  const bool is_replaced = IsReplaced();
  for (const Entry& entry : before_) {
    if (is_replaced || entry.node->is_erased()) ids.push_back(entry.node->id());
  }
  return ids;
}

bool GraphBaseline::HasSameCall(const Entry& entry) const {
  const Node* node = entry.node;
  if (node->op() != entry.op || node->target() != entry.target ||
      &Private().SkeletonOf(node) != entry.skeleton || Private().NameOf(node) != entry.name) {
    return false;
  }
  for (size_t i = 0; i < node->num_operands(); ++i) {
    if (node->operand(i) != operands_[entry.first_operand + i]) return false;
  }
  return true;
}

GraphPatch::GraphPatch(const GraphBaseline& baseline, nb::handle fx_graph, const nb::list& fx_nodes,
                       nb::object builder)
    : editor_(fx_graph), fx_nodes_(fx_nodes), erased_(baseline.Erased()) {
  Exporter exporter(std::move(builder), editor_, baseline.IsReplaced() ? nb::list() : fx_nodes);
  const std::vector<GraphBaseline::Change> changes = baseline.Changes();
  edits_.reserve(changes.size());
  for (const GraphBaseline::Change& change : changes) {
    Edit edit{.node = nb::borrow(exporter.FxNode(change.node)),
              .is_new = change.is_new,
              .has_moved = change.has_moved};
    if (change.has_moved && change.previous != nullptr) {
      edit.previous = nb::borrow(exporter.FxNode(change.previous));
    }
    if (change.has_new_call && !change.is_new) edit.label = exporter.Label(change.node);
    if (change.has_new_call) edit.arguments = exporter.Arguments(change.node);
    if (change.has_new_meta) edit.metadata = exporter.Metadata(change.node);
    edits_.push_back(std::move(edit));
  }
}

void GraphPatch::Apply() {
  for (Edit& planned : std::exchange(edits_, {})) {
    const Edit edit = std::move(planned);
    if (edit.is_new) {
      editor_.Insert(edit.node, edit.previous, *edit.arguments, *edit.metadata);
      continue;
    }
    if (edit.has_moved) editor_.Move(edit.node, edit.previous);
    if (edit.label) editor_.SetCall(edit.node, *edit.label, *edit.arguments);
    if (edit.metadata) editor_.SetMetadata(edit.node, *edit.metadata);
  }
  // Users before what they use, as FX's hooks expect.
  for (const uint32_t id : std::views::reverse(erased_)) editor_.Erase(fx_nodes_[id]);
  editor_.Finish();
}

}  // namespace fxir::python
