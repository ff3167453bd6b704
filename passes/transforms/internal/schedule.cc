// A depth-first search of the groups, with a stack of its own, which is the cycle if it meets one.

#include "fxir/passes/transforms/internal/schedule.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

// A call cannot put another object at `path` unless it has a module above that path in hand.
bool MayBeRebound(std::string_view path, const absl::flat_hash_set<std::string_view>& in_hand) {
  for (size_t dot = path.find('.'); dot != path.npos; dot = path.find('.', dot + 1)) {
    if (in_hand.contains(path.substr(0, dot))) return true;
  }
  return false;
}

absl::flat_hash_set<std::string_view> ModulesInUnknownHands(const Graph& graph,
                                                            const EffectAnalysis& effects) {
  absl::flat_hash_set<std::string_view> paths;
  for (const Node* node : graph.nodes()) {
    const bool is_unknown = node->op() == Op::kCallModule && effects.EffectsOf(node).unknown;
    if (is_unknown || node->op() == Op::kGetAttr) paths.insert(node->target().str());
  }
  return paths;
}

std::string_view Reason(const Precedence& edge) {
  if (!edge.effect) return "uses";
  switch (*edge.effect) {
    case Dependency::Kind::kReadAfterWrite:
      return "may read what is written by";
    case Dependency::Kind::kWriteAfterRead:
      return "may overwrite what is read by";
    case Dependency::Kind::kWriteAfterWrite:
      return "may overwrite what is written by";
    case Dependency::Kind::kRandom:
      return "draws random numbers after";
    case Dependency::Kind::kCheck:
      return "must keep its order, because of a check, with";
    case Dependency::Kind::kModeSet:
      return "runs in the modes that may be set by";
    case Dependency::Kind::kModeLeft:
      return "may change the modes of";
  }
  return "follows";
}

class Scheduler {
 public:
  Scheduler(const Constraints& constraints, const NodeMap<std::string>& labels) : labels_(labels) {
    absl::flat_hash_map<std::string_view, uint32_t> by_label;
    for (Node* node : constraints.nodes) {
      const std::string& label = labels[node];
      uint32_t index = groups_.size();
      if (!label.empty()) index = by_label.try_emplace(label, index).first->second;
      if (index == groups_.size()) groups_.push_back({.group = {label, {}}});
      groups_[index].group.nodes.push_back(node);
      group_of_[node] = index;
    }
    for (const Precedence& edge : constraints.edges) {
      const uint32_t after = group_of_[edge.after];
      if (group_of_[edge.before] != after) groups_[after].waits_for.push_back(&edge);
    }
  }

  std::vector<Group> Run() {
    for (uint32_t index = 0; index < groups_.size(); ++index) {
      if (groups_[index].state == State::kNew) Visit(index);
    }
    return std::move(order_);
  }

 private:
  enum class State : uint8_t { kNew, kOnStack, kDone };

  struct Entry {
    Group group;
    std::vector<const Precedence*> waits_for{};
    size_t followed = 0;  // How many of `waits_for`.
    State state = State::kNew;
  };

  void Visit(uint32_t first) {
    Push(first);
    while (!stack_.empty()) {
      Entry& entry = groups_[stack_.back()];
      if (entry.followed == entry.waits_for.size()) {
        entry.state = State::kDone;
        order_.push_back(std::move(entry.group));
        stack_.pop_back();
        continue;
      }
      const uint32_t next = group_of_[entry.waits_for[entry.followed++]->before];
      if (groups_[next].state == State::kOnStack) RefuseCycle(next);
      if (groups_[next].state == State::kNew) Push(next);
    }
  }

  void Push(uint32_t index) {
    groups_[index].state = State::kOnStack;
    stack_.push_back(index);
  }

  std::string Describe(const Node* node) const {
    const std::string& label = labels_[node];
    return Cat("'", node->name(), "' (", label.empty() ? "no partition" : "partition ", label, ")");
  }

  [[noreturn]] void RefuseCycle(uint32_t start) const {
    constexpr size_t kMostSteps = 8;
    const std::span<const uint32_t> cycle(std::ranges::find(stack_, start), stack_.end());
    std::string steps;
    std::string first_node;
    for (size_t i = 0; i < cycle.size(); ++i) {
      if (i == kMostSteps - 1 && cycle.size() > kMostSteps) {
        Append(steps, "; ", cycle.size() - kMostSteps, " more steps follow");
        i = cycle.size() - 1;
      }
      const Entry& entry = groups_[cycle[i]];
      const Precedence& edge = *entry.waits_for[entry.followed - 1];
      if (i == 0) first_node = edge.after->name();
      Append(steps, i == 0 ? "" : "; ", Describe(edge.after), " ", Reason(edge), " ",
             Describe(edge.before));
    }
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot split: the partitions would wait for each other: ", steps,
                    "; give the nodes between two of one partition its label too"),
                first_node);
  }

  const NodeMap<std::string>& labels_;
  NodeMap<uint32_t> group_of_;
  std::vector<Entry> groups_;
  std::vector<uint32_t> stack_;
  std::vector<Group> order_;
};

}  // namespace

Constraints::Constraints(const GraphModule& module) {
  const Graph& graph = module.graph();
  const EffectAnalysis effects(graph);
  const absl::flat_hash_set<std::string_view> in_hand = ModulesInUnknownHands(graph, effects);
  const std::vector<Dependency> dependencies = effects.Dependencies();
  auto dependency = dependencies.begin();
  NodeMap<bool> takes_part(graph);
  for (Node* node : graph.nodes()) {
    takes_part[node] =
        node->is_call() || (node->op() == Op::kGetAttr &&
                            (node->num_operands() > 0 || MayBeRebound(node->target(), in_hand)));
    if (takes_part[node]) nodes.push_back(node);
    const auto add = [&](Node* before, std::optional<Dependency::Kind> effect) {
      if (takes_part[node] && takes_part[before]) edges.push_back({before, node, effect});
    };
    for (Node* input : node->inputs()) add(input, std::nullopt);
    for (; dependency != dependencies.end() && dependency->after == node; ++dependency) {
      add(dependency->before, dependency->kind);
    }
  }
}

std::vector<Group> Schedule(const Constraints& constraints, const NodeMap<std::string>& labels) {
  return Scheduler(constraints, labels).Run();
}

}  // namespace fxir::internal
