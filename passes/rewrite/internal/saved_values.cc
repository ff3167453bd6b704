// An operator without a formula may save anything, unless it only makes a view or a number.

#include "fxir/passes/rewrite/internal/saved_values.h"

#include <algorithm>
#include <cstddef>
#include <optional>

#include "fxir/ir/internal/uses.h"
#include "fxir/passes/operators/internal/schema/saved_tensors.h"

namespace fxir::internal {
namespace {

constexpr size_t kMostUses = 64;
constexpr size_t kMostViews = 16;

struct Saves {
  bool inputs = false;
  bool result = false;
  bool is_known = true;
};

Saves SavesOf(const Node* node, SweepState& sweep) {
  const Call call = sweep.Resolve(node);
  const Binding& binding = sweep.BindingOf(node);
  if (!node->is_call() || AlwaysShares(call) != (call.is_in_place() || call.is_out()) ||
      call.has(Trait::kReadsMetadata) || binding.result == Structure::kImmutable ||
      binding.overloading == Overloading::kItem) {
    return {};
  }
  const std::optional<SavedTensors> saved = FindSavedTensors(call.name());
  if (!saved) return {true, true, false};
  const bool has_several = node->num_operands() > 1 || binding.has_state;
  return {saved->own_input || (saved->other_inputs && has_several), saved->result};
}

}  // namespace

const Node* FindSaver(const Node* value, const Candidate& candidate, SweepState& sweep) {
  std::vector<const Node*> same = {value};
  const auto add = [&](const Node* node) {
    if (std::ranges::count(same, node) == 0) same.push_back(node);
  };
  for (size_t i = 0; i < same.size(); ++i) {
    const Node* node = same[i];
    const std::vector<Operand> uses = UsesOf(node, kMostUses);
    if (i == kMostViews || uses.size() == kMostUses) return value;
    if (node->is_call() && !candidate.Contains(node)) {
      if (SavesOf(node, sweep).result) return node;
      for (size_t k = 0; k < node->num_operands(); ++k) {
        if (sweep.BindingOf(node).uses[k].is_aliased) add(node->operand(k));
      }
    }
    for (const auto& [user, index] : uses) {
      if (!user->is_call() || candidate.Contains(user)) continue;
      if (SavesOf(user, sweep).inputs) return user;
      if (sweep.BindingOf(user).uses[index].is_aliased && !sweep.KindOf(user).is_number) add(user);
    }
  }
  return nullptr;
}

bool IsSavedWithin(const Node* value, const Candidate& candidate, SweepState& sweep) {
  return std::ranges::any_of(candidate.nodes, [&](const Node* node) {
    const Saves saves = SavesOf(node, sweep);
    return node == value ? saves.result
                         : saves.inputs && std::ranges::count(node->inputs(), value) > 0;
  });
}

bool IsOverwritten(const Node* value, const Node* point, SweepState& sweep) {
  return std::ranges::any_of(UsesOf(value, kMostUses), [&](const Operand& use) {
    const Binding& binding = sweep.BindingOf(use.user);
    return use.user->is_call() && point->IsBefore(use.user) && !binding.effects.unknown &&
           binding.uses[use.index].is_written;
  });
}

std::vector<const Node*> FindSavedValues(SweepState& body) {
  std::vector<const Node*> saved;
  for (const Node* node : body.originals()) {
    const Saves saves = SavesOf(node, body);
    if (!saves.is_known) continue;
    if (saves.result) saved.push_back(node);
    if (!saves.inputs) continue;
    for (const Node* input : node->inputs()) saved.push_back(input);
  }
  return saved;
}

}  // namespace fxir::internal
