// A graph's look-ups, copying, erasing and insertion scopes. new_nodes.cc makes nodes, uses.cc
// edits their edges, order.cc keeps their order, and copy.cc clones and compacts.

#include "fxir/ir/graph.h"

#include <algorithm>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"

namespace fxir {

using internal::Access;
using internal::Cat;
using internal::Cursor;
using internal::GraphState;
using internal::Name;
using internal::Use;

namespace {

[[noreturn]] void RefuseErasingUsed(const Node* node) {
  constexpr size_t kMostNamed = 4;
  const NodeList users = node->users();
  const size_t named = std::min(users.size(), kMostNamed);
  std::string list;
  for (size_t i = 0; i < named; ++i) {
    if (i > 0) list += i + 1 == users.size() ? " and " : ", ";
    internal::Append(list, "'", users[i]->name(), "'");
  }
  if (named < users.size()) internal::Append(list, " and ", users.size() - named, " more");
  throw Error(ErrorCode::kInvalidArgument,
              Cat("cannot erase '", node->name(), "': ", list, " still use",
                  users.size() == 1 ? "s" : "", " it; replace its uses first"),
              node->name());
}

}  // namespace

namespace internal {

void Access::ThrowNotLive(const Node* node, std::string_view action) {
  if (node == nullptr)
    throw Error(ErrorCode::kInvalidArgument, Cat("cannot ", action, " a null node"));
  throw Error(ErrorCode::kInvalidArgument,
              Cat("cannot ", action, " '", node->name(), "': ",
                  node->erased_ ? "it was erased"
                                : "it belongs to another graph; copy it into this one first"),
              node->name());
}

void Access::MakePermanent(InsertionScope& scope) {
  if (scope.innermost_ == nullptr) return;
  Cursor& enclosing = *scope.cursor_.enclosing;
  enclosing = {scope.cursor_.side, scope.cursor_.first_id, scope.cursor_.anchor,
               enclosing.enclosing};
}

}  // namespace internal

inline InsertionScope::InsertionScope(GraphState& state, Cursor::Side side, Node* anchor)
    : innermost_(&state.cursor), cursor_{side, state.id_bound, anchor, state.cursor} {
  state.cursor = &cursor_;
}

InsertionScope::InsertionScope(InsertionScope&& other) noexcept
    : innermost_(other.innermost_), cursor_(other.cursor_) {
  if (innermost_ != nullptr) *other.LinkHere() = &cursor_;
  other.innermost_ = nullptr;
}

Graph::Graph()
    : state_(std::make_unique<GraphState>()),
      end_(Access::NewSentinel(*this)),
      moves_(&state_->moves) {}

Graph::~Graph() = default;

size_t Graph::size() const { return state_->size(); }
Node* Graph::output_node() const { return state_->output; }
uint32_t Graph::id_bound() const { return state_->id_bound; }

std::vector<Node*> Graph::FindNodes(Op op) const {
  std::vector<Node*> found;
  for (Node* node : nodes()) {
    if (node->op_ == op) found.push_back(node);
  }
  return found;
}

std::vector<Node*> Graph::FindNodes(Op op, TargetRef target) const {
  std::vector<Node*> found = FindNodes(op);
  std::erase_if(found, [target](Node* node) { return !Access::Names(target, node->target()); });
  return found;
}

Node* Graph::FindNode(std::string_view name) const {
  const std::optional<Name> wanted = state_->names.Find(name);
  if (!wanted) return nullptr;
  for (Node* node : nodes()) {
    if (Access::NameOf(node) == wanted) return node;
  }
  return nullptr;
}

Target Graph::Intern(std::string_view name, TargetDetails details) {
  return Access::MakeTarget(state_->targets.Intern(name, std::move(details)));
}

Node* Graph::Placeholder(std::string_view name) { return CreateNode(Op::kPlaceholder, name); }

Node* Graph::Placeholder(std::string_view name, const Arg& default_value) {
  return CreateNode(Op::kPlaceholder, name, {default_value});
}

Node* Graph::Output(const Arg& result) { return CreateNode(Op::kOutput, "output", {result}); }

Node* Graph::NodeCopy(const Node* node, const std::function<Arg(Node*)>& map) {
  Access::CheckLive(node != nullptr ? &node->graph() : this, node, "copy");
  const Arg old_args = node->args();
  std::vector<Arg> args(old_args.begin(), old_args.end());
  std::vector<Kwarg> kwargs = node->kwargs();
  if (map) {
    for (Arg& arg : args) arg = arg.MapNodes(map);
    for (Kwarg& kwarg : kwargs) kwarg.value = kwarg.value.MapNodes(map);
  }
  Node* copy = CreateNode(node->op_, node->target(), args, kwargs, node->name());
  internal::CopyRecord(node, copy);
  return copy;
}

Arg Graph::GraphCopy(const Graph& source, NodeMap<Node*>& copies) {
  // Checking first keeps a refused copy from leaving half of its nodes behind.
  const NodeRange range = source.nodes();
  const std::vector<Node*> originals(range.begin(), range.end());
  for (Node* node : originals) {
    if (copies[node] != nullptr) {
      Access::CheckLive(this, copies[node], "use");
      continue;
    }
    for (Node* input : node->inputs()) {
      if (copies[input] == nullptr && (node->IsBefore(input) || input->op_ == Op::kOutput)) {
        throw Error(ErrorCode::kInvalidGraph,
                    Cat("cannot copy '", node->name(), "': its input '", input->name(),
                        "' is not computed before it"),
                    node->name());
      }
    }
  }

  const auto map = [&copies](Node* input) { return Arg(copies[input]); };
  for (Node* node : originals) {
    if (node->op_ == Op::kOutput) return node->num_args() > 0 ? node->arg(0).MapNodes(map) : Arg();
    if (copies[node] != nullptr) continue;
    Node* copy = NodeCopy(node, map);
    copies[node] = copy;
  }
  return {};
}

void Graph::EraseNode(Node* node) {
  Access::CheckLive(this, node, "erase");
  if (node->has_users()) RefuseErasingUsed(node);

  GraphState& state = *state_;
  for (Cursor* cursor = state.cursor; cursor != nullptr; cursor = cursor->enclosing) {
    if (cursor->anchor != node) continue;
    cursor->anchor = cursor->side == Cursor::Side::kBefore ? node->next_ : node->prev_;
  }
  for (Use& use : Access::OperandsOf(node)) Access::Unlink(state, use);
  Access::RemoveFromRing(node);
  node->num_operands_ = 0;
  node->erased_ = true;
  node->order_ = state.moves.size();
  ++state.num_erased;

  if (node->op_ == Op::kOutput) {
    state.output = --state.num_outputs > 0 ? end_->prev_ : nullptr;
    while (state.output != nullptr && state.output->op_ != Op::kOutput) {
      state.output = state.output->prev_;
    }
  }
}

InsertionScope Graph::InsertingBefore(Node* anchor) {
  if (anchor == nullptr) return {*state_, Cursor::Side::kAfter, end_};
  Access::CheckLive(this, anchor, "insert before");
  return {*state_, Cursor::Side::kBefore, anchor};
}

InsertionScope Graph::InsertingAfter(Node* anchor) {
  if (anchor == nullptr) return {*state_, Cursor::Side::kBefore, end_};
  Access::CheckLive(this, anchor, "insert after");
  // What comes next mostly needs both, and in a large graph each may be a miss of the cache.
  __builtin_prefetch(anchor->next_);
  __builtin_prefetch(anchor->first_use_);
  return {*state_, Cursor::Side::kAfter, anchor};
}

}  // namespace fxir
