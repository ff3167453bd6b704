// A condition may rest on the asserts before its own, even those in the match: each of them is
// itself kept in some form.

#include "fxir/passes/rewrite/internal/checks.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace fxir::internal {
namespace {

constexpr size_t kMostCrossed = 256;  // Nodes, by a check that moves to an output.

// For each matched node, the earliest value that surely has the same dtype or device: an input of
// the match, or a node in it.
class Origins {
 public:
  Origins(const Candidate& candidate, Property property, ProvedFacts& facts) {
    for (Node* node : candidate.nodes) {
      ProvedFacts::Sources sources = facts.SourcesOf(node, property);
      // A cast that the pattern passes over is not in the replacement either.
      const bool is_passed = std::ranges::count(candidate.passed, node) > 0;
      if (is_passed) sources = {{node->operand(0)}, true};
      if (!sources.is_exact) continue;

      Node* origin = Of(sources.operands.front());
      if (!std::ranges::all_of(sources.operands, [&](Node* each) { return Of(each) == origin; })) {
        // Tensors with dimensions must be on one device, but may have several dtypes.
        if (property == Property::kDType) continue;
        const auto decisive = std::ranges::find_if(
            sources.operands, [&](const Node* each) { return facts.RankOf(each, node) > 0u; });
        if (decisive == sources.operands.end()) continue;
        origin = Of(*decisive);
      }
      origins_[node] = origin;
    }
  }

  Node* Of(Node* value) const {
    const auto found = origins_.find(value);
    return found != origins_.end() ? found->second : value;
  }

 private:
  absl::flat_hash_map<const Node*, Node*> origins_;
};

// Nothing that outlasts a failed call may happen before the check that happened after it.
bool CanWaitUntil(const Node* check, const Node* point, SweepState& sweep) {
  size_t steps = 0;
  for (const Node* node = check; node->IsBefore(point); node = node->next()) {
    const Effects& effects = sweep.Resolve(node).effects();
    if (effects.writes || effects.changes_modes || ++steps > kMostCrossed) return false;
  }
  return true;
}

Node* FindSubject(const Candidate& candidate, Node* check, Property property, const Node* point,
                  SweepState& sweep, ProvedFacts& facts) {
  const Origins origins(candidate, property, facts);
  Node* origin = origins.Of(AssertedTensor(sweep, check));
  if (!candidate.Contains(origin)) return facts.MayChange(origin, check) ? nullptr : origin;
  const auto output =
      std::ranges::find(candidate.outputs, origin, [&](Node* each) { return origins.Of(each); });
  return output != candidate.outputs.end() && CanWaitUntil(check, point, sweep) ? *output : nullptr;
}

}  // namespace

std::optional<std::vector<MovedCheck>> FindMovedChecks(const Candidate& candidate,
                                                       const Node* point, SweepState& sweep,
                                                       ProvedFacts& facts, Reason& reason) {
  std::vector<MovedCheck> moved;
  for (Node* check : candidate.checks) {
    const Call call = sweep.Resolve(check);
    const Node* value = AssertedTensor(sweep, check);
    const auto refuse = [&](std::string_view what) {
      reason.Fail(check, " asserts the ", what, " of ", value, ", which the replacement does not ",
                  "compute and nothing else implies; run `simplify` and `strip_checks` first");
      return std::nullopt;
    };
    if (!call.arg("size").is_none() || !call.arg("stride").is_none()) return refuse("sizes");
    // The layout is handed on with the device.
    const Arg layout = call.arg("layout");
    if (!layout.is_none() && call.arg("device").is_none()) return refuse("layout");

    for (const Property property : kProperties) {
      const Arg expected = call.arg(NameOf(property));
      if (expected.is_none() || facts.PropertyOf(value, property, check) == expected) continue;
      Node* subject = FindSubject(candidate, check, property, point, sweep, facts);
      if (subject == nullptr || expected.node_count() > 0) return refuse(NameOf(property));
      if (moved.empty() || moved.back().check != check || moved.back().subject != subject) {
        moved.push_back({check, subject, {}});
      }
      std::vector<Kwarg>& conditions = moved.back().conditions;
      conditions.push_back({std::string(NameOf(property)), expected});
      if (property == Property::kDevice && !layout.is_none()) {
        conditions.push_back({"layout", layout});
      }
    }
  }
  return moved;
}

}  // namespace fxir::internal
