// A list of nodes in the order in which they run.

#ifndef FXIR_IR_GRAPH_H_
#define FXIR_IR_GRAPH_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "fxir/ir/arg.h"
#include "fxir/ir/node.h"
#include "fxir/ir/node_range.h"
#include "fxir/ir/target.h"

namespace fxir {

class GraphModule;
template <typename T>
class NodeMap;

namespace internal {

struct GraphState;

// Where new nodes go. The cursors of a graph's open scopes form a list, the innermost first.
struct Cursor {
  enum class Side : uint8_t { kDefault, kBefore, kAfter };

  Side side = Side::kDefault;
  uint32_t first_id = 0;   // Of the nodes made in this scope.
  Node* anchor = nullptr;  // May be the sentinel.
  Cursor* enclosing = nullptr;
};

}  // namespace internal

// Directs where new nodes go until it is destroyed. Scopes nest, and must not outlive the graph.
// If the anchor moves, the scope follows it; if it is erased, the scope stays where it was.
class [[nodiscard]] InsertionScope {
 public:
  InsertionScope(InsertionScope&& other) noexcept;
  InsertionScope& operator=(InsertionScope&&) = delete;
  ~InsertionScope() {
    if (innermost_ != nullptr) *LinkHere() = cursor_.enclosing;
  }

 private:
  friend class Graph;
  friend struct internal::Access;

  InsertionScope(internal::GraphState& state, internal::Cursor::Side side, Node* anchor);

  // Scopes may close in any order, so this one need not be the first of the list.
  internal::Cursor** LinkHere() {
    internal::Cursor** link = innermost_;
    while (*link != &cursor_) [[unlikely]] {
      link = &(*link)->enclosing;
    }
    return link;
  }

  internal::Cursor** innermost_;  // The head of the list. Null once this is moved from.
  internal::Cursor cursor_;
};

// Names, order and editing follow torch.fx. Const calls are safe from several threads.
class Graph {
 public:
  // A graph on its own. One that has layers and weights belongs to a GraphModule.
  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  // Null for a graph on its own.
  GraphModule* owner() const { return owner_; }

  // See node_range.h for editing while walking.
  NodeRange nodes() const { return {end_, moves_, /*reversed=*/false}; }
  size_t size() const;

  // Null if there is none yet.
  Node* output_node() const;

  // More than the id of every node here, erased ones included.
  uint32_t id_bound() const;

  // In graph order. O(size), as is FindNode, which gives null if no node has that name.
  std::vector<Node*> FindNodes(Op op) const;
  std::vector<Node*> FindNodes(Op op, TargetRef target) const;
  Node* FindNode(std::string_view name) const;

  // Saves looking a name up for each node of a hot loop. Targets with different
  // `details.callable` are different; the other details are added where lacking.
  Target Intern(std::string_view name, TargetDetails details = {});

  // ---- Making nodes. O(arguments). Each throws if an argument is erased or of another graph.
  // With no scope open a node goes last, or before the output if there is one.

  Node* Placeholder(std::string_view name);
  Node* Placeholder(std::string_view name, const Arg& default_value);
  Node* GetAttr(const TargetRef& path) { return CreateNode(Op::kGetAttr, path); }
  Node* CallFunction(const TargetRef& function, ArgSpan args = {}, KwargSpan kwargs = {}) {
    if (!kwargs.empty() || args.empty() || args.size() > 2 || !args[0].is_node()) {
      return CreateNode(Op::kCallFunction, function, args, kwargs);
    }
    Node* first = args[0].as_node();
    const auto& entry = function.entry_ != nullptr ? *function.entry_ : EntryFor(function.name_);
    if (args.size() == 1) return CallOnNode(entry, first);
    return args[1].is_node() ? CallOnNodes(entry, first, args[1].as_node())
                             : CallWithConstant(entry, first, args[1]);
  }
  // The first argument is the object whose method is called.
  Node* CallMethod(const TargetRef& method, ArgSpan args, KwargSpan kwargs = {}) {
    return CreateNode(Op::kCallMethod, method, args, kwargs);
  }
  Node* CallModule(const TargetRef& path, ArgSpan args = {}, KwargSpan kwargs = {}) {
    return CreateNode(Op::kCallModule, path, args, kwargs);
  }
  Node* Output(const Arg& result);

  // `name`, or else the target, is a candidate that is made legal and unique as FX would.
  Node* CreateNode(Op op, const TargetRef& target, ArgSpan args = {}, KwargSpan kwargs = {},
                   std::string_view name = {});

  // Copies a node of any graph, with its metadata. `map` gives what stands here for each of its
  // inputs; without it they are kept. The module table is not touched.
  Node* NodeCopy(const Node* node, const std::function<Arg(Node*)>& map = nullptr);

  // Copies the nodes of `source` that have no entry in `copies`, but for the output, and enters
  // them there. Returns what `source` returns, in terms of the copies.
  Arg GraphCopy(const Graph& source, NodeMap<Node*>& copies);

  // O(arguments). Throws if `node` has users, is erased or belongs to another graph.
  void EraseNode(Node* node);

  // New nodes go right before `anchor`, so they run in the order in which they are made.
  // A null anchor stands for the start of the graph, as in FX.
  InsertionScope InsertingBefore(Node* anchor);

  // Each new node goes right after `anchor`, as in FX, but never before one of its own
  // arguments that was made in this scope:
  //
  //   a = f(n); b = g(n)   gives   n, b, a
  //   a = f(n); b = g(a)   gives   n, a, b
  //
  // A null anchor stands for the end of the graph.
  InsertionScope InsertingAfter(Node* anchor);

  // Throws kInvalidGraph, naming the node, unless each node follows its inputs, has arguments
  // that suit its opcode, and names something that the owner holds, and nothing follows the
  // output. GraphModule::Lint also covers nested graphs. O(size).
  void Lint() const;

  // Gives back the memory of erased nodes, and lays the others out in order, with ids that count
  // up from 0. Targets and open scopes stay valid, and names stay taken. O(size).
  //
  // The nodes move, so each `Node*` is invalid afterwards, as is whatever holds one or its id: an
  // Arg, a NodeMap, a running loop or pass, an analysis. Only those in `handles` are updated, and
  // an erased one among them stays a tombstone. Throws if one is of another graph; null is skipped.
  void Compact(std::span<Node*> handles = {});

 private:
  friend class GraphModule;
  friend struct internal::Access;

  // The usual kinds of call. Which one a braced list makes is known where it is compiled.
  Node* CallOnNode(const internal::TargetEntry& function, Node* input);
  Node* CallOnNodes(const internal::TargetEntry& function, Node* first, Node* second);
  Node* CallWithConstant(const internal::TargetEntry& function, Node* input, const Arg& constant);
  const internal::TargetEntry& EntryFor(std::string_view name);

  GraphModule* owner_ = nullptr;
  std::unique_ptr<internal::GraphState> state_;
  Node* end_;  // The sentinel of the ring of nodes.
  const std::vector<internal::Move>* moves_;
};

}  // namespace fxir

#endif  // FXIR_IR_GRAPH_H_
