// Reading and editing the edges between nodes.

#include <algorithm>
#include <bit>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/arg_rep.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {

using internal::Access;
using internal::Cat;
using internal::GraphState;
using internal::Use;

namespace {

// Builds a list that has each node once.
class UniqueNodes {
 public:
  void Add(Node* node) {
    constexpr size_t kLongestScan = 8;
    if (list_.size() < kLongestScan) {
      if (std::ranges::find(list_, node) == list_.end()) list_.push_back(node);
      return;
    }
    if (seen_.empty()) seen_.insert(list_.begin(), list_.end());
    if (seen_.insert(node).second) list_.push_back(node);
  }

  NodeList Take() { return std::move(list_); }

 private:
  NodeList list_;
  absl::flat_hash_set<const Node*> seen_;
};

// What `node` depends on, leaving out what comes before `floor`, if there is one.
absl::flat_hash_set<const Node*> Dependencies(const Node* node, const Node* floor) {
  absl::flat_hash_set<const Node*> found;
  std::vector<const Node*> pending = {node};
  while (!pending.empty()) {
    const Node* user = pending.back();
    pending.pop_back();
    for (size_t i = 0; i < user->num_operands(); ++i) {
      const Node* input = user->operand(i);
      if (floor != nullptr && input->IsBefore(floor)) continue;
      if (found.insert(input).second) pending.push_back(input);
    }
  }
  return found;
}

[[noreturn]] void RefuseSelfUse(const Node* node) {
  throw Error(ErrorCode::kInvalidArgument, Cat("'", node->name(), "' cannot use itself"),
              node->name());
}

inline void CheckInput(const Node* user, const Node* input) {
  Access::CheckLive(&user->graph(), input, "use");
  if (input == user) RefuseSelfUse(user);
}

}  // namespace

namespace internal {

Use* Access::GatherItems(const Graph* graph, const Arg& container, Use* uses) {
  return Gather(graph, ArgAccess::Container(container).items(), uses);
}

void Access::GatherKwargs(const Graph* graph, KwargSpan kwargs, Use* uses) {
  for (const Kwarg& kwarg : kwargs) uses = Gather(graph, {&kwarg.value, 1}, uses);
}

void Access::SetArguments(Node* node, ArgSpan args, KwargSpan kwargs) {
  CheckLive(&node->graph(), node, "edit");
  GraphState& state = State(node);
  const Skeleton* skeleton = state.skeletons.Intern(args, kwargs);
  absl::FixedArray<Use> new_uses(skeleton->num_holes);
  GatherKwargs(&node->graph(), kwargs, Gather(&node->graph(), args, new_uses.data()));
  for (const Use& use : new_uses) CheckInput(node, use.value);
  SetSkeleton(node, skeleton);

  const std::span<Use> old_uses = OperandsOf(node);
  if (new_uses.size() == old_uses.size()) {
    for (size_t i = 0; i < new_uses.size(); ++i) {
      if (old_uses[i].value != new_uses[i].value) Relink(state, old_uses[i], new_uses[i].value);
    }
    return;
  }
  const size_t capacity =
      node->capacity_log2_ == 0 ? old_uses.size() : size_t{1} << node->capacity_log2_;
  if (new_uses.size() > capacity) {
    state.room_until = 0;
    node->capacity_log2_ = std::bit_width(new_uses.size());
    node->operands_ =
        static_cast<Use*>(state.use_arena.Allocate(sizeof(Use) << node->capacity_log2_));
  }
  for (Use& use : old_uses) Unlink(state, use);
  node->num_operands_ = new_uses.size();
  for (size_t i = 0; i < new_uses.size(); ++i) node->operands_[i].value = new_uses[i].value;
  LinkOperands(state, node, OperandsOf(node));
}

inline size_t Access::MoveLeadingUses(Node* value, Node* replacement) {
  // With no node between the two, any other user follows both, and need not be looked at.
  const uint64_t position = replacement->order_;
  const bool is_near = replacement == value->next_ || position < value->order_;
  const auto follows = [=](const Node* user) {
    return is_near ? user != replacement : user->order_ > position;
  };
  Use* first = value->first_use_;
  Use* last = nullptr;
  Use* rest = first;
  size_t count = 0;
  for (; rest != nullptr && follows(rest->user); rest = rest->next) {
    PrefetchAhead(rest);
    rest->value = replacement;
    last = rest;
    ++count;
  }
  if (count == 0) return 0;
  value->first_use_ = rest;
  if (rest != nullptr) rest->prev = first->prev;
  AppendUses(replacement, *first, *last);
  return count;
}

// The general form of ReplaceAllUsesWith. Redirecting a use makes a cycle if `replacement` depends
// on its user. Uses that the order rules that out for move at once; for the rest, one search
// collects what `replacement` depends on, back to the earliest of those users.
template <typename Filter>
[[gnu::noinline]] size_t Access::ReplaceUses(Node* value, Node* replacement, Filter filter,
                                             size_t changed) {
  CheckLive(&value->graph(), value, "replace");
  CheckLive(&value->graph(), replacement, "use");
  if (value == replacement) return changed;

  // In a graph that is in order, `replacement` cannot depend on a user that follows it.
  GraphState& state = State(value);
  const bool in_order = state.uses_before_def == 0;
  std::vector<Use*> possibly_cyclic;
  for (Use *use = value->first_use_, *next = nullptr; use != nullptr; use = next) {
    next = use->next;
    if (use->user == replacement || !filter(use->user)) continue;
    if (in_order && use->user->order_ > replacement->order_) {
      Relink(state, *use, replacement);
      ++changed;
    } else {
      possibly_cyclic.push_back(use);
    }
  }
  if (possibly_cyclic.empty()) return changed;

  const Use* earliest =
      std::ranges::min(possibly_cyclic, {}, [](const Use* use) { return use->user->order_; });
  const auto dependencies = Dependencies(replacement, in_order ? earliest->user : nullptr);
  for (Use* use : possibly_cyclic) {
    if (dependencies.contains(use->user)) continue;
    Relink(state, *use, replacement);
    ++changed;
  }
  return changed;
}

}  // namespace internal

NodeList Node::AnyInputs() const {
  UniqueNodes inputs;
  for (size_t i = 0; i < num_operands_; ++i) inputs.Add(operand(i));
  return inputs.Take();
}

NodeList Node::users() const {
  UniqueNodes users;
  for (const Use* use = first_use_; use != nullptr; use = use->next) users.Add(use->user);
  return users.Take();
}

Node* Node::only_user() const {
  if (first_use_ == nullptr) return nullptr;
  for (const Use* use = first_use_->next; use != nullptr; use = use->next) {
    if (use->user != first_use_->user) return nullptr;
  }
  return first_use_->user;
}

// The usual case, in which both inputs come before this node, needs nothing of the graph's state.
void Node::UpdateArgToNode(size_t index, Node* input) {
  const bool is_usual = !erased_ && index < template_->skeleton->leading_holes &&
                        Access::IsLiveIn(&graph(), input) && input->order_ < order_ &&
                        operand(index)->order_ < order_;
  if (!is_usual) [[unlikely]]
    return UpdateAnyArg(index, input);
  Use& use = operands_[index];
  if (use.value == input) return;
  Access::RemoveUse(use);
  use.value = input;
  Access::AppendUses(input, use, use);
}

[[gnu::noinline]] void Node::UpdateAnyArg(size_t index, const Arg& value) {
  Access::CheckLive(&graph(), this, "edit");
  const Arg old_value = arg(index);
  if (old_value == value) return;
  if (old_value.is_node() && value.is_node()) {
    CheckInput(this, value.as_node());
    Use& use = operands_[internal::ArgAccess::HoleIndex(template_->skeleton->items[index])];
    return Access::Relink(Access::State(this), use, value.as_node());
  }
  const Arg old_args = args();
  std::vector<Arg> new_args(old_args.begin(), old_args.end());
  new_args[index] = value;
  SetArgs(new_args);
}

void Node::ReplaceInputWith(Node* old_input, Node* new_input) {
  Access::CheckLive(&graph(), this, "edit");
  Access::CheckLive(&graph(), old_input, "replace");
  CheckInput(this, new_input);
  if (old_input == new_input) return;

  // Either list may be very long, so stop walking the uses where the operands would be quicker.
  GraphState& state = Access::State(this);
  Use* use = old_input->first_use_;
  for (size_t steps = 0; use != nullptr && steps < num_operands_; ++steps) {
    Use& current = *std::exchange(use, use->next);
    if (current.user == this) Access::Relink(state, current, new_input);
  }
  if (use == nullptr) return;
  for (Use& operand : Access::OperandsOf(this)) {
    if (operand.value == old_input) Access::Relink(state, operand, new_input);
  }
}

size_t Node::ReplaceAllUsesWith(Node* replacement) {
  Access::CheckLive(&graph(), this, "replace");
  Access::CheckLive(&graph(), replacement, "use");
  size_t changed = 0;
  if (Access::State(this).uses_before_def == 0 && replacement != this) {
    // Mostly this leaves nothing, or only the use by the replacement itself.
    changed = Access::MoveLeadingUses(this, replacement);
    const Use* rest = first_use_;
    if (rest == nullptr || (rest->user == replacement && rest->next == nullptr)) return changed;
  }
  return Access::ReplaceUses(this, replacement, [](const Node*) { return true; }, changed);
}

size_t Node::ReplaceAllUsesWith(Node* replacement, const std::function<bool(Node*)>& filter) {
  if (!filter) return ReplaceAllUsesWith(replacement);
  Access::CheckLive(&graph(), replacement, "use");
  absl::InlinedVector<const Node*, 8> accepted;
  for (Node* user : users()) {
    if (!user->erased_ && filter(user)) accepted.push_back(user);
  }
  std::ranges::sort(accepted);
  const auto is_accepted = [&accepted](const Node* user) {
    return std::ranges::binary_search(accepted, user);
  };
  return Access::ReplaceUses(this, replacement, is_accepted, /*changed=*/0);
}

}  // namespace fxir
