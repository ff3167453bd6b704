// Checks the nodes that it is asked about, and puts the question to AliasSets.

#include "fxir/passes/analysis/effects.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/alias/alias_sets.h"

namespace fxir {
namespace {

using internal::AliasSets;
using internal::OperandUse;

const Node* Covered(const AliasSets& sets, const Node* node) {
  if (node == nullptr)
    throw Error(ErrorCode::kInvalidArgument, "cannot tell the effects of a null node");
  if (!sets.Covers(node)) {
    throw Error(ErrorCode::kInvalidArgument,
                internal::Cat("'", node->name(),
                              "' was not in the graph when its effects were analysed; "
                              "make a new EffectAnalysis"),
                node->name());
  }
  return node;
}

AliasSets::Set SetOf(const AliasSets& sets, const Node* value) {
  return sets.SetOf(Covered(sets, value));
}

// The positions of two nodes, in order.
std::pair<AliasSets::Position, AliasSets::Position> Interval(const AliasSets& sets, const Node* a,
                                                             const Node* b) {
  return std::minmax(sets[Covered(sets, a)].position, sets[Covered(sets, b)].position);
}

NodeList InputsWith(const AliasSets& sets, const Node* node, bool (*has_role)(OperandUse)) {
  NodeList inputs;
  absl::flat_hash_set<const Node*> seen;
  const std::span<const AliasSets::Operand> operands = sets.OperandsOf(Covered(sets, node));
  for (const auto& [value, use] : operands) {
    if (has_role(use) && (operands.size() == 1 || seen.insert(value).second))
      inputs.push_back(value);
  }
  return inputs;
}

}  // namespace

EffectAnalysis::EffectAnalysis(const Graph& graph) : sets_(std::make_unique<AliasSets>(graph)) {}
EffectAnalysis::EffectAnalysis(EffectAnalysis&&) noexcept = default;
EffectAnalysis& EffectAnalysis::operator=(EffectAnalysis&&) noexcept = default;
EffectAnalysis::~EffectAnalysis() = default;

bool EffectAnalysis::Covers(const Node* node) const {
  return node != nullptr && sets_->Covers(node);
}

const Effects& EffectAnalysis::EffectsOf(const Node* node) const {
  return (*sets_)[Covered(*sets_, node)].binding->effects;
}

NodeList EffectAnalysis::WrittenInputs(const Node* node) const {
  return InputsWith(*sets_, node, [](OperandUse use) { return use.is_written; });
}

NodeList EffectAnalysis::AliasedInputs(const Node* node) const {
  return InputsWith(*sets_, node, [](OperandUse use) { return use.is_aliased; });
}

bool EffectAnalysis::MayAlias(const Node* a, const Node* b) const {
  const AliasSets::Set first = SetOf(*sets_, a);
  const AliasSets::Set second = SetOf(*sets_, b);
  const AliasSets::Reach one = sets_->ReachOf(first);
  const AliasSets::Reach other = sets_->ReachOf(second);
  return sets_->GroupOf(first) == sets_->GroupOf(second) || (one.has_input && other.has_state) ||
         (one.has_state && other.has_input);
}

uint32_t EffectAnalysis::AliasSetOf(const Node* value) const { return SetOf(*sets_, value); }

bool EffectAnalysis::IsExternal(const Node* value) const {
  return sets_->ReachOf(SetOf(*sets_, value)).is_external();
}

bool EffectAnalysis::Escapes(const Node* value) const {
  const AliasSets::Reach reach = sets_->ReachOf(SetOf(*sets_, value));
  return reach.is_external() || reach.is_returned;
}

bool EffectAnalysis::IsReturned(const Node* value) const {
  return (*sets_)[Covered(*sets_, value)].is_returned;
}

bool EffectAnalysis::IsWrittenAfter(const Node* value, const Node* position) const {
  return sets_->IsWritten(SetOf(*sets_, value), (*sets_)[Covered(*sets_, position)].position,
                          AliasSets::kEnd);
}

bool EffectAnalysis::IsWrittenBetween(const Node* value, const Node* a, const Node* b) const {
  const auto [first, last] = Interval(*sets_, a, b);
  return sets_->IsWritten(SetOf(*sets_, value), first, last);
}

bool EffectAnalysis::ModesChangeBetween(const Node* a, const Node* b) const {
  const auto [first, last] = Interval(*sets_, a, b);
  return sets_->ModesChange(first, last);
}

bool EffectAnalysis::HasEffectsBetween(const Node* a, const Node* b) const {
  const auto [first, last] = Interval(*sets_, a, b);
  return sets_->HasEffects(first, last);
}

bool EffectAnalysis::ReadsChangeBetween(const Node* node, const Node* a, const Node* b) const {
  const auto [first, last] = Interval(*sets_, a, b);
  return sets_->ReadsChange(Covered(*sets_, node), first, last);
}

void EffectAnalysis::NoteReplacement(const Node* replaced, const Node* kept) {
  sets_->NoteReplacement(Covered(*sets_, replaced), Covered(*sets_, kept));
}

}  // namespace fxir
