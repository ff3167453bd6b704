#include "fxir/ir/graph.h"

#include <algorithm>
#include <type_traits>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/ir/node_map.h"

namespace fxir {

using internal::Access;
using internal::Cat;
using internal::Cursor;
using internal::GraphState;
using internal::Name;
using internal::Skeleton;
using internal::TargetSlot;

static_assert(std::is_trivially_destructible_v<Node>, "the arena runs no destructors");

namespace {

const Skeleton* SkeletonFor(GraphState& state, const TargetSlot& target, ArgSpan args,
                            KwargSpan kwargs) {
  for (const Skeleton* recent : target.recent) {
    if (recent != nullptr && recent->Matches(args, kwargs)) return recent;
  }
  target.recent = {state.skeletons.Intern(args, kwargs), target.recent[0]};
  return target.recent[0];
}

Name TakeDefaultName(GraphState& state, const TargetSlot& target, Op op) {
  const bool is_function = op == Op::kCallFunction;
  auto& candidate = target.candidates[is_function ? 0 : 1];
  if (!candidate) {
    candidate = state.names.MakeCandidate(internal::DefaultName(target.name, is_function));
  }
  return state.names.TakeFirstFree(*candidate);
}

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

void Access::RefuseDead(const Node* node, std::string_view action) {
  if (node == nullptr)
    throw Error(ErrorCode::kInvalidArgument, Cat("cannot ", action, " a null node"));
  throw Error(ErrorCode::kInvalidArgument,
              Cat("cannot ", action, " '", node->name(), "': ",
                  node->erased_ ? "it was erased"
                                : "it belongs to another graph; copy it into this one first"),
              node->name());
}

void Access::CheckRoom(const GraphState& state) {
  if (state.size >= kMaxNodes || state.id_bound == UINT32_MAX) {
    throw Error(ErrorCode::kLimitExceeded, Cat("a graph holds at most ", kMaxNodes, " nodes"));
  }
}

Node* Access::NewSentinel(Graph& graph) {
  Node* end = new (State(graph).arena.Allocate(sizeof(Node))) Node();
  end->next_ = end;
  end->prev_ = end;
  end->is_end_ = true;
  end->graph_ = &graph;
  return end;
}

Node* Access::NewNode(Graph& graph, Op op, const TargetEntry* target, const Skeleton* skeleton,
                      Name name, Node* prev) {
  GraphState& state = State(graph);
  Node* node = new (state.arena.Allocate(sizeof(Node) + skeleton->num_holes * sizeof(Use))) Node;
  node->operands_ = reinterpret_cast<Use*>(node + 1);
  node->num_operands_ = skeleton->num_holes;
  node->op_ = op;
  node->erased_ = false;
  node->is_end_ = false;
  node->capacity_log2_ = 0;
  node->first_use_ = nullptr;
  node->graph_ = &graph;
  node->target_ = target;
  node->skeleton_ = skeleton;
  node->id_ = state.id_bound++;
  SetName(node, name);
  ++state.size;
  Place(state, node, prev);
  if (op == Op::kOutput) {
    state.output = node;
    ++state.num_outputs;
  }
  return node;
}

Node* Access::Append(Graph& graph, Op op, Target target, const Skeleton* skeleton,
                     std::span<Node* const> operands, std::optional<Name> name) {
  GraphState& state = State(graph);
  CheckRoom(state);
  if (operands.size() != skeleton->num_holes) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("a call of '", target, "' has ", operands.size(),
                    " inputs, but its arguments have places for ", skeleton->num_holes));
  }
  for (const Node* operand : operands) CheckLive(&graph, operand, "use");
  const TargetSlot* slot = Resolve(state, target);
  if (name) TakeExactName(graph, *name);
  Node* node = NewNode(graph, op, slot, skeleton, name ? *name : TakeDefaultName(state, *slot, op),
                       state.end->prev_);
  LinkOperands(state, node, operands);
  return node;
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
      Link(to, twin->operands_[i], twin, copies[node->operand(i)->id_]);
    }
  };

  for (const Node* node : source.nodes()) {
    const TargetEntry*& target = targets[node->target_->id];
    if (target == nullptr) target = to.targets.Own(node->target_);
    const Skeleton*& skeleton = skeletons[node->skeleton_->id];
    if (skeleton == nullptr) skeleton = to.skeletons.Adopt(*node->skeleton_);
    Node* twin = NewNode(copy, node->op_, target, skeleton, NameOf(node), to.end->prev_);
    copies[node->id_] = twin;
    if (node->id_ < from.metas.size()) to.metas[twin->id_] = from.metas[node->id_];
    if (from.early_uses == 0) link(node);
  }
  if (from.early_uses > 0) std::ranges::for_each(source.nodes(), link);
}

InsertionScope Access::Open(Graph& graph, Cursor::Side side, Node* anchor) {
  GraphState& state = State(graph);
  state.scopes.push_back({++state.scopes_opened, state.cursor});
  state.cursor = {side, anchor, state.id_bound};
  return {&graph, state.scopes_opened};
}

void Access::Close(InsertionScope& scope, bool restore_enclosing) {
  if (scope.graph_ == nullptr) return;
  GraphState& state = State(*std::exchange(scope.graph_, nullptr));
  auto open = std::prev(state.scopes.end());
  while (open->token != scope.token_) --open;
  if (restore_enclosing) {
    // A scope that closes before an inner one leaves it to that one to restore the cursor.
    const auto inner = std::next(open);
    (inner == state.scopes.end() ? state.cursor : inner->enclosing) = open->enclosing;
  }
  state.scopes.erase(open);
}

}  // namespace internal

InsertionScope::~InsertionScope() { Access::Close(*this, /*restore_enclosing=*/true); }

Graph::Graph() : state_(std::make_unique<GraphState>()) {
  state_->end = Access::NewSentinel(*this);
}

Graph::~Graph() = default;

NodeRange Graph::nodes() const { return {state_->end, &state_->moves, /*reversed=*/false}; }
size_t Graph::size() const { return state_->size; }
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

Node* Graph::CreateNode(Op op, TargetRef target, ArgSpan args, KwargSpan kwargs,
                        std::string_view name) {
  GraphState& state = *state_;
  Access::CheckRoom(state);
  internal::Operands operands;
  for (const Arg& arg : args) Access::Gather(this, arg, operands);
  for (const Kwarg& kwarg : kwargs) Access::Gather(this, kwarg.value, operands);
  const TargetSlot* slot = Access::Resolve(state, target);
  const Skeleton* skeleton = SkeletonFor(state, *slot, args, kwargs);

  Node* prev = state.cursor.anchor;
  switch (state.cursor.side) {
    case Cursor::Side::kDefault:
      prev = (state.output != nullptr && op != Op::kOutput ? state.output : state.end)->prev_;
      break;
    case Cursor::Side::kBefore:
      prev = prev->prev_;
      break;
    case Cursor::Side::kAfter:
      for (Node* operand : operands) {
        if (operand->id_ >= state.cursor.first_id && operand->order_ > prev->order_) prev = operand;
      }
      break;
  }

  const Name given = name.empty() ? TakeDefaultName(state, *slot, op)
                                  : state.names.TakeFirstFree(state.names.MakeCandidate(name));
  Node* node = Access::NewNode(*this, op, slot, skeleton, given, prev);
  Access::LinkOperands(state, node, {operands.data(), operands.size()});
  return node;
}

Node* Graph::NodeCopy(const Node* node, const std::function<Arg(Node*)>& map) {
  Access::CheckLive(node != nullptr ? node->graph_ : this, node, "copy");
  const Arg old_args = node->args();
  std::vector<Arg> args(old_args.begin(), old_args.end());
  std::vector<Kwarg> kwargs = node->kwargs();
  if (map) {
    for (Arg& arg : args) arg = arg.MapNodes(map);
    for (Kwarg& kwarg : kwargs) kwarg.value = kwarg.value.MapNodes(map);
  }
  Node* copy = CreateNode(node->op_, node->target(), args, kwargs, node->name());
  internal::ShareMeta(copy, internal::SharedMetaOf(node));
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
  const auto keep_place = [node](Cursor& cursor) {
    if (cursor.anchor != node) return;
    cursor.anchor = cursor.side == Cursor::Side::kBefore ? node->next_ : node->prev_;
  };
  keep_place(state.cursor);
  for (internal::OpenScope& scope : state.scopes) keep_place(scope.enclosing);

  static const Skeleton kNoArguments{};
  for (internal::Use& use : std::span(node->operands_, node->num_operands_)) {
    Access::Unlink(state, use);
  }
  Access::Displace(node);
  node->num_operands_ = 0;
  node->skeleton_ = &kNoArguments;
  node->erased_ = true;
  node->order_ = state.moves.size();
  --state.size;

  if (node->op_ == Op::kOutput) {
    state.output = --state.num_outputs > 0 ? state.end->prev_ : nullptr;
    while (state.output != nullptr && state.output->op_ != Op::kOutput) {
      state.output = state.output->prev_;
    }
  }
}

InsertionScope Graph::InsertingBefore(Node* anchor) {
  if (anchor == nullptr) return Access::Open(*this, Cursor::Side::kAfter, state_->end);
  Access::CheckLive(this, anchor, "insert before");
  return Access::Open(*this, Cursor::Side::kBefore, anchor);
}

InsertionScope Graph::InsertingAfter(Node* anchor) {
  if (anchor == nullptr) return Access::Open(*this, Cursor::Side::kBefore, state_->end);
  Access::CheckLive(this, anchor, "insert after");
  return Access::Open(*this, Cursor::Side::kAfter, anchor);
}

}  // namespace fxir
