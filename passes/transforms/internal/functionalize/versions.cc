// One walk. A write climbs from its view towards the base through the views' inverses, but only as
// far as anyone reads later: the view where it stops is a base from then on. Views are made again
// only when they are read, so the work is that of the nodes that are emitted.

#include "fxir/passes/transforms/internal/functionalize/versions.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/uses.h"
#include "fxir/passes/analysis/internal/scopes/scope_path.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/state/held_tensors.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/internal/edit/returned_marks.h"
#include "fxir/passes/internal/lowering/observers.h"
#include "fxir/passes/operators/internal/decompositions/emitter.h"

namespace fxir::internal::functionalize {
namespace {

using lowering::Context;
using lowering::Fit;
using lowering::Term;

// How much of a tensor's layout some later call can tell.
enum class LayoutUse : uint8_t {
  kNone,
  kOrder,  // A `view` fails on another.
  kExact,  // A random draw fills it in the order of its dimensions, and `stride` tells that order.
  kStorage,  // `as_strided` reads the storage by its own strides.
};

bool AsksForStrides(const Call& call) {
  return call.has(Trait::kReadsMetadata) && lowering::ReadsLayout(call);
}

// Whether the result has its dimensions in the order of the first operand's. Two pointwise kernels
// give a contiguous one instead.
bool FollowsFirstOperand(const Binding& binding) {
  return binding.has(Trait::kPointwise) && binding.name() != "masked_fill" &&
         binding.name() != "mvlgamma";
}

// The layers that hold both nodes. A view that is made again or undone for `user` is no work of a
// layer that was only given the view, nor of one that has already returned it.
Scope CommonScope(const Node* view, const Node* user) {
  const std::span<const ScopeFrame> frames = view->meta().scope.frames();
  const auto end =
      user->is_call()
          ? std::ranges::mismatch(frames, user->meta().scope.frames()).in1
          : std::ranges::find_if(frames, [](const ScopeFrame& each) { return !each.path.empty(); });
  return end == frames.end() ? view->meta().scope : Scope({frames.begin(), end});
}

LayoutUse LayoutUseOf(const Call& call) {
  const Binding& binding = Resolver::BindingOf(call);
  if (binding.has(Trait::kOverlaps) && binding.FindArg("stride")) return LayoutUse::kStorage;
  const bool is_opaque =
      binding.effects.unknown ||
      (binding.callee != nullptr && !binding.callee->definition->graph_arguments.empty());
  if ((binding.effects.random && !is_opaque) || AsksForStrides(call)) return LayoutUse::kExact;
  const bool reads_order =
      binding.has(Trait::kView) || (binding.has(Trait::kReadsMetadata) && !binding.effects.checks);
  return is_opaque || reads_order ? LayoutUse::kOrder : LayoutUse::kNone;
}

bool HaveSameStrides(const Value& a, const Value& b) {
  return a.is_tensor() && b.is_tensor() && inference::HasAllStrides(b) &&
         inference::HasStridesOf(a, b);
}

class Versioner {
 public:
  Versioner(Graph& graph, bool is_nested, const AssumedValues& values,
            const Assignments& assignments)
      : graph_(graph),
        assignments_(assignments),
        resolver_(graph),
        chains_(graph, [&](const Node* node) { return values.StepOf(node); }),
        readers_(resolver_, chains_, Readers::Of::kElements),
        emitter_(graph, [&](const Node* node) { return values.Of(node); }),
        states_(graph),
        first_new_id_(graph.id_bound()),
        is_nested_(is_nested) {}

  std::vector<FinalValue> Run(const std::function<void(const Node*, Readers&)>& inspect) && {
    FindLayoutUses();
    const std::vector<Node*> nodes(graph_.nodes().begin(), graph_.nodes().end());
    const NodeMap<std::vector<ReturnedMark>> marks = TakeReturnedMarks(graph_);
    for (Node* node : nodes) {
      readers_.Enter(node);
      anchor_ = node;
      for (const ReturnedMark& mark : marks[node]) MarkCurrent(mark);
      if (const auto found = assignments_.find(node); found != assignments_.end()) {
        Assign(node, found->second);
        continue;
      }
      inspect(node, readers_);
      RequireFreshWeights(node);
      if (node->op() == Op::kOutput) NoteResults(node);
      for (size_t i = 0; i < node->num_operands(); ++i) {
        Node* old = node->operand(i);
        Node* current = Current(old);
        if (current == old) continue;
        SetOperand({node, i}, current);
        states_[old].has_lost_users = true;
      }
      states_[node].first_version = states_[chains_[node].base].version;
      if (resolver_.BindingOf(node).effects.changes_modes) ++mode_changes_;
    }
    for (FinalValue& each : finals_) each.value = states_[each.target].current;
    EraseUnused();
    return std::move(finals_);
  }

 private:
  struct State {
    // Of a base.
    size_t version = 0;
    bool has_overlaps = false;
    bool is_asked_for_strides = false;  // It or a view of it.
    LayoutUse layout_use = LayoutUse::kNone;
    // Of any node: the version of the base that it saw when it ran.
    size_t first_version = SIZE_MAX;
    bool has_lost_users = false;
    // Of a holder: what stands for it now, and for which version and modes that was made. One that
    // a write stopped at no longer follows its parent.
    Node* current = nullptr;
    std::pair<size_t, size_t> made_for{};
    bool is_detached = false;
  };

  // A tensor's layout carries over to what is computed from it. The caller of a nested graph may do
  // anything with its results.
  void FindLayoutUses() {
    for (const Node* node : graph_.nodes().reversed()) {
      const Binding& binding = resolver_.BindingOf(node);
      State& base = states_[chains_[node].base];
      base.has_overlaps |= binding.has(Trait::kOverlaps) && chains_[node].base != node;
      const Call call = resolver_.CallOf(node);
      if (AsksForStrides(call) && node->num_operands() > 0) {
        states_[chains_[node->operand(0)].base].is_asked_for_strides = true;
      }
      LayoutUse use = std::max(states_[node].layout_use, LayoutUseOf(call));
      if (node->op() == Op::kOutput && is_nested_) use = LayoutUse::kOrder;
      base.layout_use = std::max(base.layout_use, states_[node].layout_use);
      for (size_t i = 0; i < node->num_operands(); ++i) {
        LayoutUse& known = states_[node->operand(i)].layout_use;
        known = std::max(known, use);
      }
    }
  }

  // ---- Reading.

  // A second get_attr or getitem for one tensor gives the first version, whenever it runs.
  bool IsUpToDate(const Node* node) const {
    const Link& link = chains_[node];
    const size_t version = states_[link.base].version;
    const bool fetches_again = link.holder != node && (!node->is_call() || link.item);
    return !assignments_.contains(node) &&
           (fetches_again ? 0 : states_[node].first_version) == version;
  }

  Node* Current(Node* node) {
    if (chains_[node].base == nullptr || IsUpToDate(node)) return node;
    const std::pair now(states_[chains_[node].base].version, mode_changes_);
    std::vector<Node*> stale;
    Node* holder = chains_[node].holder;
    const auto is_at_hand = [&] {
      const State& state = states_[holder];
      return state.is_detached || (state.current != nullptr && state.made_for == now);
    };
    for (; !is_at_hand() && !IsUpToDate(holder) && holder != chains_[holder].base;
         holder = chains_[chains_[holder].parent].holder) {
      stale.push_back(holder);
    }
    Node* current = is_at_hand() ? states_[holder].current : holder;
    for (Node* view : std::views::reverse(stale)) {
      current = MakeAgain(view, current);
      states_[view].current = current;
      states_[view].made_for = now;
    }
    return current;
  }

  // A layer returned the version that it left. A write is only followed as far as the graph reads.
  void MarkCurrent(const ReturnedMark& mark) {
    const auto is_later = [&](const Node* user) { return !user->IsBefore(anchor_); };
    if (chains_[mark.node].base == nullptr || IsUpToDate(mark.node) ||
        std::ranges::any_of(mark.node->users(), is_later)) {
      AddReturnedMark(Current(mark.node), mark.mark);
    }
  }

  // The same view of another tensor, for the node that needs it.
  Node* MakeAgain(const Node* view, Node* parent) {
    const InsertionScope scope = graph_.InsertingBefore(anchor_);
    Node* copy = graph_.CreateNode(view->op(), view->target(), view->args(), view->kwargs());
    SetOperand({copy, chains_[view].operand}, parent);
    Meta meta = WithValue((anchor_->is_call() ? anchor_ : view)->meta(), Value());
    meta.type = {};
    meta.scope = CommonScope(view, anchor_);
    meta.extra.Erase(kReturnedKey);
    copy->SetMeta(std::move(meta));
    emitter_.SetValue(copy, inference::WithoutStrides(emitter_.ValueOf(view)));
    return copy;
  }

  // A layer, or a constant among the arguments, would still have the first version.
  void RequireFreshWeights(const Node* node) {
    if (written_.empty()) return;
    const auto require = [&](const Tensor& weight) {
      const auto found = written_.find(weight.storage().get());
      if (found == written_.end()) return;
      Refuse(found->second, Cat("it writes to a weight that '", node->name(),
                                "' reads later without a get_attr; decompose the module first"));
    };
    for (const Tensor& constant : resolver_.BindingOf(node).constants) require(constant);
    if (const Module* layer = SubmoduleOf(node)) ForEachTensor(*layer, require);
  }

  void NoteResults(const Node* output) {
    absl::flat_hash_map<const Node*, std::vector<size_t>> results_by_group;
    for (size_t i = 0; i < output->num_operands(); ++i) {
      results_by_group[readers_.GroupOf(output->operand(i))].push_back(i);
    }
    for (FinalValue& each : finals_) {
      for (const size_t i : results_by_group[readers_.GroupOf(each.target)]) {
        if (chains_[output->operand(i)].holder == each.target) {
          each.results.push_back(i);
        } else {
          each.has_returned_views = true;
        }
      }
    }
  }

  // ---- Writing.

  // A value on its way up a chain.
  struct Update {
    Node* place;
    Arg value;
    bool is_new;      // It shares memory with nothing else.
    bool has_layout;  // It is laid out as `place` was, as far as that matters.
  };

  void Assign(Node* node, const Assignment& assignment) {
    Node* target = node->operand(0);
    Node* base = chains_[target].base;
    readers_.RequireNoDoubt(target, assignment.writer);
    Update update = Fitted(node, assignment.fit);
    const bool needs_all_of_base = states_[base].has_overlaps || states_[base].is_asked_for_strides;
    while (update.place != base && (needs_all_of_base || !update.value.is_node() ||
                                    readers_.IsChainReadAround(update.place))) {
      Climb(update, assignment.writer);
    }
    if (!update.is_new || !update.has_layout) update.value = Overwritten(update);
    State& place = states_[update.place];
    place.current = update.value.as_node();
    place.is_detached = true;
    if (states_[base].version++ == 0 && chains_[base].owner == Link::Owner::kCaller) {
      finals_.push_back({base, nullptr, assignment.writer});
      const Tensor* weight = graph_.owner() != nullptr ? graph_.owner()->WeightOf(base) : nullptr;
      if (weight != nullptr) written_.emplace(weight->storage().get(), assignment.writer);
    }
  }

  // The assigned value, with its target's sizes and dtype.
  Update Fitted(Node* node, Fit fit) {
    Node* target = node->operand(0);
    Node* old = Current(target);
    Node* source = Current(node->operand(1));
    Context call(emitter_, node);
    Term value = call.Of(source);
    if (fit < Fit::kType) value = CastLike(value, call.Of(old));
    if (fit == Fit::kBroadcasts && !HaveSameSizes(value.value(), emitter_.ValueOf(old))) {
      value = value.Emit("expand_as.default", {call.Of(old)});
    }
    call.Commit();
    return {chains_[target].holder, value.arg(), fit != Fit::kBroadcasts,
            fit == Fit::kLayout || KeepsLayout(node->operand(1), target)};
  }

  bool KeepsLayout(const Node* value, const Node* target) {
    const State& base = states_[chains_[target].base];
    if (base.layout_use == LayoutUse::kNone) return true;
    if (base.layout_use == LayoutUse::kStorage || base.is_asked_for_strides) return false;
    // After `expand`, even the stride of a dimension of size 1 can decide the order of a draw.
    if (base.layout_use == LayoutUse::kExact && base.has_overlaps) return false;
    if (HaveSameStrides(emitter_.ValueOf(value), emitter_.ValueOf(target))) return true;
    // The layout of an `out=` has nothing to do with that of the result, whatever an example shows.
    if (value->num_operands() == 0 || value->operand(0) != target) return false;
    const bool follows_target = FollowsFirstOperand(resolver_.BindingOf(value));
    if (follows_target && value->num_operands() == 1) return true;
    // Where the example has the same strides either way, each view that it allowed is still
    // allowed.
    return (follows_target || base.layout_use == LayoutUse::kOrder) &&
           HaveSameStrides(value->value(), target->value());
  }

  void Climb(Update& update, const std::string& writer) {
    const Node* view = update.place;
    const Link& link = chains_[view];
    update.place = chains_[link.parent].holder;
    if (link.kind == Link::Kind::kItem) {
      std::vector<Arg> pieces(*link.item);
      pieces.push_back(update.value);
      update.value = List(pieces);
      return;
    }
    Node* parent = Current(link.parent);
    Context call(emitter_, MakeAgain(view, parent));
    const Binding& binding = Resolver::BindingOf(call.call());
    try {
      const InverseRule& inverse = binding.callee->definition->inverse;
      if (!inverse) lowering::GiveUp("its inverse is not known");
      if (LayoutUseOf(call.call()) == LayoutUse::kStorage && update.place != link.base) {
        lowering::GiveUp("it may reach past the view that it is made from");
      }
      update.value = call.Materialize(inverse(call, parent, update.value));
    } catch (const inference::Undetermined& failure) {
      Refuse(writer, Cat("it writes through the view '", view->name(), "', and ",
                         failure.reason.empty()
                             ? "the sizes of that are not known; specialize the module first"
                             : failure.reason));
    }
    // A scatter makes a new tensor that is laid out like its first argument.
    for (const Node* made : call.Commit()) {
      const Binding& step = resolver_.BindingOf(made);
      if (step.FindArg("src") && step.result == Structure::kTensor)
        update.is_new = update.has_layout = true;
    }
  }

  // A new tensor that is laid out like the old one. ATen's `copy` has no derivative, and the
  // scatters have none for complex numbers.
  Arg Overwritten(const Update& update) {
    Node* place = Current(update.place);
    Context call(emitter_, anchor_);
    const Term old = call.Of(place);
    const Term value = call.Of(update.value);
    Term result;
    if (!old.value().is_tensor()) {
      result = old.Emit("unsqueeze.default", {0})
                   .Emit("select_scatter.default", {value, 0, 0})
                   .Emit("squeeze.dim", {0});
    } else if (!IsFloating(old.dtype())) {
      result = old.Emit("copy.default", {value});
    } else {
      result = old.rank() == 0 ? value.Emit("clone.default")
                               : old.Emit("slice_scatter.default", {value});
    }
    call.Commit();
    return result;
  }

  void EraseUnused() {
    absl::flat_hash_set<const Node*> kept;
    for (const FinalValue& each : finals_) kept.insert({each.target, each.value});
    for (Node* node : graph_.nodes().reversed()) {
      const bool is_spare = (node->id() >= first_new_id_ || states_[node].has_lost_users) &&
                            !node->has_users() && node->op() != Op::kPlaceholder &&
                            !kept.contains(node) && resolver_.BindingOf(node).effects.is_pure();
      if (!is_spare && !assignments_.contains(node)) continue;
      for (const Node* input : node->inputs()) states_[input].has_lost_users = true;
      graph_.EraseNode(node);
    }
  }

  Graph& graph_;
  const Assignments& assignments_;
  Resolver resolver_;
  const ViewChains chains_;
  Readers readers_;
  lowering::Emitter emitter_;
  NodeMap<State> states_;
  const uint32_t first_new_id_;
  const bool is_nested_;
  Node* anchor_ = nullptr;  // The node that the walk is at.
  size_t mode_changes_ = 0;
  std::vector<FinalValue> finals_;
  absl::flat_hash_map<const Storage*, std::string> written_;  // With the first writer's name.
};

}  // namespace

std::vector<FinalValue> RemoveAssignments(
    Graph& graph, bool is_nested, const AssumedValues& values, const Assignments& assignments,
    const std::function<void(const Node*, Readers&)>& inspect) {
  return Versioner(graph, is_nested, values, assignments).Run(inspect);
}

}  // namespace fxir::internal::functionalize
