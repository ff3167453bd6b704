// What the matched nodes do to each other is the rule's business. Only what lies in the gaps
// between them can stand in the way.

#include "fxir/passes/rewrite/internal/placement.h"

#include <algorithm>
#include <cstddef>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/uses.h"

namespace fxir::internal {
namespace {

// Bounds on the work for one match. Past them the answer is the cautious one.
constexpr size_t kMostUses = 256;
constexpr size_t kMostHoists = 256;
constexpr size_t kMostWeightsInGap = 64;

size_t IndexOfPoint(const Candidate& candidate) {
  const std::vector<Node*>& nodes = candidate.nodes;
  size_t point = nodes.size() - 1;
  for (const Node* output : candidate.outputs) {
    if (output == nodes.back()) continue;
    const std::vector<Operand> uses = UsesOf(output, kMostUses);
    while (uses.size() == kMostUses && output->IsBefore(nodes[point])) --point;
    for (const auto& [user, index] : uses) {
      while (point > 0 && user->IsBefore(nodes[point]) && !candidate.Contains(user)) --point;
    }
  }
  return point;
}

bool HasCallBetween(const Node* a, const Node* b) {
  size_t steps = 0;
  for (const Node* node = a->next(); node != b; node = node->next()) {
    if (node->is_call() || ++steps > kMostWeightsInGap) return true;
  }
  return false;
}

// The tensor that an in-place call overwrites, if nothing but that call can see it any more.
bool OverwritesDeadValue(const Node* node, SweepState& sweep) {
  const Call call = sweep.Resolve(node);
  return call.is_in_place() && call.num_args() > 0 && call.arg(0).is_node() &&
         sweep.DiesAt(call.arg(0).as_node(), node,
                      [node](const Node* user) { return user == node; });
}

// Whether the recorded dtypes say that an in-place call would give a wider one out of place.
bool Narrows(const Node* node) {
  if (!node->value().is_tensor()) return false;
  const DType own = node->value().tensor().dtype;
  return std::ranges::any_of(node->inputs(), [own](const Node* input) {
    const Value& value = input->value();
    return value.is_tensor() && !value.tensor().sizes.empty() &&
           IsFloating(value.tensor().dtype) == IsFloating(own) &&
           ItemSize(value.tensor().dtype) > ItemSize(own);
  });
}

// `path` runs over the matched nodes from `node` to the point, or the other way.
bool CanMove(const Node* node, std::span<Node* const> path, bool is_out_of_place, SweepState& sweep,
             Reason& reason) {
  const EffectAnalysis& analysis = sweep.effects();
  const Effects effects = analysis.EffectsOf(node);
  const auto place = [&](const Node* each) { return sweep.PositionProxy(each); };
  if (effects.is_pure() &&
      !analysis.ReadsChangeBetween(node, place(path.front()), place(path.back()))) {
    return true;
  }
  const bool write_is_unseen =
      is_out_of_place || (node == path.front() && OverwritesDeadValue(node, sweep));
  const bool is_seen =
      (effects.writes && !write_is_unseen) || effects.checks || effects.changes_modes;

  for (size_t i = 1; i < path.size(); ++i) {
    const Node* a = path[i - 1];
    const Node* b = path[i];
    const char* problem = nullptr;
    if (analysis.ModesChangeBetween(place(a), place(b))) {
      problem = " would cross a change of mode or an unknown call between ";
    } else if (analysis.ReadsChangeBetween(node, place(a), place(b))) {
      problem = " would cross a write to what it reads between ";
    } else if (effects.random && analysis.HasEffectsBetween(place(a), place(b))) {
      problem = " draws random numbers, and would cross another effect between ";
    } else if (is_seen && HasCallBetween(a, b)) {
      problem = " has an effect, and would cross the calls between ";
    }
    if (problem != nullptr) return reason.Fail(node, problem, a, " and ", b);
  }
  return true;
}

bool CanHoist(const Node* node, const Node* point, SweepState& sweep) {
  if (node->op() == Op::kGetAttr) return true;
  if (!node->is_call() || !sweep.Resolve(node).effects().is_pure()) return false;
  const EffectAnalysis& analysis = sweep.effects();
  const Node* from = sweep.PositionProxy(node);
  const Node* to = sweep.PositionProxy(point);
  if (!analysis.EffectsOf(to).is_pure()) return false;
  return analysis.Covers(node) ? !analysis.ReadsChangeBetween(node, from, to)
                               : !analysis.HasEffectsBetween(from, to);
}

}  // namespace

Node* FindPoint(const Candidate& candidate, SweepState& sweep, Reason& reason) {
  for (const Node* node : candidate.in_place) {
    if (Narrows(node)) {
      reason.Fail(node, " works in place, which gives its result a narrower dtype");
      return nullptr;
    }
    if (OverwritesDeadValue(node, sweep)) continue;
    reason.Fail(node, " works in place, and something else may see what it writes");
    return nullptr;
  }
  const std::span<Node* const> nodes = candidate.nodes;
  const size_t point = IndexOfPoint(candidate);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (i == point) continue;
    const auto [first, last] = std::minmax(i, point);
    const bool is_out_of_place = std::ranges::count(candidate.in_place, nodes[i]) > 0;
    if (!CanMove(nodes[i], nodes.subspan(first, last - first + 1), is_out_of_place, sweep,
                 reason)) {
      return nullptr;
    }
  }
  return nodes[point];
}

std::optional<std::vector<Node*>> FindHoists(const Candidate& candidate, const Instance& instance,
                                             const Node* point, SweepState& sweep, Reason& reason) {
  std::vector<Node*> hoists;
  if (point == candidate.nodes.back()) return hoists;

  absl::flat_hash_set<const Node*> seen;
  const auto need = [&](Node* node) {
    if (node != nullptr && !node->IsBefore(point) && seen.insert(node).second) {
      hoists.push_back(node);
    }
  };
  for (const Node* node : instance.body->module->graph().nodes()) need(instance.GraphNodeFor(node));
  for (size_t i = 0; i < hoists.size(); ++i) {
    const Node* node = hoists[i];
    if (i >= kMostHoists || node->num_operands() > kMostHoists || !CanHoist(node, point, sweep)) {
      reason.Fail(node, " is needed before an output is first used, and cannot move up to ", point);
      return std::nullopt;
    }
    for (Node* input : node->inputs()) {
      if (candidate.Contains(input)) {
        reason.Fail("an input of the match depends on its output ", input);
        return std::nullopt;
      }
      need(input);
    }
  }
  std::ranges::sort(hoists, [](const Node* a, const Node* b) { return a->IsBefore(b); });
  return hoists;
}

}  // namespace fxir::internal
