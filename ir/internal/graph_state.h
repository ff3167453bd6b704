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
#include "fxir/ir/internal/record_table.h"
#include "fxir/ir/internal/scope_stack.h"
#include "fxir/ir/internal/skeleton.h"
#include "fxir/ir/internal/target_table.h"
#include "fxir/ir/internal/uses.h"

namespace fxir::internal {

// Each node has an order label, and labels ascend along the graph. The sentinel that closes the
// ring counts as 0 for the node after it, and as kLastLabel for the node before it.
constexpr uint64_t kLastLabel = UINT64_MAX;
// The largest distance between two labels that are given in a row, which leaves room for kMaxNodes.
constexpr uint64_t kWidestStep = uint64_t{1} << 38;

// Passes insert again and again at one spot. Beside the node placed last, a new one takes this
// share of the gap and not half, so that the gap lasts for thousands of nodes and not for 38.
constexpr uint64_t kRunShare = 1024;

struct GraphState {
  // Apart, so that replacing a value's uses does not drag its users through the cache.
  Arena node_arena;
  Arena use_arena;
  Node* output = nullptr;  // The newest output.
  Node* newest = nullptr;  // The node placed last.
  size_t size = 0;
  size_t num_outputs = 0;
  uint32_t id_bound = 0;

  // How many uses come before their value. While there is none, nothing depends on a later node.
  size_t uses_before_def = 0;

  ScopeStack scopes;
  NameTable names;
  TargetTable targets;
  SkeletonTable skeletons;
  const Skeleton no_arguments{};                           // What tombstones have.
  std::vector<std::shared_ptr<const Meta>> metas;          // By id; only as long as needed.
  absl::flat_hash_map<uint32_t, InputContract> contracts;  // By the placeholder's id.
  absl::flat_hash_map<uint32_t, InputSpec> input_specs;    // Likewise, but for the user's.
  std::vector<Move> moves;
  RecordTable records;
};

// Throws if the name is taken.
void TakeExactName(Graph& graph, Name name);

// The one friend of Graph and Node. Its functions are the only code that touches their links.
struct Access {
  static GraphState& State(const Graph& graph) { return *graph.state_; }
  static GraphState& State(const Node* node) { return *node->graph_->state_; }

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

  static const Skeleton& SkeletonOf(const Node* node) { return *node->skeleton_; }
  static Name NameOf(const Node* node) { return {node->name_base_, node->name_suffix_}; }
  static void SetName(Node* node, Name name) {
    node->name_base_ = name.base;
    node->name_suffix_ = name.suffix;
  }

  // ---- Checks.

  static bool IsLiveIn(const Graph* graph, const Node* node) {
    return node != nullptr && node->graph_ == graph && !node->erased_;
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
  // throw, since nothing has changed yet. Add makes it part of the graph, but for its uses, which
  // LinkOperands then does. The steps are inlined, so that what a caller knows folds away.
  struct Draft {
    Node* node;
    std::span<Use> uses;
  };
  static Draft Reserve(GraphState& state, const Skeleton* skeleton, size_t num_holes);
  static void Add(Graph& graph, GraphState& state, Draft draft, Op op, const TargetEntry* target,
                  Name name, Node* prev);

  // The node after which the open scope puts a new one.
  static Node* InsertionPoint(const Graph& graph, const GraphState& state, Draft draft, Op op);

  // Graph::CallFunction where the first `kCount` arguments are the only nodes, as in most calls.
  template <size_t kCount>
  static Node* CallOnNodes(Graph& graph, const TargetSlot& function, const Skeleton* skeleton,
                           const Arg* args);

  static Node* Append(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                      std::span<Node* const> operands, std::optional<Name> name);

  // Copies every node of `source` into the new graph `copy`.
  static void CopyAll(const Graph& source, Graph& copy);

  // ---- What only FX's Python objects need (fx_edits.cc).

  static void SetOp(Node* node, Op op) { node->op_ = op; }
  // The live node that took the place of an erased one, in this direction. Null at the end.
  static Node* NeighbourOf(const Node* node, bool reversed);
  static void Swap(Graph& a, Graph& b);

  // ---- Scopes (graph.cc).

  static InsertionScope Open(Graph& graph, Cursor::Side side, Node* anchor);
  static void MakePermanent(InsertionScope& scope);

  // ---- Order (order.cc).

  // Links `node` into the ring after `prev`, and labels it.
  static void Place(GraphState& state, Node* node, Node* prev) {
    Node* next = prev->next_;
    node->prev_ = prev;
    node->next_ = next;
    prev->next_ = node;
    next->prev_ = node;

    const uint64_t high = next->is_end_ ? kLastLabel : next->order_;
    const uint64_t gap = high - prev->order_;
    const auto short_step = [gap] { return std::min((gap - 1) / kRunShare + 1, kWidestStep); };
    if (gap < 2) [[unlikely]] {
      Relabel(state, node);
    } else if (prev == state.newest || next->is_end_) {
      node->order_ = prev->order_ + short_step();
    } else if (next == state.newest) {
      node->order_ = high - short_step();
    } else {
      node->order_ = prev->order_ + gap / 2;
    }
    state.newest = node;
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

  template <typename Filter>
  static size_t ReplaceUses(Node* value, Node* replacement, const Filter& filter);
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_GRAPH_STATE_H_
