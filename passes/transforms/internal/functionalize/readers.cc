// The last reads are found up front, and summed up and then down each chain. Chains join a group
// only when the walk reaches the call that leaves them in doubt: a write before it is in no doubt.

#include "fxir/passes/transforms/internal/functionalize/readers.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal::functionalize {
namespace {

std::string CauseOfDoubt(const Node* call) {
  if (call == nullptr) return "they are views of one storage";
  return Cat("it is not known whether '", call->name(), "' copies. ",
             call->value().is_known() ? "Use" : "Record example inputs first, or use",
             " `view` for what must share memory, and `clone` for what must not");
}

}  // namespace

void Refuse(const std::string& node, const std::string& reason) {
  throw Error(ErrorCode::kUnsupported, Cat("cannot functionalize '", node, "': ", reason), node);
}

void Readers::Latest::Add(Time time, const Node* node) {
  if (time > entries[1].first) entries[1] = {time, node};
  if (entries[1].first > entries[0].first) std::swap(entries[0], entries[1]);
}

Readers::Readers(Resolver& resolver, const ViewChains& chains, Of what)
    : chains_(chains), states_(resolver.graph()) {
  const Graph& graph = resolver.graph();
  Time time = 0;
  for (const Node* node : graph.nodes()) {
    ++time;
    const Link& link = chains[node];
    if (link.base == node && link.owner != Link::Owner::kGraph) states_[node].last = SIZE_MAX;
    const bool skips_first =
        what == Of::kElements && resolver.BindingOf(node).has(Trait::kReadsMetadata);
    for (size_t i = skips_first ? 1 : 0; i < node->num_operands(); ++i) {
      Time& last = states_[chains[node->operand(i)].holder].last;
      last = std::max(last, time);
    }
  }
  const auto is_view = [&](const Node* node) {
    return chains[node].holder == node && chains[node].base != node;
  };
  for (const Node* node : graph.nodes().reversed()) {
    State& state = states_[node];
    const Time last = std::max(state.last, state.views.entries[0].first);
    if (is_view(node)) states_[chains[chains[node].parent].holder].views.Add(last, node);
    if (chains[node].base == node) state.members.Add(last, node);
  }
  for (const Node* node : graph.nodes()) {
    if (!is_view(node)) continue;
    const State& parent = Get(chains[node].parent);
    states_[node].last_around =
        std::max({parent.last, parent.last_around, parent.views.Without(node).first});
  }
  UniteTiedWeights(graph);
}

// Those that are the very same tensor are one chain already.
void Readers::UniteTiedWeights(const Graph& graph) {
  absl::flat_hash_map<const Storage*, const Node*> first_by_storage;
  for (const Node* node : graph.nodes()) {
    const bool is_input = !node->is_call() && graph.owner() != nullptr;
    const Tensor* weight = is_input ? graph.owner()->WeightOf(node) : nullptr;
    if (weight == nullptr) continue;
    Unite(first_by_storage.try_emplace(weight->storage().get(), node).first->second, node);
  }
}

void Readers::Enter(const Node* node) {
  ++now_;
  const Link& link = chains_[node];
  for (const Node* operand : link.may_share) {
    Unite(operand, node);
    states_[GroupOf(node)].doubtful_call = node;
  }
  const Node* view = std::exchange(entered_, node);
  if (view == nullptr || chains_[view].holder != view || chains_[view].base == view) return;
  const Time read = std::max(states_[view].last, states_[view].views.entries[0].first);
  Time& last = states_[chains_[chains_[view].parent].holder].last_of_entered_views;
  last = std::max(last, read);
}

bool Readers::HasViewsInUse(const Node* tensor) const {
  return Get(tensor).last_of_entered_views > now_;
}

const Node* Readers::GroupOf(const Node* tensor) {
  const Node* root = chains_[tensor].base;
  while (const Node* next = states_[root].group) {
    if (const Node* after = states_[next].group) states_[root].group = after;
    root = next;
  }
  return root;
}

void Readers::Unite(const Node* a, const Node* b) {
  a = GroupOf(a);
  b = GroupOf(b);
  if (a == b) return;
  states_[b].group = a;
  for (const auto& [time, member] : states_[b].members.entries)
    states_[a].members.Add(time, member);
}

void Readers::RequireNoDoubt(const Node* tensor, const std::string& writer) {
  const Link& link = chains_[tensor];
  if (link.owner == Link::Owner::kUnknown) {
    Refuse(writer, Cat("it writes to the result of '", link.base->name(),
                       "', which may be a weight; clone that first"));
  }
  const State& group = states_[GroupOf(tensor)];
  const auto& [last, other] = group.members.Without(link.base);
  if (last <= now_) return;
  Refuse(writer,
         Cat("it writes to '", tensor->name(), "', which may share memory with '", other->name(),
             "', and that is ", last == SIZE_MAX ? "an input or a weight" : "read later", ": ",
             CauseOfDoubt(group.doubtful_call)));
}

}  // namespace fxir::internal::functionalize
