// Regions are removed from the innermost out, so that each sees one batch dimension.

#include "fxir/passes/internal/lowering/unbatch.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/internal/edit/returned_marks.h"
#include "fxir/passes/internal/lowering/general_rules.h"
#include "fxir/passes/operators/internal/decompositions/batching.h"
#include "fxir/passes/operators/internal/decompositions/common.h"
#include "fxir/passes/operators/internal/decompositions/emitter_state.h"

namespace fxir::internal::lowering {
namespace {

class Region {
 public:
  Region(Emitter& emitter, Node* entry, Node* exit)
      : emitter_(emitter), entry_(entry), exit_(exit) {}

  // Throws Undetermined, and then leaves the graph as it was.
  void Remove() {
    try {
      ReadEntry();
      for (Node* node = entry_->next(); node != exit_; node = node->next()) Visit(node);
    } catch (const inference::Undetermined&) {
      for (Node* node : std::views::reverse(made_)) node->graph().EraseNode(node);
      throw;
    }
    for (const auto& [node, stand_in] : std::views::reverse(replaced_)) {
      HandOverReturnedMarks(node, stand_in);
      if (stand_in.is_node()) node->ReplaceAllUsesWith(stand_in.as_node());
      node->graph().EraseNode(node);
    }
    entry_->graph().EraseNode(exit_);
    entry_->graph().EraseNode(entry_);
  }

 private:
  void ReadEntry() {
    if (entry_->has_users() || exit_->has_users()) GiveUp("its level is used as a number");
    Context call(emitter_, entry_);
    batch_.size = call.Size(0);
    level_ = inference::DimOf(call.result_value());
  }

  void Visit(Node* node) {
    if (!node->is_call()) return;
    Context call(emitter_, node);
    const Effects& effects = call.call().effects();
    if (effects.random || effects.writes || effects.changes_modes) {
      GiveUp("'", node->name(), "' within it draws, writes or changes a mode");
    }
    const bool enters = call.name() == "_add_batch_dim" && Identical(call.Size(2), level_);
    const bool leaves = call.name() == "_remove_batch_dim" && Identical(call.Size(1), level_);
    const auto is_batched = [&](const Node* input) { return batch_.wholes.contains(input); };
    if (!enters && !leaves && std::ranges::none_of(node->inputs(), is_batched)) return;

    Arg result;
    try {
      // A batch is laid out as vmap's kernels would leave it, for the views that follow.
      result =
          call.Materialize(enters   ? MoveAxis(call[0], call.Number(1), 0)
                           : leaves ? MoveAxis(Contiguous(batch_.Whole(call[0])), 0, call.Number(3))
                                    : OnBatches(call, batch_));
    } catch (const Error& error) {
      GiveUp("'", node->name(), "' within it cannot be batched: ", error.what());
    }
    const Value member = call.result_value();
    const bool stays_batched = !leaves && inference::HasTensor(member);
    const auto stacked = [&](const Value& tensor) -> Value {
      const Shape shape = Shape::Of(tensor);
      return shape.With(Join({batch_.size}, shape.sizes));
    };
    RequireSameShapes(call.Of(result).value(),
                      stays_batched ? inference::MapTensors(member, stacked) : member);
    if (stays_batched) {
      const auto is_inside = [&](const Node* user) { return user->IsBefore(exit_); };
      if (!std::ranges::all_of(node->users(), is_inside)) GiveUp("'", node->name(), "' escapes it");
      batch_.wholes[node] = result;
    }
    replaced_.emplace_back(node, stays_batched ? Arg() : result);
    std::ranges::copy(call.Commit(), std::back_inserter(made_));
    emitter_.state().sizes().Withdraw(node);
  }

  Emitter& emitter_;
  Node* entry_;
  Node* exit_;
  Dim level_;
  Batch batch_;
  std::vector<Node*> made_;
  std::vector<std::pair<Node*, Arg>> replaced_;  // With what its remaining users get, if any.
};

}  // namespace

bool EntersVmap(const Call& call) { return call.name() == "_vmap_increment_nesting"; }

void Unbatch(Graph& graph, const AssumedValues& values, Report& report) {
  Emitter emitter(graph, [&](const Node* node) { return values.Of(node); });
  std::vector<Node*> open;
  std::vector<std::pair<Node*, Node*>> regions;
  for (Node* node : graph.nodes()) {
    const Call call = emitter.CallOf(node);
    if (EntersVmap(call)) open.push_back(node);
    if (call.name() != "_vmap_decrement_nesting" || open.empty()) continue;
    regions.emplace_back(open.back(), node);
    open.pop_back();
  }
  for (const auto& [entry, exit] : regions) {
    try {
      Region(emitter, entry, exit).Remove();
      ++report.changes;
    } catch (inference::Undetermined& undetermined) {
      std::string& reason = undetermined.reason;
      report.left.push_back(
          {entry, reason.empty() ? "the shapes within it are not known" : std::move(reason)});
    }
  }
}

}  // namespace fxir::internal::lowering
