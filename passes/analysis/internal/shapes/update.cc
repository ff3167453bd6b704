// All walks are made first, and only then is a node changed. A value that is still right stays as
// the front end wrote it, so that it keeps its origin.

#include "fxir/passes/analysis/internal/shapes/update.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/shapes/opaque_calls.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir::internal {
namespace {

using namespace inference;  // NOLINT(google-build-using-namespace)

class Updater {
 public:
  Updater(GraphModule& module, const StaleRecords& stale) : module_(module), stale_(stale) {}

  // Gives every node of the graphs that this walk reaches its value.
  void WalkAll(const Inputs& inputs) { Collect(Infer(module_, inputs, &review_).run, true); }

  // Each graph that no walk has reached goes by its own inputs' values, unless a caller's changed.
  void WalkTheRest() {
    review_.keeps_valid_records = true;
    module_.ForEachGraph([&](const std::string&, const GraphModule& each) {
      if (walked_.contains(&each.graph())) return;
      review_.has_new_inputs = review_.with_new_inputs.contains(&each);
      const auto needs_walk = [&](const Node* node) {
        const bool is_new = RecordChecker::StateOf(node) == RecordState::kNew;
        // An output is never given a value that it did not have.
        return stale_.Contains(node) || (is_new && node->op() != Op::kOutput);
      };
      if (review_.has_new_inputs || !DisplacedSwitches(each.graph()).empty() ||
          (!stale_.is_up_to_date() && std::ranges::any_of(each.graph().nodes(), needs_walk))) {
        Collect(Infer(each, Inputs(), &review_).run, false);
      }
    });
  }

  // Returns how many values changed.
  size_t Write() {
    size_t changes = 0;
    module_.ForEachGraph([&](const std::string&, GraphModule& each) {
      const auto walked = walked_.find(&each.graph());
      for (Node* node : each.graph().nodes()) {
        ShareMeta(node, WithoutOldDuplicates(node));
        if (walked == walked_.end()) continue;
        const auto& [values, is_for_all] = walked->second;
        const bool is_doubted = review_.doubted.contains(node);
        if (is_for_all || is_doubted || RecordChecker::StateOf(node) == RecordState::kNew) {
          changes += Write(node, values[node], is_doubted);
        }
      }
    });
    AcceptRecords(module_);
    return changes;
  }

 private:
  struct Walked {
    NodeMap<Value> values;
    bool is_for_all;
  };

  // A nested graph that is called with different shapes has none of its own.
  void Collect(const Run& run, bool is_for_all) {
    const auto [entry, is_new] =
        walked_.try_emplace(run.graph, Walked{NodeMap<Value>(*run.graph), is_for_all});
    for (const Step& step : run.steps) {
      Value& value = entry->second.values[step.node()];
      if (is_new) value = step.value;
      if (value != step.value) {
        value = SameShapes(value, step.value) ? WithoutStrides(value) : Value();
      }
    }
    for (const Step& step : run.steps) {
      for (const Run& nested : step.nested) Collect(nested, is_for_all);
    }
  }

  bool Write(Node* node, const Value& value, bool is_doubted) {
    const Meta& old = node->meta();
    if (!HasRecord(old)) {
      if (!value.is_known() || IsNone(value) || node->op() == Op::kOutput) return false;
    } else if (!value.is_known() && !is_doubted && !old.value.is_known()) {
      return false;  // Only ShapeProp's description, which cannot be read here.
    }
    const auto [canonical, is_new] = canonical_.try_emplace(old.value);
    if (is_new) canonical->second = Substituted(old.value, {});
    const auto compare = is_doubted ? CompareAfterEdit : Compare;
    if (old.value.is_known() && compare(value, canonical->second) == RecordedMatch::kSameStrides) {
      return false;
    }

    Meta meta = old;
    const bool keeps_tensor_meta =
        !old.value.is_known() && value.is_known() && SameShapes(value, RecordedValue(old));
    if (keeps_tensor_meta) {
      meta.value = Published(value);
    } else {
      meta = WithValue(std::move(meta), Published(value));
    }
    if (checker_.IsEdited(node)) ForgetCalls(meta);
    ShareMeta(node, std::make_shared<const Meta>(std::move(meta)));
    return true;
  }

  GraphModule& module_;
  const StaleRecords& stale_;
  Review review_;
  RecordChecker checker_;
  absl::flat_hash_map<const Graph*, Walked> walked_;
  absl::flat_hash_map<Value, Value, ValueHash> canonical_;
};

}  // namespace

size_t RecordValues(GraphModule& module, const Inputs& inputs) {
  const StaleRecords stale(module);
  Updater updater(module, stale);
  updater.WalkAll(inputs);
  updater.WalkTheRest();
  return updater.Write();
}

void UpdateValues(GraphModule& module) {
  const StaleRecords stale(module);
  if (stale.is_up_to_date()) return;
  Updater updater(module, stale);
  updater.WalkTheRest();
  updater.Write();
}

}  // namespace fxir::internal
