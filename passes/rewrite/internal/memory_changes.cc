// Compares the footprint of the matched nodes with the replacement's: first what each side writes,
// then what each result shares with the inputs, then what the results share with each other.

#include "fxir/passes/rewrite/internal/memory_changes.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "fxir/passes/rewrite/internal/saved_values.h"

namespace fxir::internal {
namespace {

using NodeSet = absl::flat_hash_set<const Node*>;

bool Overlap(const std::vector<const Node*>& a, const std::vector<const Node*>& b) {
  const NodeSet set(a.begin(), a.end());
  return std::ranges::any_of(b, [&](const Node* node) { return set.contains(node); });
}

class Comparison {
 public:
  Comparison(const Candidate& candidate, const Instance& instance, const Node* point,
             bool is_nested, SweepState& sweep, Reason& reason)
      : candidate_(candidate),
        instance_(instance),
        point_(point),
        is_nested_(is_nested),
        sweep_(sweep),
        reason_(reason),
        before_(FootprintOfMatch(sweep, candidate.nodes, candidate.outputs, candidate.in_place)),
        after_(instance.body->footprint) {}

  std::optional<MemoryChanges> Run() {
    if (!CompareWrites() || !CompareSavedValues()) return std::nullopt;
    for (size_t i = 0; i < candidate_.outputs.size(); ++i) {
      if (!CompareOutput(i)) return std::nullopt;
      for (size_t j = 0; j < i; ++j) {
        if (!ComparePair(i, j)) return std::nullopt;
      }
    }
    changes_.keeps_layout &= candidate_.in_place.empty();
    return std::move(changes_);
  }

 private:
  // The graph's nodes for those of the body's that are placeholders.
  std::vector<const Node*> InGraph(const std::vector<const Node*>& outside) const {
    std::vector<const Node*> nodes;
    for (const Node* node : outside) {
      if (instance_.inputs[node] != nullptr) nodes.push_back(instance_.inputs[node]);
    }
    return nodes;
  }

  bool Dies(const Node* input) {
    return sweep_.DiesAt(input, point_,
                         [&](const Node* user) { return candidate_.Contains(user); });
  }

  bool CompareWrites() {
    const std::vector<const Node*> written = InGraph(after_.written);
    const NodeSet was_written(before_.written.begin(), before_.written.end());
    is_written_.insert(written.begin(), written.end());
    for (const Node* input : before_.written) {
      if (is_written_.contains(input) || after_.has_unknown || Dies(input)) continue;
      return reason_.Fail("the replacement does not write to ", input, ", which is still seen");
    }
    for (const Node* input : written) {
      if (was_written.contains(input) || before_.has_unknown) continue;
      if (!Dies(input)) {
        return reason_.Fail("the replacement writes to ", input, ", which is still seen");
      }
      if (const Node* saver = FindSaver(input, candidate_, sweep_)) {
        return reason_.Fail("the replacement writes to ", input, ", which the backward pass of ",
                            saver, " may need");
      }
      changes_.overwritten.push_back(input);
    }
    return true;
  }

  bool CompareOutput(size_t index) {
    const Node* output = candidate_.outputs[index];
    const Sharing& before = before_.outputs[index];
    const Sharing& after = after_.outputs[index];
    changes_.keeps_layout &= before.outside.empty() && after.outside.empty();
    if (after.is_unknown) return true;

    // In a nested graph, the caller is part of the model.
    const Node* returned = instance_.inputs[instance_.body->outputs[index]];
    if (is_nested_ && returned != nullptr && sweep_.Resolve(output).has(Trait::kView) &&
        sweep_.CallerTellsViewFrom(output, returned)) {
      return reason_.Fail(output, " would become ", returned,
                          " itself, and the caller could tell by reshaping it in place");
    }

    const std::vector<const Node*> sources = InGraph(after.outside);
    if (sources.size() < after.outside.size() && !CanShareWithWeight(output, after)) return false;
    const NodeSet had(before.outside.begin(), before.outside.end());
    const NodeSet has(sources.begin(), sources.end());
    for (const Node* input : before.outside) {
      if (has.contains(input) ? SharesAlike(output, input, before, after)
                              : sweep_.SharingIsUnseen(output, input, point_)) {
        continue;
      }
      // Without the copy that it may have made, a later `contiguous` may make one instead.
      const bool shifts_copy = has.contains(input) && before.maybe_view_ops_hash != 0 &&
                               sweep_.EitherIsWritten(output, output, point_);
      if (!shifts_copy && Dies(input)) continue;
      return reason_.Fail(output, " might no longer share memory with ", input,
                          " as it does now, and a later write or the caller could tell");
    }
    for (const Node* input : sources) {
      if (had.contains(input)) continue;
      const bool takes_over = is_written_.contains(input) && Dies(input);
      if (!takes_over && !sweep_.SharingIsUnseen(output, input, point_)) {
        return reason_.Fail(output, " would come to share memory with ", input,
                            ", and a later write or the caller could tell");
      }
      if (takes_over) continue;
      if (const Node* saver = FindProtectedSaver(output, input)) {
        return reason_.Fail(output, " would come to share memory with ", input,
                            ", and a write before the backward pass could hit what ", saver,
                            " saves");
      }
      changes_.shared.emplace_back(output, input);
    }
    return true;
  }

  // What outlives the graph may be written before the backward pass: a result by the caller, and an
  // input or a buffer by the graph's next call. A `clone` says that the caller may write those too.
  const Node* FindProtectedSaver(const Node* output, const Node* input) {
    const EffectAnalysis& effects = sweep_.effects();
    if (effects.IsReturned(output)) return FindSaver(input, candidate_, sweep_);
    const Node* memory = sweep_.AliasProxy(input);
    const auto is_clone = [this](const Node* node) {
      return sweep_.Resolve(node).name() == "clone";
    };
    const bool may_be_written =
        effects.IsReturned(memory) ||
        (effects.Escapes(memory) && (effects.IsWrittenAfter(memory, sweep_.originals().front()) ||
                                     std::ranges::any_of(candidate_.nodes, is_clone)));
    return may_be_written ? FindSaver(output, candidate_, sweep_) : nullptr;
  }

  // A write that follows the match must not hit what only the replacement saves.
  bool CompareSavedValues() {
    const Body& body = *instance_.body;
    const auto is_unsaved_and_written = [&](const Node* value) {
      return !before_.has_unknown && sweep_.EitherIsWritten(value, value, point_) &&
             IsOverwritten(value, point_, sweep_) && !IsSavedWithin(value, candidate_, sweep_);
    };
    for (const Node* node : body.saved) {
      const auto place = std::ranges::find(body.outputs, node);
      const Node* value = place != body.outputs.end()
                              ? candidate_.outputs[place - body.outputs.begin()]
                              : instance_.inputs[node];
      if (value != nullptr && is_unsaved_and_written(value)) {
        return reason_.Fail("the replacement would save ", value,
                            " for the backward pass, and a later call writes to it");
      }
    }
    return true;
  }

  // Both sides may share memory with `input`, but one may also copy it, or be the input itself.
  bool SharesAlike(const Node* output, const Node* input, const Sharing& before,
                   const Sharing& after) {
    if (before.maybe_view_ops_hash == after.maybe_view_ops_hash && !sweep_.HasInPlaceViews())
      return true;
    if (sweep_.EitherIsWritten(output, input, point_)) return false;
    return before.maybe_view_ops_hash == 0 || after.maybe_view_ops_hash != 0 ||
           !sweep_.BothAreSeen(output, input);
  }

  bool CanShareWithWeight(const Node* output, const Sharing& after) {
    const bool is_own = std::ranges::none_of(
        after.outside, [&](const Node* node) { return instance_.body->sources[node].is_in_graph; });
    changes_.shared_with_weight.push_back(output);
    return (is_own && !sweep_.EitherIsWritten(output, output, point_) &&
            !sweep_.effects().IsReturned(output)) ||
           reason_.Fail(output, " would come to share memory with a weight, and a later write or ",
                        "the caller could tell");
  }

  bool ComparePair(size_t i, size_t j) {
    const Sharing& first = after_.outputs[i];
    const Sharing& second = after_.outputs[j];
    const bool shared = Overlap(before_.outputs[i].inside, before_.outputs[j].inside) ||
                        Overlap(before_.outputs[i].outside, before_.outputs[j].outside);
    const bool shares = Overlap(first.inside, second.inside) ||
                        Overlap(InGraph(first.outside), InGraph(second.outside));
    if (shared == shares || first.is_unknown || second.is_unknown) return true;

    const Node* a = candidate_.outputs[i];
    const Node* b = candidate_.outputs[j];
    if (shares) {
      changes_.shared.emplace_back(a, b);
      changes_.keeps_layout = false;
    }
    return sweep_.SharingIsUnseen(a, b, point_) ||
           reason_.Fail(a, " and ", b, shares ? " would come to" : " would no longer",
                        " share memory, and a later write or the caller could tell");
  }

  const Candidate& candidate_;
  const Instance& instance_;
  const Node* point_;
  const bool is_nested_;
  SweepState& sweep_;
  Reason& reason_;
  const Footprint before_;
  const Footprint& after_;
  NodeSet is_written_;
  MemoryChanges changes_;
};

}  // namespace

void MemoryChanges::NoteIn(SweepState& sweep) const {
  for (const auto& [output, source] : shared) sweep.NoteShared(output, source);
  for (const Node* output : shared_with_weight) sweep.NoteVisible(output);
  for (const Node* input : overwritten) sweep.NoteOverwritten(input);
}

std::optional<MemoryChanges> FindMemoryChanges(const Candidate& candidate, const Instance& instance,
                                               const Node* point, bool is_nested, SweepState& sweep,
                                               Reason& reason) {
  return Comparison(candidate, instance, point, is_nested, sweep, reason).Run();
}

}  // namespace fxir::internal
