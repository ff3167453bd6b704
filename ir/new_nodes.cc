// Making nodes. A pass may make millions, so the steps are inlined into each way in, and whatever
// is rare stays out of line.

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>
#include <type_traits>

#include "fxir/ir/error.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir {

using internal::Access;
using internal::ArgAccess;
using internal::Cat;
using internal::GraphState;
using internal::Name;
using internal::NameTable;
using internal::NodeTemplate;
using internal::RecentNodes;
using internal::Skeleton;
using internal::TargetEntry;
using internal::TargetSlot;
using internal::Use;

static_assert(std::is_trivially_destructible_v<Node>, "the arena runs no destructors");
static_assert(sizeof(Node) <= internal::Arena::kCacheLine);

namespace {

const Skeleton* SkeletonFor(GraphState& state, const TargetSlot& target, ArgSpan args,
                            KwargSpan kwargs) {
  for (const NodeTemplate* recent : target.recent.any) {
    if (recent != nullptr && recent->skeleton->Matches(args, kwargs)) return recent->skeleton;
  }
  return state.skeletons.Intern(args, kwargs);
}

[[gnu::noinline]] NameTable::Candidate DefaultCandidate(GraphState& state, const TargetSlot& target,
                                                        bool is_function) {
  return state.names.MakeCandidate(internal::DefaultName(target.name, is_function));
}

inline Name TakeDefaultName(GraphState& state, const TargetSlot& target, Op op) {
  const bool is_function = op == Op::kCallFunction;
  auto& candidate = target.candidates[is_function ? 0 : 1];
  if (!candidate) [[unlikely]]
    candidate = DefaultCandidate(state, target, is_function);
  return state.names.TakeFirstFree(*candidate);
}

// Memory that an arena hands out soon. Unless it is inlined at once, g++ drops the call as useless.
[[gnu::always_inline]] inline void PrefetchForWriting(const void* next) {
  constexpr uintptr_t kDistance = 2048;
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(next) + kDistance),
                     1);
}

const RecentNodes& RecentOf(const TargetEntry& entry) {
  return static_cast<const TargetSlot&>(entry).recent;
}

// In a file, most names count up as they would for new nodes.
inline bool TakeIfNext(NameTable& names, Name name) {
  return name.suffix == names.LastSuffix(name.base) + 1 && names.TakeNextSuffix(name.base);
}

// Returns whether there was no room left, and now is.
bool RenewRoom(GraphState& state) {
  if (state.id_bound < state.room_until) return false;
  const size_t room = std::min(
      {state.node_arena.room() / sizeof(Node), state.use_arena.room() / (2 * sizeof(Use)),
       kMaxNodes - std::min(kMaxNodes, state.size()), size_t{UINT32_MAX - state.id_bound}});
  state.room_until = state.id_bound + room;
  return room > 0;
}

// Makes a call the long way, and notes its template in `kRecent` if the next can repeat it.
template <const NodeTemplate* RecentNodes::* kRecent, typename... Args>
[[gnu::noinline]] Node* CallAndNote(Graph& graph, const TargetEntry& entry, Args... args) {
  GraphState& state = Access::State(graph);
  const TargetSlot& slot = *state.targets.Own(&entry);
  const Target function = Access::MakeTarget(&slot);
  if (RenewRoom(state) || &slot != &entry) return graph.CallFunction(function, {Arg(args)...});

  Node* node = graph.CreateNode(Op::kCallFunction, function, {Arg(args)...});
  const NodeTemplate& made = internal::TemplateOf(node);
  // A container may hold nodes, and then is no constant.
  const bool is_with_constant = kRecent == &RecentNodes::with_constant;
  if (is_with_constant && made.skeleton->num_holes != 1) return node;
  if (state.names.CountsOn(*slot.candidates[0])) {
    slot.recent.*kRecent = &made;
    if (is_with_constant) {
      slot.recent.constant_kind = made.skeleton->items[1].kind();
      slot.recent.constant_bits = ArgAccess::Bits(made.skeleton->items[1]);
    }
  }
  return node;
}

[[noreturn]] void RefuseOperandCount(Target target, size_t given, size_t wanted) {
  throw Error(ErrorCode::kInvalidArgument,
              Cat("a call of '", target, "' has ", given,
                  " inputs, but its arguments have places for ", wanted));
}

}  // namespace

namespace internal {

void RefuseTooManyNodes() {
  throw Error(ErrorCode::kLimitExceeded, Cat("a graph holds at most ", kMaxNodes, " nodes"));
}

Node* Access::NewSentinel(Graph& graph) {
  Node* end = new (State(graph).node_arena.Allocate(sizeof(Node))) Node();
  end->next_ = end;
  end->prev_ = end;
  end->is_end_ = true;
  return end;
}

template <typename Nodes>
[[gnu::always_inline]] inline Node* Access::InsertionPoint(const Graph& graph,
                                                           const GraphState& state,
                                                           const Nodes& inputs, Op op) {
  const Cursor& cursor = *state.cursor;
  if (cursor.side == Cursor::Side::kDefault) {
    return (state.output != nullptr && op != Op::kOutput ? state.output : graph.end_)->prev_;
  }
  if (cursor.side == Cursor::Side::kBefore) return cursor.anchor->prev_;
  Node* prev = cursor.anchor;
  for (Node* input : inputs) {
    if (input->id_ >= cursor.first_id && input->order_ > prev->order_) prev = input;
  }
  return prev;
}

template <typename... Nodes>
[[gnu::always_inline]] inline Node* Access::RepeatCall(Graph& graph, const NodeTemplate* earlier,
                                                       Nodes... inputs) {
  constexpr Op kOp = Op::kCallFunction;
  constexpr size_t kCount = sizeof...(inputs);
  GraphState& state = State(graph);
  if (earlier == nullptr || earlier->graph != &graph || !(IsLiveIn(&graph, inputs) && ...) ||
      state.id_bound >= state.room_until) [[unlikely]] {
    return nullptr;
  }
  Node* prev = InsertionPoint(graph, state, std::array{inputs...}, kOp);
  const uint64_t label = LabelAfter(state, prev);
  // No input comes before the label 0, which stands for a full gap.
  if (!((inputs->order_ < label) && ...) || !state.names.TakeNextSuffix(earlier->name_base))
      [[unlikely]] {
    return nullptr;
  }

  Node* node = new (state.node_arena.next()) Node;
  Use* use = static_cast<Use*>(state.use_arena.next());
  PrefetchForWriting(node);
  PrefetchForWriting(use);
  Add(state, {node, {use, kCount}}, kOp, earlier, state.names.LastSuffix(earlier->name_base));
  AddToRing(state, node, prev, label);
  ((use->value = inputs, use->user = node, AppendUses(inputs, *use, *use), ++use), ...);
  return node;
}

Node* Access::Append(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                     std::span<Node* const> operands, std::optional<Name> name) {
  if (operands.size() != skeleton->num_holes) {
    RefuseOperandCount(target, operands.size(), skeleton->num_holes);
  }
  GraphState& state = State(graph);
  const Draft draft = Reserve(state, operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    CheckLive(&graph, operands[i], "use");
    draft.uses[i].value = operands[i];
  }
  const TargetSlot* slot = Resolve(state, target);
  if (name && !TakeIfNext(state.names, *name)) TakeExactName(graph, *name);
  const Name given = name ? *name : TakeDefaultName(state, *slot, op);
  Add(state, draft, op, state.templates.Intern(graph, *slot, skeleton, given.base), given.suffix);
  Place(state, draft.node, graph.end_->prev_);
  LinkOperands(state, draft.node, draft.uses);
  return draft.node;
}

}  // namespace internal

const TargetEntry& Graph::EntryFor(std::string_view name) { return *state_->targets.Intern(name); }

Node* Graph::CallOnNode(const TargetEntry& function, Node* input) {
  if (Node* node = Access::RepeatCall(*this, RecentOf(function).on_node, input)) return node;
  return CallAndNote<&RecentNodes::on_node>(*this, function, input);
}

Node* Graph::CallOnNodes(const TargetEntry& function, Node* first, Node* second) {
  if (Node* node = Access::RepeatCall(*this, RecentOf(function).on_nodes, first, second)) {
    return node;
  }
  return CallAndNote<&RecentNodes::on_nodes>(*this, function, first, second);
}

Node* Graph::CallWithConstant(const TargetEntry& function, Node* input, const Arg& constant) {
  const RecentNodes& recent = RecentOf(function);
  // This misses a string or a container that is only equal.
  if (recent.constant_kind == constant.kind() && recent.constant_bits == ArgAccess::Bits(constant))
      [[likely]] {
    if (Node* node = Access::RepeatCall(*this, recent.with_constant, input)) return node;
  }
  return CallAndNote<&RecentNodes::with_constant, Node*, const Arg&>(*this, function, input,
                                                                     constant);
}

[[gnu::noinline]] Node* Graph::CreateNode(Op op, const TargetRef& target, ArgSpan args,
                                          KwargSpan kwargs, std::string_view name) {
  GraphState& state = *state_;
  const TargetSlot* slot = Access::Resolve(state, target);
  const Skeleton* skeleton = SkeletonFor(state, *slot, args, kwargs);
  const Access::Draft draft = Access::Reserve(state, skeleton->num_holes);
  Use* rest = Access::Gather(this, args, draft.uses.data());
  if (!kwargs.empty()) Access::GatherKwargs(this, kwargs, rest);

  const Name given = name.empty() ? TakeDefaultName(state, *slot, op)
                                  : state.names.TakeFirstFree(state.names.MakeCandidate(name));
  const auto inputs = std::views::transform(draft.uses, &Use::value);
  Node* prev = Access::InsertionPoint(*this, state, inputs, op);
  Access::Add(state, draft, op, state.templates.Intern(*this, *slot, skeleton, given.base),
              given.suffix);
  Access::Place(state, draft.node, prev);
  Access::LinkOperands(state, draft.node, draft.uses);
  return draft.node;
}

}  // namespace fxir
