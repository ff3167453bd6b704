// Making nodes. A pass may make millions, so the steps are inlined into each way in, and whatever
// is rare stays out of line.

#include <algorithm>
#include <type_traits>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir {

using internal::Access;
using internal::ArgAccess;
using internal::Cat;
using internal::Cursor;
using internal::GraphState;
using internal::Name;
using internal::NameTable;
using internal::RecentCall;
using internal::Skeleton;
using internal::TargetSlot;
using internal::Use;

static_assert(std::is_trivially_destructible_v<Node>, "the arena runs no destructors");

namespace {

// A quick Skeleton::Matches for plain arguments. It misses a container that is only equal.
template <size_t kArity>
inline bool Repeats(const RecentCall& recent, const Arg* args) {
  if (recent.plain_args.size() != kArity) return false;
  for (size_t i = 0; i < kArity; ++i) {
    const Arg& item = recent.plain_args[i];
    if (args[i].kind() != item.kind()) return false;
    if (!args[i].is_node() && ArgAccess::Bits(args[i]) != ArgAccess::Bits(item)) return false;
  }
  return true;
}

template <size_t kArity>
inline const Skeleton* FindRecent(const TargetSlot& target, const Arg* args) {
  if (Repeats<kArity>(target.recent[0], args)) [[likely]]
    return target.recent[0].skeleton;
  return Repeats<kArity>(target.recent[1], args) ? target.recent[1].skeleton : nullptr;
}

const Skeleton* SkeletonFor(GraphState& state, const TargetSlot& target, ArgSpan args,
                            KwargSpan kwargs) {
  for (const RecentCall& recent : target.recent) {
    if (recent.skeleton != nullptr && recent.skeleton->Matches(args, kwargs))
      return recent.skeleton;
  }
  RecentCall call{state.skeletons.Intern(args, kwargs)};
  if (kwargs.empty() && call.skeleton->leading_holes == call.skeleton->num_holes) {
    call.plain_args = {call.skeleton->items.data(), args.size()};
  }
  target.recent = {call, target.recent[0]};
  return call.skeleton;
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

[[gnu::noinline]] Node* InternAndCall(Graph& graph, const TargetRef& function, ArgSpan args,
                                      KwargSpan kwargs) {
  const Target own = Access::MakeTarget(Access::Resolve(Access::State(graph), function));
  return graph.CallFunction(own, args, kwargs);
}

[[noreturn]] void RefuseTooManyNodes() {
  throw Error(ErrorCode::kLimitExceeded, Cat("a graph holds at most ", kMaxNodes, " nodes"));
}

[[noreturn]] void RefuseOperandCount(Target target, size_t given, size_t wanted) {
  throw Error(ErrorCode::kInvalidArgument,
              Cat("a call of '", target, "' has ", given,
                  " inputs, but its arguments have places for ", wanted));
}

}  // namespace

namespace internal {

Node* Access::NewSentinel(Graph& graph) {
  Node* end = new (State(graph).node_arena.Allocate(sizeof(Node))) Node();
  end->next_ = end;
  end->prev_ = end;
  end->is_end_ = true;
  end->graph_ = &graph;
  return end;
}

[[gnu::always_inline]] inline Access::Draft Access::Reserve(GraphState& state,
                                                            const Skeleton* skeleton,
                                                            size_t num_holes) {
  if (state.size >= kMaxNodes || state.id_bound == UINT32_MAX) RefuseTooManyNodes();
  Node* node = new (state.node_arena.Reserve(sizeof(Node))) Node;
  auto* uses = static_cast<Use*>(state.use_arena.Reserve(num_holes * sizeof(Use)));
  PrefetchAhead(node);
  node->operands_ = uses;
  node->num_operands_ = num_holes;
  node->skeleton_ = skeleton;
  return {node, {uses, num_holes}};
}

[[gnu::always_inline]] inline void Access::Add(Graph& graph, GraphState& state, Draft draft, Op op,
                                               const TargetEntry* target, Name name, Node* prev) {
  Node* node = draft.node;
  state.node_arena.Commit(sizeof(Node));
  state.use_arena.Commit(draft.uses.size_bytes());
  node->op_ = op;
  node->erased_ = false;
  node->is_end_ = false;
  node->capacity_log2_ = 0;
  node->first_use_ = nullptr;
  node->graph_ = &graph;
  node->target_ = target;
  SetName(node, name);
  node->id_ = state.id_bound++;
  ++state.size;
  Place(state, node, prev);
  if (op == Op::kOutput) {
    state.output = node;
    ++state.num_outputs;
  }
}

[[gnu::always_inline]] inline Node* Access::InsertionPoint(const Graph& graph,
                                                           const GraphState& state, Draft draft,
                                                           Op op) {
  const Cursor& cursor = state.scopes.cursor();
  if (cursor.side == Cursor::Side::kDefault) {
    return (state.output != nullptr && op != Op::kOutput ? state.output : graph.end_)->prev_;
  }
  if (cursor.side == Cursor::Side::kBefore) return cursor.anchor->prev_;
  Node* prev = cursor.anchor;
  for (const Use& use : draft.uses) {
    if (use.value->id_ >= cursor.first_id && use.value->order_ > prev->order_) prev = use.value;
  }
  return prev;
}

template <size_t kCount>
[[gnu::noinline]] Node* Access::CallOnNodes(Graph& graph, const TargetSlot& function,
                                            const Skeleton* skeleton, const Arg* args) {
  constexpr Op kOp = Op::kCallFunction;
  GraphState& state = State(graph);
  const Draft draft = Reserve(state, skeleton, kCount);
  for (size_t i = 0; i < kCount; ++i) {
    draft.uses[i].value = ArgAccess::NodeOf(args[i]);
    CheckLive(&graph, draft.uses[i].value, "use");
  }
  const Name name = TakeDefaultName(state, function, kOp);
  Add(graph, state, draft, kOp, &function, name, InsertionPoint(graph, state, draft, kOp));
  LinkOperands(state, draft.node, draft.uses);
  return draft.node;
}

Node* Access::Append(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                     std::span<Node* const> operands, std::optional<Name> name) {
  if (operands.size() != skeleton->num_holes) {
    RefuseOperandCount(target, operands.size(), skeleton->num_holes);
  }
  GraphState& state = State(graph);
  const Draft draft = Reserve(state, skeleton, operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    CheckLive(&graph, operands[i], "use");
    draft.uses[i].value = operands[i];
  }
  const TargetSlot* slot = Resolve(state, target);
  if (name) TakeExactName(graph, *name);
  const Name given = name ? *name : TakeDefaultName(state, *slot, op);
  Add(graph, state, draft, op, slot, given, graph.end_->prev_);
  LinkOperands(state, draft.node, draft.uses);
  return draft.node;
}

void Access::CopyAll(const Graph& source, Graph& copy) {
  const GraphState& from = State(source);
  GraphState& to = State(copy);
  to.names = from.names;
  if (!from.metas.empty()) to.metas.resize(from.size);
  std::vector<const TargetEntry*> targets(from.targets.size());
  std::vector<const Skeleton*> skeletons(from.skeletons.size());
  std::vector<Node*> copies(from.id_bound);
  const auto link = [&](const Node* node) {
    Node* twin = copies[node->id_];
    for (size_t i = 0; i < node->num_operands_; ++i) {
      twin->operands_[i].value = copies[node->operand(i)->id_];
    }
    LinkOperands(to, twin, OperandsOf(twin));
  };

  for (const Node* node : source.nodes()) {
    const TargetEntry*& target = targets[node->target_->id];
    if (target == nullptr) target = to.targets.Own(node->target_);
    const Skeleton*& skeleton = skeletons[node->skeleton_->id];
    if (skeleton == nullptr) skeleton = to.skeletons.Adopt(*node->skeleton_);
    const Draft draft = Reserve(to, skeleton, skeleton->num_holes);
    Add(copy, to, draft, node->op_, target, NameOf(node), copy.end_->prev_);
    Node* twin = draft.node;
    copies[node->id_] = twin;
    if (node->id_ < from.metas.size()) to.metas[twin->id_] = from.metas[node->id_];
    if (from.uses_before_def == 0) link(node);
  }
  if (from.uses_before_def > 0) std::ranges::for_each(source.nodes(), link);
  CopyRecords(source, copy, copies);
  for (const auto& [id, contract] : from.contracts) {
    if (copies[id] != nullptr) to.contracts[copies[id]->id_] = contract;
  }
  for (const auto& [id, spec] : from.input_specs) {
    if (copies[id] != nullptr) to.input_specs[copies[id]->id_] = spec;
  }
}

}  // namespace internal

Node* Graph::CallFunction(const TargetRef& function, ArgSpan args, KwargSpan kwargs) {
  const TargetSlot* slot = Access::FindOwn(*state_, function);
  if (slot == nullptr) [[unlikely]]
    return InternAndCall(*this, function, args, kwargs);
  if (kwargs.empty()) [[likely]] {
    const Skeleton* skeleton = args.size() == 1   ? FindRecent<1>(*slot, args.data())
                               : args.size() == 2 ? FindRecent<2>(*slot, args.data())
                                                  : nullptr;
    const size_t num_nodes = skeleton != nullptr ? skeleton->num_holes : 0;
    if (num_nodes == 1) return Access::CallOnNodes<1>(*this, *slot, skeleton, args.data());
    if (num_nodes == 2) return Access::CallOnNodes<2>(*this, *slot, skeleton, args.data());
  }
  return CreateNode(Op::kCallFunction, function, args, kwargs);
}

[[gnu::noinline]] Node* Graph::CreateNode(Op op, const TargetRef& target, ArgSpan args,
                                          KwargSpan kwargs, std::string_view name) {
  GraphState& state = *state_;
  const TargetSlot* slot = Access::Resolve(state, target);
  const Skeleton* skeleton = SkeletonFor(state, *slot, args, kwargs);
  const Access::Draft draft = Access::Reserve(state, skeleton, skeleton->num_holes);
  Use* rest = Access::Gather(this, args, draft.uses.data());
  if (!kwargs.empty()) Access::GatherKwargs(this, kwargs, rest);

  const Name given = name.empty() ? TakeDefaultName(state, *slot, op)
                                  : state.names.TakeFirstFree(state.names.MakeCandidate(name));
  Node* prev = Access::InsertionPoint(*this, state, draft, op);
  Access::Add(*this, state, draft, op, slot, given, prev);
  Access::LinkOperands(state, draft.node, draft.uses);
  return draft.node;
}

}  // namespace fxir
