// The questions that AliasSets answers once it is built, and the summary of a nested graph.

#include "fxir/passes/analysis/internal/alias/alias_sets.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fxir::internal {
namespace {

using Position = AliasSets::Position;

bool HasOneBetween(std::span<const Position> sorted, Position after, Position before) {
  const auto next = std::ranges::upper_bound(sorted, after);
  return next != sorted.end() && *next < before;
}

}  // namespace

void AliasSets::Reach::Add(Reach other) {
  has_input |= other.has_input;
  has_state |= other.has_state;
  is_returned |= other.is_returned;
}

bool AliasSets::IsWritten(Set set, Position after, Position before) const {
  if (writes_.empty()) return false;
  const auto own_writes = [&](Set which) {
    return std::span(writes_).subspan(write_starts_[which],
                                      write_starts_[which + 1] - write_starts_[which]);
  };
  const Reach reach = ReachOf(set);
  if (reach.has_input && HasOneBetween(external_writes_, after, before)) return true;
  if (reach.has_state && HasOneBetween(own_writes(inputs()), after, before)) return true;
  return HasOneBetween(own_writes(set), after, before);
}

bool AliasSets::ModesChange(Position after, Position before) const {
  return HasOneBetween(mode_changes_, after, before);
}

bool AliasSets::HasEffects(Position after, Position before) const {
  return HasOneBetween(effects_, after, before);
}

bool AliasSets::HasUnknown(Position after, Position before) const {
  return HasOneBetween(unknown_calls_, after, before);
}

bool AliasSets::ReadsChange(const Node* node, Position after, Position before) const {
  if (impure_.empty()) return false;
  if (ModesChange(after, before)) return true;
  if ((*this)[node].binding->effects.unknown) return HasEffects(after, before);
  if (const Set state = StateOf(node); state != kNoSet && IsWritten(state, after, before))
    return true;
  return std::ranges::any_of(OperandsOf(node), [&](const Operand& operand) {
    return IsWritten(SetOf(operand.value), after, before);
  });
}

AliasSets::Set AliasSets::GroupOf(Set set) const {
  while (!groups_.empty() && groups_[set].parent != kNoSet) set = groups_[set].parent;
  return set;
}

void AliasSets::NoteReplacement(const Node* replaced, const Node* kept) {
  if ((*this)[replaced].is_returned) MarkReturned(kept);
  Set large = GroupOf(SetOf(kept));
  Set small = GroupOf(SetOf(replaced));
  if (large == small) return;
  groups_.resize(num_sets());
  if (groups_[large].size < groups_[small].size) std::swap(large, small);
  groups_[small].parent = large;
  groups_[large].size += groups_[small].size;
  reach_[large].Add(reach_[small]);
}

void AliasSets::MarkReturned(const Node* value) {
  absl::InlinedVector<const Node*, 8> pending = {value};
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (std::exchange(nodes_[node->id()].is_returned, true)) continue;
    reach_[GroupOf(SetOf(node))].is_returned = true;
    for (const Operand& operand : OperandsOf(node)) {
      if (operand.use.is_aliased) pending.push_back(operand.value);
    }
  }
}

Summary SummarizeGraph(const Graph& graph, std::shared_ptr<ResolverContext> context) {
  const AliasSets sets(graph, std::move(context));
  Summary summary;
  for (const Node* node : sets.impure()) {
    summary.Add({.effects = sets[node].binding->effects});
    const auto aliased = std::ranges::count_if(
        sets.OperandsOf(node),
        [](const AliasSets::Operand& operand) { return operand.use.is_aliased; });
    sets.ForEachWritten(node, [&](AliasSets::Set set) {
      const AliasSets::Reach reach = sets.ReachOf(set);
      summary.writes_inputs |= reach.has_input;
      summary.writes_state |= reach.has_state;
      summary.aliases |= reach.is_external() && aliased > 1;  // As in `a.set_(b)`.
    });
  }
  if (const Node* output = graph.output_node()) {
    for (const AliasSets::Operand& result : sets.OperandsOf(output)) {
      summary.aliases |= sets.ReachOf(sets.SetOf(result.value)).is_external() ||
                         sets.StructureOf(result.value) == Structure::kCallerOwned;
    }
    summary.aliases |= std::ranges::any_of(SkeletonOf(output).items, HoldsTensor);
  }
  return summary;
}

}  // namespace fxir::internal
