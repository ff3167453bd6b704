// Copying all nodes of a graph at once: into a clone, or into fresh storage for the graph itself.

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "fxir/ir/error.h"
#include "fxir/ir/graph.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/id_map.h"
#include "fxir/ir/internal/node_holder.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/node_map.h"

namespace fxir {
namespace internal {
namespace {

// glibc keeps most of what is freed for the process. Asking it to let go takes a walk over the
// whole heap, which only some megabytes are worth.
void ReturnFreeMemory([[maybe_unused]] size_t freed_nodes) {
#ifdef __GLIBC__
  constexpr size_t kFewestNodes = 50'000;
  if (freed_nodes >= kFewestNodes) malloc_trim(0);
#endif
}

// A target remembers templates, and so must forget them when they go.
void ForgetRecentNodes(const TargetTable& targets) {
  for (const TargetSlot& target : targets.slots()) target.recent = {};
}

}  // namespace

// Gives each node of `source` a twin in the empty graph `copy`.
class Access::Copier {
 public:
  // The twins' targets are entries of `targets`.
  Copier(const Graph& source, Graph& copy, TargetTable& targets)
      : source_(source),
        copy_(copy),
        from_(State(source)),
        to_(State(copy)),
        targets_(targets),
        templates_(from_.templates.size(), from_.size()),
        skeletons_(from_.skeletons.size(), from_.size()),
        twins_(source) {}

  void CopyLiveNodes() {
    if (!from_.metas.empty()) to_.metas.resize(from_.size());
    for (const Node* node : source_.nodes()) {
      Node* twin = AddTwin(node);
      Place(to_, twin, copy_.end_->prev_);
      if (from_.uses_before_def == 0) LinkTwin(node);
    }
    if (from_.uses_before_def > 0) {
      for (const Node* node : source_.nodes()) LinkTwin(node);
    }
    CopyRecords(source_, copy_, twins_);
    if (!from_.contracts.empty() || !from_.input_specs.empty()) CopyInputs();
  }

  // Twins became users in graph order. This puts them in the order that the originals have.
  void KeepOrderOfUsers() {
    for (const Node* node : source_.nodes()) {
      Node* twin = twins_[node];
      twin->first_use_ = nullptr;
      for (const Use* use = node->first_use_; use != nullptr; use = use->next) {
        Use& twin_use = twins_[use->user]->operands_[use - use->user->operands_];
        AppendUses(twin, twin_use, twin_use);
      }
    }
  }

  // Null and the sentinel have their like in the copy. A tombstone is copied when it is asked for.
  Node* TwinOf(const Node* node) {
    if (node == nullptr) return nullptr;
    if (node->is_end_) return copy_.end_;
    return twins_[node] != nullptr ? twins_[node] : CopyTombstone(node);
  }

 private:
  [[gnu::always_inline]] Node* AddTwin(const Node* node) {
    const NodeTemplate*& known = templates_[node->template_->id];
    if (known == nullptr) known = CopyTemplate(*node->template_);
    const Draft draft = Reserve(to_, node->num_operands_);
    Add(to_, draft, node->op_, known, node->name_suffix_);
    if (node->id_ < from_.metas.size()) {
      if (to_.metas.size() < to_.id_bound) to_.metas.resize(to_.id_bound);
      to_.metas[draft.node->id_] = from_.metas[node->id_];
    }
    return twins_[node] = draft.node;
  }

  [[gnu::noinline]] const NodeTemplate* CopyTemplate(const NodeTemplate& original) {
    const Skeleton*& skeleton = skeletons_[original.skeleton->id];
    if (skeleton == nullptr) skeleton = to_.skeletons.Adopt(*original.skeleton);
    return to_.templates.Intern(copy_, *targets_.Own(original.target), skeleton,
                                original.name_base);
  }

  void LinkTwin(const Node* node) {
    Node* twin = twins_[node];
    for (size_t i = 0; i < node->num_operands_; ++i) {
      twin->operands_[i].value = twins_[node->operand(i)];
    }
    LinkOperands(to_, twin, OperandsOf(twin));
  }

  void CopyInputs() {
    for (const Node* input : source_.FindNodes(Op::kPlaceholder)) {
      const uint32_t id = twins_[input]->id_;
      if (const auto found = from_.contracts.find(input->id_); found != from_.contracts.end()) {
        to_.contracts[id] = found->second;
      }
      if (const auto found = from_.input_specs.find(input->id_); found != from_.input_specs.end()) {
        to_.input_specs[id] = found->second;
      }
    }
  }

  Node* CopyTombstone(const Node* node) {
    // It stands outside the ring, and counts neither as a node nor as an output.
    Node* twin = AddTwin(node);
    ++to_.num_erased;
    if (node->op_ == Op::kOutput) --to_.num_outputs;
    twin->erased_ = true;
    twin->order_ = 0;
    twin->next_ = TwinOf(LiveNeighbour(node, &Node::next_));
    twin->prev_ = TwinOf(LiveNeighbour(node, &Node::prev_));
    return twin;
  }

  // Shortens the chain of tombstones that it follows, as many handles may lead into one.
  static Node* LiveNeighbour(const Node* tombstone, Node* Node::* link) {
    Node* live = tombstone->*link;
    while (live->erased_) live = live->*link;
    for (Node* at = tombstone->*link; at != live;) at = std::exchange(at->*link, live);
    return live;
  }

  const Graph& source_;
  Graph& copy_;
  const GraphState& from_;
  GraphState& to_;
  TargetTable& targets_;
  IdMap<const NodeTemplate*> templates_;
  IdMap<const Skeleton*> skeletons_;
  NodeMap<Node*> twins_;
};

void Access::CopyAll(const Graph& source, Graph& copy) {
  State(copy).names = State(source).names;
  Copier(source, copy, State(copy).targets).CopyLiveNodes();
}

void Access::Compact(Graph& graph, Graph& spare, std::span<Node*> handles, std::span<Node*> held) {
  GraphState& state = State(graph);
  Copier copier(graph, spare, state.targets);
  ForgetRecentNodes(state.targets);
  try {
    copier.CopyLiveNodes();
    copier.KeepOrderOfUsers();
    for (const Node* handle : handles) copier.TwinOf(handle);
    for (const Node* handle : held) copier.TwinOf(handle);
  } catch (...) {
    ForgetRecentNodes(state.targets);
    throw;
  }

  // Every twin is made, so nothing fails from here on.
  for (Node*& handle : handles) handle = copier.TwinOf(handle);
  for (Node*& handle : held) handle = copier.TwinOf(handle);
  for (Cursor* cursor = state.cursor; cursor != nullptr; cursor = cursor->enclosing) {
    cursor->anchor = copier.TwinOf(cursor->anchor);
    cursor->first_id = 0;  // Ids no longer tell its nodes, so a new one follows all its inputs.
  }
  State(spare).output = copier.TwinOf(state.output);
  std::swap<NodeStorage>(state, State(spare));
  std::swap(graph.end_, spare.end_);
  state.templates.SetGraph(graph);
  ++state.times_compacted;
}

void SetNodeHolder(Graph& graph, NodeHolder* holder) { Access::State(graph).holder = holder; }

uint32_t TimesCompacted(const Graph& graph) { return Access::State(graph).times_compacted; }

}  // namespace internal

void Graph::Compact(std::span<Node*> handles) {
  for (const Node* handle : handles) {
    if (handle == nullptr || &handle->graph() == this) continue;
    throw Error(ErrorCode::kInvalidArgument,
                "cannot keep '" + handle->name() + "': it belongs to another graph",
                handle->name());
  }
  const size_t erased = id_bound() - size();
  {
    Graph spare;  // The old storage goes with it.
    const auto compact = [&](std::span<Node*> held) {
      internal::Access::Compact(*this, spare, handles, held);
    };
    if (state_->holder != nullptr) {
      state_->holder->Relocate(compact);
    } else {
      compact({});
    }
  }
  internal::ReturnFreeMemory(erased);
}

}  // namespace fxir
