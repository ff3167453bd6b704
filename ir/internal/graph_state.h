// What a Graph is made of, and the primitive edits on which the public ones are built.
// The primitives check nothing.

#ifndef FXIR_IR_INTERNAL_GRAPH_STATE_H_
#define FXIR_IR_INTERNAL_GRAPH_STATE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/internal/arena.h"
#include "fxir/ir/internal/arg_rep.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/name_table.h"
#include "fxir/ir/internal/node_holder.h"
#include "fxir/ir/internal/record_table.h"
#include "fxir/ir/internal/skeleton.h"
#include "fxir/ir/internal/target_table.h"
#include "fxir/ir/internal/template_table.h"
#include "fxir/ir/internal/uses.h"
#include "fxir/ir/limits.h"

namespace fxir::internal {

// Each node has an order label, and labels ascend along the graph. The sentinel that closes the
// ring has 0, which for the node before it stands for 2^64, as differences wrap around.
// The largest distance between two labels that are given in a row, which leaves room for kMaxNodes.
constexpr uint64_t kWidestStep = uint64_t{1} << 38;

// Passes insert again and again at one spot. Beside the node placed last, a new one takes this
// share of the gap and not half, so that the gap lasts for thousands of nodes and not for 38.
constexpr uint64_t kRunShare = 1024;

// What Graph::Compact builds anew.
struct NodeStorage {
  // Apart, so that replacing a value's uses does not drag its users through the cache.
  Arena node_arena;
  Arena use_arena;
  Node* output = nullptr;  // The newest output.
  Node* newest = nullptr;  // The node placed last.
  size_t num_outputs = 0;
  uint32_t id_bound = 0;
  uint32_t num_erased = 0;
  size_t size() const { return id_bound - num_erased; }

  // Calls on up to two nodes fit the arenas and the limits while their ids are below this. Whatever
  // else takes up room sets it to 0.
  uint32_t room_until = 0;

  // How many uses come before their value. While there is none, nothing depends on a later node.
  size_t uses_before_def = 0;

  SkeletonTable skeletons;
  TemplateTable templates;
  std::vector<std::shared_ptr<const Meta>> metas;          // By id; only as long as needed.
  absl::flat_hash_map<uint32_t, InputContract> contracts;  // By the placeholder's id.
  absl::flat_hash_map<uint32_t, InputSpec> input_specs;    // Likewise, but for the user's.
  std::vector<Move> moves;
  RecordTable records;
};

struct GraphState : NodeStorage {
  NameTable names;
  TargetTable targets;
  Cursor outermost;             // It stands for no scope at all, and never closes.
  Cursor* cursor = &outermost;  // Of the innermost scope.
  NodeHolder* holder = nullptr;
  uint32_t times_compacted = 0;
};

// Throws if the name is taken.
void TakeExactName(Graph& graph, Name name);

// The one friend of Graph and Node. Its functions are the only code that touches their links.
struct Access {
  static GraphState& State(const Graph& graph) { return *graph.state_; }
  static GraphState& State(const Node* node) { return *node->graph().state_; }

  static Target MakeTarget(const TargetEntry* entry) { return Target(entry); }
  static const TargetSlot* Resolve(GraphState& state, const TargetRef& target) {
    return target.entry_ != nullptr ? state.targets.Own(target.entry_)
                                    : state.targets.Intern(target.name_);
  }
  // Null for a name, or for another graph's target.
  static const TargetSlot* FindOwn(const GraphState& state, const TargetRef& target) {
    const bool is_own = target.entry_ != nullptr && target.entry_->table == &state.targets;
    return is_own ? static_cast<const TargetSlot*>(target.entry_) : nullptr;
  }
  static bool Names(TargetRef name, Target target) {
    return name.entry_ != nullptr ? target == Target(name.entry_) : target == name.name_;
  }

  static const TargetSlot& TargetOf(const Node* node) {
    return static_cast<const TargetSlot&>(*node->template_->target);
  }
  static Name NameOf(const Node* node) { return {node->template_->name_base, node->name_suffix_}; }

  // Each gives the node another template.
  static void SetName(Node* node, Name name) {
    SetTemplate(node, TargetOf(node), node->template_->skeleton, name.base);
    node->name_suffix_ = name.suffix;
  }
  static void SetTarget(Node* node, const TargetSlot& target) {
    SetTemplate(node, target, node->template_->skeleton, node->template_->name_base);
  }
  static void SetSkeleton(Node* node, const Skeleton* skeleton) {
    SetTemplate(node, TargetOf(node), skeleton, node->template_->name_base);
  }
  static void SetTemplate(Node* node, const TargetSlot& target, const Skeleton* skeleton,
                          uint32_t name_base) {
    node->template_ = State(node).templates.Intern(node->graph(), target, skeleton, name_base);
  }

  // ---- Checks.

  static bool IsLiveIn(const Graph* graph, const Node* node) {
    return node != nullptr && &node->graph() == graph && !node->erased_;
  }

  // Throws unless `node` is a live node of `graph`. `action` follows "cannot" in the message.
  static void CheckLive(const Graph* graph, const Node* node, std::string_view action) {
    if (!IsLiveIn(graph, node)) ThrowNotLive(node, action);
  }
  [[noreturn]] static void ThrowNotLive(const Node* node, std::string_view action);

  // Writes the nodes among the arguments to the values of `uses`, checking that each is live in
  // `graph`. Returns the end of what it wrote.
  static Use* Gather(const Graph* graph, std::span<const Arg> args, Use* uses) {
    for (const Arg& arg : args) {
      if (arg.is_node()) {
        CheckLive(graph, arg.as_node(), "use");
        (uses++)->value = arg.as_node();
      } else if (arg.is_container() && ArgAccess::Rep(arg)->nodes > 0) {
        uses = GatherItems(graph, arg, uses);
      }
    }
    return uses;
  }
  static Use* GatherItems(const Graph* graph, const Arg& container, Use* uses);
  static void GatherKwargs(const Graph* graph, KwargSpan kwargs, Use* uses);

  // ---- Making nodes (new_nodes.cc).

  static Node* NewSentinel(Graph& graph);

  // A node is made in steps. After Reserve, the caller writes the value of each use, and may still
  // throw, since nothing has changed yet. Add gives it an id, Place a position, and LinkOperands
  // makes it a user. The steps are inlined, so that what a caller knows folds away.
  struct Draft {
    Node* node;
    std::span<Use> uses;
  };
  static Draft Reserve(GraphState& state, size_t num_holes);
  static void Add(GraphState& state, Draft draft, Op op, const NodeTemplate* node_template,
                  uint32_t name_suffix);

  // The node after which the open scope puts a new one. `inputs` is a range of nodes.
  template <typename Nodes>
  static Node* InsertionPoint(const Graph& graph, const GraphState& state, const Nodes& inputs,
                              Op op);

  // Makes one more call like an earlier one. If anything is out of the ordinary, be it a fault or a
  // full chunk, it changes nothing and returns null. So it calls no function, and saves no
  // register.
  template <typename... Nodes>
  static Node* RepeatCall(Graph& graph, const NodeTemplate* earlier, Nodes... inputs);

  static Node* Append(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                      std::span<Node* const> operands, std::optional<Name> name);

  // ---- Copying all nodes (copy.cc).

  // Into the new graph `copy`.
  static void CopyAll(const Graph& source, Graph& copy);
  // Exchanges storage with the new graph `spare`, after copying the nodes there.
  static void Compact(Graph& graph, Graph& spare, std::span<Node*> handles, std::span<Node*> held);
  class Copier;

  // ---- What only FX's Python objects need (fx_edits.cc).

  static void SetOp(Node* node, Op op) { node->op_ = op; }
  // The live node that took the place of an erased one, in this direction. Null at the end.
  static Node* NeighbourOf(const Node* node, bool reversed);
  static void Swap(Graph& a, Graph& b);

  // ---- Scopes (graph.cc).

  static void MakePermanent(InsertionScope& scope);

  // ---- Order (order.cc).

  // A label between that of `prev` and the next, or 0 if there is none.
  static uint64_t LabelAfter(const GraphState& state, const Node* prev) {
    const Node* next = prev->next_;
    const uint64_t gap = next->order_ - prev->order_;
    const bool is_in_run = (prev == state.newest || next == state.newest) && gap >= kRunShare;
    const uint64_t step = std::min(is_in_run ? gap / kRunShare : gap / 2, kWidestStep);
    if (step == 0) [[unlikely]]
      return 0;
    return next == state.newest ? next->order_ - step : prev->order_ + step;
  }

  static void AddToRing(GraphState& state, Node* node, Node* prev, uint64_t label) {
    Node* next = prev->next_;
    node->prev_ = prev;
    node->next_ = next;
    node->order_ = label;
    prev->next_ = node;
    next->prev_ = node;
    state.newest = node;
  }

  // Links `node` into the ring after `prev`, and labels it.
  static void Place(GraphState& state, Node* node, Node* prev) {
    const uint64_t label = LabelAfter(state, prev);
    AddToRing(state, node, prev, label);
    if (label == 0) [[unlikely]]
      Relabel(state, node);
  }

  static void Relabel(GraphState& state, Node* node);
  static void MoveAfter(Node* node, Node* prev);

  // Takes `node` out of the ring. Its own links stay, for the loops that stand on it.
  static void RemoveFromRing(Node* node) {
    node->prev_->next_ = node->next_;
    node->next_->prev_ = node->prev_;
  }

  // ---- Uses (uses.cc).

  static std::span<Use> OperandsOf(const Node* node) {
    return {node->operands_, node->num_operands_};
  }

  static bool IsBeforeDef(const Use& use) { return use.user->order_ < use.value->order_; }

  // Puts the linked uses from `first` to `last` at the end of those of `value`.
  static void AppendUses(Node* value, Use& first, Use& last) {
    last.next = nullptr;
    if (Use* head = value->first_use_; head == nullptr) {
      value->first_use_ = &first;
      first.prev = &last;
    } else {
      first.prev = head->prev;
      head->prev->next = &first;
      head->prev = &last;
    }
  }

  static void Link(GraphState& state, Use& use) {
    AppendUses(use.value, use, use);
    if (IsBeforeDef(use)) [[unlikely]]
      ++state.uses_before_def;
  }

  static void RemoveUse(Use& use) {
    Node* value = use.value;
    Use* first = value->first_use_;
    Use* next = use.next;
    Use* prev = use.prev;
    (next != nullptr ? next : first)->prev = prev;
    (&use == first ? value->first_use_ : prev->next) = next;
  }

  static void Unlink(GraphState& state, Use& use) {
    RemoveUse(use);
    if (state.uses_before_def > 0 && IsBeforeDef(use)) [[unlikely]]
      --state.uses_before_def;
  }

  static void Relink(GraphState& state, Use& use, Node* value) {
    Unlink(state, use);
    use.value = value;
    Link(state, use);
  }

  // The operands' values must be written already.
  static void LinkOperands(GraphState& state, Node* node, std::span<Use> uses) {
    for (Use& use : uses) {
      use.user = node;
      Link(state, use);
    }
  }

  // Gives `node` new arguments. Unlike the other primitives, it checks them.
  static void SetArguments(Node* node, ArgSpan args, KwargSpan kwargs);

  // Moves the leading uses of `value` whose users follow `replacement`, and returns their number.
  // The graph must be in order.
  static size_t MoveLeadingUses(Node* value, Node* replacement);

  // See uses.h.
  static std::vector<Operand> UsesOf(const Node* value, size_t limit);
  static void SetOperand(const Operand& operand, Node* value);
  static void Revive(Node* node, Node* next, ArgSpan args, KwargSpan kwargs);

  // Returns how many it changed, plus `changed`.
  template <typename Filter>
  static size_t ReplaceUses(Node* value, Node* replacement, Filter filter, size_t changed);
};

[[noreturn]] void RefuseTooManyNodes();

[[gnu::always_inline]] inline Access::Draft Access::Reserve(GraphState& state, size_t num_holes) {
  if (state.size() >= kMaxNodes || state.id_bound == UINT32_MAX) RefuseTooManyNodes();
  state.room_until = 0;
  Node* node = new (state.node_arena.Reserve(sizeof(Node))) Node;
  return {node, {static_cast<Use*>(state.use_arena.Reserve(num_holes * sizeof(Use))), num_holes}};
}

[[gnu::always_inline]] inline void Access::Add(GraphState& state, Draft draft, Op op,
                                               const NodeTemplate* node_template,
                                               uint32_t name_suffix) {
  Node* node = draft.node;
  state.node_arena.Commit(sizeof(Node));
  state.use_arena.Commit(draft.uses.size_bytes());
  PrefetchAhead(node);
  node->operands_ = draft.uses.data();
  node->first_use_ = nullptr;
  node->template_ = node_template;
  node->id_ = state.id_bound++;
  node->name_suffix_ = name_suffix;
  node->num_operands_ = draft.uses.size();
  node->op_ = op;
  node->erased_ = false;
  node->is_end_ = false;
  node->capacity_log2_ = 0;
  if (op == Op::kOutput) {
    state.output = node;
    ++state.num_outputs;
  }
}

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_GRAPH_STATE_H_
