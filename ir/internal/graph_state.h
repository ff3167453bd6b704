// What a Graph is made of, and the primitive edits on which the public ones are built.
// The primitives check nothing.

#ifndef FXIR_IR_INTERNAL_GRAPH_STATE_H_
#define FXIR_IR_INTERNAL_GRAPH_STATE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/internal/arena.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/name_table.h"
#include "fxir/ir/internal/skeleton.h"
#include "fxir/ir/internal/target_table.h"

namespace fxir::internal {

// Where new nodes go.
struct Cursor {
  enum class Side : uint8_t { kDefault, kBefore, kAfter };

  Side side = Side::kDefault;
  Node* anchor = nullptr;  // May be the sentinel.
  uint32_t first_id = 0;   // Of the nodes made in this scope.
};

struct OpenScope {
  uint64_t token;
  Cursor enclosing;
};

struct GraphState {
  Arena arena;
  Node* end = nullptr;     // The sentinel of the ring of nodes.
  Node* output = nullptr;  // The newest output.
  Node* newest = nullptr;  // The node placed last.
  size_t size = 0;
  size_t num_outputs = 0;
  uint32_t id_bound = 0;

  // How many uses come before their value. While there is none, nothing depends on a later node.
  size_t early_uses = 0;

  Cursor cursor;
  std::vector<OpenScope> scopes;
  uint64_t scopes_opened = 0;

  NameTable names;
  TargetTable targets;
  SkeletonTable skeletons;
  std::vector<std::shared_ptr<const Meta>> metas;  // By id; only as long as needed.
  std::vector<Move> moves;
};

// Throws if the name is taken.
void TakeExactName(Graph& graph, Name name);

using Operands = absl::InlinedVector<Node*, 8>;

struct Access {
  static GraphState& State(const Graph& graph) { return *graph.state_; }
  static GraphState& State(const Node* node) { return *node->graph_->state_; }

  static Target MakeTarget(const TargetEntry* entry) { return Target(entry); }
  static const TargetSlot* Resolve(GraphState& state, TargetRef target) {
    return target.entry_ != nullptr ? state.targets.Own(target.entry_)
                                    : state.targets.Intern(target.name_);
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
    if (!IsLiveIn(graph, node)) RefuseDead(node, action);
  }
  [[noreturn]] static void RefuseDead(const Node* node, std::string_view action);

  // Appends the nodes in `arg`, checking that each is live in `graph`.
  static void Gather(const Graph* graph, const Arg& arg, Operands& operands) {
    if (arg.is_node()) {
      CheckLive(graph, arg.as_node(), "use");
      operands.push_back(arg.as_node());
    } else if (arg.is_container()) {
      GatherItems(graph, arg, operands);
    }
  }
  static void GatherItems(const Graph* graph, const Arg& container, Operands& operands);

  // ---- Nodes (graph.cc).

  static Node* NewSentinel(Graph& graph);

  // A node after `prev`, whose use records are not yet linked.
  static Node* NewNode(Graph& graph, Op op, const TargetEntry* target, const Skeleton* skeleton,
                       Name name, Node* prev);

  // Throws if the graph has no room for another node.
  static void CheckRoom(const GraphState& state);

  static Node* Append(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                      std::span<Node* const> operands, std::optional<Name> name);

  // Copies every node of `source` into the new graph `copy`.
  static void CopyAll(const Graph& source, Graph& copy);

  static InsertionScope Open(Graph& graph, Cursor::Side side, Node* anchor);
  static void Close(InsertionScope& scope, bool restore_enclosing);

  // ---- Order (order.cc).

  // Links `node` into the ring after `prev`, and labels it.
  static void Place(GraphState& state, Node* node, Node* prev);
  static void Respace(GraphState& state, Node* node);
  static void MoveAfter(Node* node, Node* prev);

  // Takes `node` out of the ring. Its own links stay, for the loops that stand on it.
  static void Displace(Node* node) {
    node->prev_->next_ = node->next_;
    node->next_->prev_ = node->prev_;
  }

  // ---- Uses (uses.cc).

  static size_t IsEarly(const Use& use) { return use.user->order_ < use.value->order_ ? 1 : 0; }

  static void Link(GraphState& state, Use& use, Node* user, Node* value) {
    Use* first = value->first_use_;
    use = {.value = value, .user = user, .next = nullptr, .prev = first ? first->prev : &use};
    if (first == nullptr) {
      value->first_use_ = &use;
    } else {
      first->prev->next = &use;
      first->prev = &use;
    }
    state.early_uses += IsEarly(use);
  }

  static void Unlink(GraphState& state, Use& use) {
    Use*& first = use.value->first_use_;
    (use.next != nullptr ? use.next : first)->prev = use.prev;
    (&use == first ? first : use.prev->next) = use.next;
    state.early_uses -= IsEarly(use);
  }

  static void Relink(GraphState& state, Use& use, Node* value) {
    Unlink(state, use);
    Link(state, use, use.user, value);
  }

  static void LinkOperands(GraphState& state, Node* node, std::span<Node* const> operands) {
    for (size_t i = 0; i < operands.size(); ++i) Link(state, node->operands_[i], node, operands[i]);
  }

  // Gives `node` new arguments. Unlike the other primitives, it checks them.
  static void SetArguments(Node* node, ArgSpan args, KwargSpan kwargs);

  template <typename Filter>
  static size_t ReplaceUses(Node* value, Node* replacement, const Filter& filter);
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_GRAPH_STATE_H_
