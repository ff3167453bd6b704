// One step of a graph: an opcode, a target, and arguments that may name earlier nodes.

#ifndef FXIR_IR_NODE_H_
#define FXIR_IR_NODE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"
#include "fxir/ir/contract.h"
#include "fxir/ir/meta.h"
#include "fxir/ir/node_list.h"
#include "fxir/ir/signature.h"
#include "fxir/ir/target.h"

namespace fxir {

class Graph;

enum class Op : uint8_t {
  kPlaceholder,
  kGetAttr,
  kCallFunction,
  kCallMethod,
  kCallModule,
  kOutput
};

// FX's spelling: "call_function".
std::string_view OpName(Op op);
std::optional<Op> ParseOp(std::string_view name);

namespace internal {

struct Skeleton;

// One occurrence of `value` among the arguments of `user`. A value's uses form a list in which
// the last has no `next`, and the first one's `prev` is the last.
struct Use {
  Node* value;
  Node* user;
  Use* next;
  Use* prev;
};

// What many nodes of a graph have in common. It is stored once, so that a node fits a cache line.
struct NodeTemplate {
  Graph* graph;
  const TargetEntry* target;
  const Skeleton* skeleton;  // In a tombstone, the one that it had.
  uint32_t name_base;
  uint32_t id;  // Dense within the graph.
};

inline const NodeTemplate& TemplateOf(const Node* node);

}  // namespace internal

// A `Node*` is valid until its graph is destroyed or compacted. An erased node stays as a
// tombstone: it keeps its opcode, name and target, has no arguments, and every edit refuses it.
//
// An edit checks first, and changes nothing if it throws. Edits leave metadata alone, and may
// leave a node ahead of its inputs for a while, as in FX; Graph::Lint finds that.
class Node {
 public:
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  Graph& graph() const { return *template_->graph; }
  Op op() const { return op_; }
  bool is_call() const { return op_ >= Op::kCallFunction && op_ <= Op::kCallModule; }
  bool is_erased() const { return erased_; }
  Target target() const { return Target(template_->target); }

  // Unique in the graph, and made of ASCII letters, digits and underscores.
  std::string name() const;

  // Below Graph::id_bound(), and not reused before Graph::Compact. NodeMap indexes by it.
  uint32_t id() const { return id_; }

  // The neighbours in the graph's order; null at either end, and for an erased node.
  Node* next() const { return erased_ || next_->is_end_ ? nullptr : next_; }
  Node* prev() const { return erased_ || prev_->is_end_ ? nullptr : prev_; }

  // O(1). Throws if either node is erased, or they belong to different graphs.
  bool IsBefore(const Node* other) const {
    if (erased_ || other == nullptr || other->erased_ || &other->graph() != &graph()) {
      RefuseComparison(other);
    }
    return order_ < other->order_;
  }

  // ---- Arguments. These build copies: O(1), but O(size) for a container that holds nodes.
  // A placeholder's only argument is its default, and an output's is the result.

  Arg args() const;  // A tuple.
  std::vector<Kwarg> kwargs() const;
  size_t num_args() const;
  Arg arg(size_t index) const;  // Throws if out of range.
  std::optional<Arg> kwarg(std::string_view key) const;

  // ---- Data flow.

  // The nodes among the arguments, each once, in order of appearance.
  NodeList inputs() const {
    if (num_operands_ == 0 || num_operands_ > 2) [[unlikely]]
      return AnyInputs();
    return NodeList(operand(0), operand(num_operands_ - 1));
  }

  // The same with repeats, and without a copy. `index` must be in range.
  size_t num_operands() const { return num_operands_; }
  Node* operand(size_t index) const { return operands_[index].value; }

  // The nodes that use this one, each once, in the order in which they began to. O(uses).
  NodeList users() const;
  bool has_users() const { return first_use_ != nullptr; }
  // The user if there is exactly one, else null. Stops at the second.
  Node* only_user() const;

  // ---- Metadata. A reference is valid until this node's metadata is next set.

  const Meta& meta() const;
  const Value& value() const { return meta().value; }
  void SetMeta(Meta meta);
  void SetValue(Value value);

  // What callers promise of this placeholder; nothing for any other node. It is no metadata: only
  // SetContract changes it, and Clone keeps it but NodeCopy and GraphCopy do not, since the copy
  // has other callers. SetContract throws unless this is a live placeholder.
  InputContract contract() const;
  void SetContract(InputContract contract);

  // What this placeholder stands for; a user's input for any other node. It is kept and copied as
  // the contract is. SetInputSpec throws unless this is a live placeholder.
  InputSpec input_spec() const;
  void SetInputSpec(InputSpec spec);

  // The public class name of the layer that a call is (call_module) or came from (the innermost
  // frame of its scope): "torch.nn.Conv2d". Empty if there is none, and for other opcodes.
  std::string module_type() const;

  // ---- Edits. Each throws if this node or a node passed to it is erased or of another graph,
  // or if the node would use itself.

  // O(1) where one node replaces another; otherwise O(arguments), as are the next four.
  void UpdateArg(size_t index, const Arg& value) {
    return value.is_node() ? UpdateArgToNode(index, value.as_node()) : UpdateAnyArg(index, value);
  }
  void InsertArg(size_t index, const Arg& value);
  void UpdateKwarg(std::string_view key, const Arg& value);
  void SetArgs(ArgSpan args);
  void SetKwargs(KwargSpan kwargs);

  // These keep the name. A call may become another kind of call; other opcodes stay as they are.
  void SetTarget(TargetRef target);
  void SetTarget(Op op, TargetRef target);

  // Takes the name that a new node would get from `candidate`.
  void Rename(std::string_view candidate);

  // Moves `node` to just before, or just after, this one. O(arguments and uses of `node`).
  void Prepend(Node* node);
  void Append(Node* node);

  // Replaces each occurrence of `old_input` among the arguments.
  // O(the fewer of this node's operands and `old_input`'s uses).
  void ReplaceInputWith(Node* old_input, Node* new_input);

  // Points every use of this node at `replacement`, and returns how many changed.
  //
  //   a = f(x); b = g(a); c = h(a)   --a->ReplaceAllUsesWith(b)-->   c = h(b)
  //
  // `replacement` and what it depends on keep their uses, so no cycle can form.
  // O(uses) when no other user comes before `replacement`. Otherwise it also searches what lies
  // between them, or all that `replacement` depends on while the graph is out of order.
  size_t ReplaceAllUsesWith(Node* replacement);

  // The same for the users that `filter` accepts. It is asked about each before anything changes.
  size_t ReplaceAllUsesWith(Node* replacement, const std::function<bool(Node* user)>& filter);

 private:
  friend class Graph;
  friend class NodeIterator;
  friend struct internal::Access;
  friend const internal::NodeTemplate& internal::TemplateOf(const Node* node);

  Node() = default;

  NodeList AnyInputs() const;
  void UpdateArgToNode(size_t index, Node* input);
  void UpdateAnyArg(size_t index, const Arg& value);
  [[noreturn]] void RefuseComparison(const Node* other) const;

  Node* next_;
  Node* prev_;
  internal::Use* operands_;
  internal::Use* first_use_;
  uint64_t order_;  // Ascends along the graph. In a tombstone: the moves made before it died.
  const internal::NodeTemplate* template_;
  uint32_t id_;
  uint32_t name_suffix_;
  uint32_t num_operands_;
  Op op_;
  bool erased_;
  bool is_end_;            // The sentinel that closes the graph's ring.
  uint8_t capacity_log2_;  // Of `operands_` once they have outgrown their first place; else 0.
};

inline const internal::NodeTemplate& internal::TemplateOf(const Node* node) {
  return *node->template_;
}

}  // namespace fxir

#endif  // FXIR_IR_NODE_H_
