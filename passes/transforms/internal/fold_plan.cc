// Walks back from the nodes that stay. A constant that one of them uses is replaced if it can be,
// and else stays too, so that the question passes to its operands.
//
// A result may exceed `max_bytes` by the size of the weights that it makes unused. That depends on
// the other choices, so it is first estimated for each node alone, and then checked for each
// connected group of constants. A group that fails the check gets no such allowance.

#include "fxir/passes/transforms/internal/fold_plan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/state/held_tensors.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/transforms/internal/constants.h"

namespace fxir::internal {
namespace {

class Planner {
 public:
  Planner(Graph& graph, FoldingContext& context, bool may_add_weights)
      : graph_(graph),
        context_(context),
        may_add_weights_(may_add_weights),
        constants_(graph, context),
        allowance_(graph),
        groups_(graph) {
    for (const Node* node : graph.nodes()) groups_[node] = node;
    for (const Node* node : graph.nodes()) {
      if (constants_.OutlineOf(node) != nullptr) Connect(node);
    }
  }

  // Each round but the last takes a group's allowance or finds calls that cannot be computed. The
  // first finds nearly all of those, as later ones choose among the values that it computed.
  FoldPlan Run() {
    do {
      Choose();
    } while (!IsWithinLimit() || !ComputeResults());
    for (Node* node : graph_.nodes()) {
      const bool is_constant_call = node->is_call() && constants_.OutlineOf(node) != nullptr;
      if (is_constant_call && fates_[node] != Fate::kStays) plan_.calls.push_back(node);
      if (std::string reason = ObstacleOf(node); !reason.empty()) {
        plan_.obstacles.push_back({node, std::move(reason)});
      }
    }
    return std::move(plan_);
  }

 private:
  enum class Fate : uint8_t { kGoes, kIsReplaced, kStays };

  const Node* GroupOf(const Node* node) {
    while (groups_[node] != node) node = groups_[node] = groups_[groups_[node]];
    return node;
  }

  void Connect(const Node* node) {
    const auto join = [&](const Node* other) { groups_[GroupOf(node)] = GroupOf(other); };
    size_t& allowance = allowance_[node];
    const auto allow = [&](size_t more) {
      allowance = std::min(allowance + more, context_.max_working_bytes());
    };
    for (const Tensor& weight : WeightsReadBy(node)) {
      join(first_readers_.try_emplace(weight.storage().get(), node).first->second);
      allow(weight.storage()->size());
    }
    for (const Node* input : node->inputs()) {
      join(input);
      allow(allowance_[input]);
    }
  }

  // The storage that a constant tensor would add to the model, or null.
  const Storage* NewStorageOf(const Node* node) const {
    const Arg* outline = constants_.OutlineOf(node);
    if (outline == nullptr || outline->kind() != Arg::Kind::kTensor) return nullptr;
    const Storage* storage = outline->as_tensor().storage().get();
    return context_.IsWeight(storage) ? nullptr : storage;
  }

  size_t ExcessOf(const Node* node) const {
    const Storage* storage = NewStorageOf(node);
    const size_t size = storage != nullptr ? storage->size() : 0;
    return size - std::min(size, context_.options().max_bytes);
  }

  bool IsTooLarge(const Node* node) {
    return ExcessOf(node) > (without_allowance_.contains(GroupOf(node)) ? 0 : allowance_[node]);
  }

  // A caller could change a tensor that is returned, and would then change the weight.
  bool CanReplace(const Node* node, const Arg& outline) {
    if (outline.kind() == Arg::Kind::kTensor) {
      return may_add_weights_ && !constants_.effects().IsReturned(node) && !IsTooLarge(node);
    }
    const auto needs_variable = [&](const Node* user) {
      return fates_[user] == Fate::kStays && NeedsNodeFirst(user) && user->operand(0) == node;
    };
    return (outline.is_bool() || outline.is_int() || outline.is_float()) &&
           std::ranges::none_of(node->users(), needs_variable);
  }

  void Choose() {
    fates_ = NodeMap<Fate>(graph_);
    for (const Node* node : graph_.nodes().reversed()) {
      const Arg* outline = constants_.OutlineOf(node);
      Fate& fate = fates_[node];  // So far it tells whether a user stays.
      if (outline == nullptr) fate = Fate::kStays;
      if (fate != Fate::kStays) continue;
      if (outline != nullptr && node->is_call() && CanReplace(node, *outline)) {
        fate = Fate::kIsReplaced;
        continue;
      }
      for (size_t i = 0; i < node->num_operands(); ++i) fates_[node->operand(i)] = Fate::kStays;
    }
  }

  bool IsWithinLimit() {
    absl::flat_hash_set<const Storage*> kept;
    absl::flat_hash_map<const Node*, size_t> excess;  // By group.
    for (const Node* node : graph_.nodes()) {
      if (fates_[node] == Fate::kStays) {
        for (const Tensor& weight : WeightsReadBy(node)) kept.insert(weight.storage().get());
      } else if (fates_[node] == Fate::kIsReplaced) {
        ForEachTensor(*constants_.OutlineOf(node), [&](const Tensor& tensor) {
          if (kept.insert(tensor.storage().get()).second) excess[GroupOf(node)] += ExcessOf(node);
        });
      }
    }
    for (const auto& [weight, reader] : first_readers_) {
      if (kept.contains(weight) || !context_.IsReadOnlyBy(weight, graph_)) continue;
      size_t& bytes = excess[GroupOf(reader)];
      bytes -= std::min(bytes, weight->size());
    }
    const size_t before = without_allowance_.size();
    for (const auto& [group, bytes] : excess) {
      if (bytes > 0) without_allowance_.insert(group);
    }
    return without_allowance_.size() == before;
  }

  bool ComputeResults() {
    plan_.results.clear();
    bool has_all = true;
    for (Node* node : graph_.nodes()) {
      if (fates_[node] != Fate::kIsReplaced) continue;
      std::optional<Arg> value = constants_.Compute(node);
      has_all &= value.has_value();
      if (value)
        plan_.results.push_back({node, *std::move(value), constants_.IsFromSavedState(node)});
    }
    return has_all;
  }

  std::string ObstacleOf(const Node* node) {
    if (fates_[node] == Fate::kStays && IsTooLarge(node) &&
        !constants_.effects().IsReturned(node)) {
      return Cat("the result would grow the model by more than max_bytes=",
                 context_.options().max_bytes);
    }
    const bool is_held_back = fates_[node] == Fate::kStays && NewStorageOf(node) != nullptr;
    if (is_held_back && !may_add_weights_ && !constants_.effects().IsReturned(node)) {
      return "its graph is shared, or cannot be given further operands";
    }
    return constants_.ObstacleOf(node);
  }

  Graph& graph_;
  FoldingContext& context_;
  const bool may_add_weights_;
  Constants constants_;
  NodeMap<size_t> allowance_;    // The bytes of the weights that a node follows from, or more.
  NodeMap<const Node*> groups_;  // A union-find.
  absl::flat_hash_map<const Storage*, const Node*> first_readers_;
  absl::flat_hash_set<const Node*> without_allowance_;
  NodeMap<Fate> fates_;
  FoldPlan plan_;
};

}  // namespace

FoldPlan PlanFolds(Graph& graph, FoldingContext& context, bool may_add_weights) {
  return Planner(graph, context, may_add_weights).Run();
}

}  // namespace fxir::internal
