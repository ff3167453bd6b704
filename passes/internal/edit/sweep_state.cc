// Every answer of a SweepState errs towards leaving the graph alone.

#include "fxir/passes/internal/edit/sweep_state.h"

#include <algorithm>
#include <utility>

#include "fxir/ir/internal/uses.h"

namespace fxir::internal {
namespace {

constexpr size_t kMostUses = 64;   // Of a value that DiesAt looks into.
constexpr size_t kMostViews = 16;  // Between such a value and the call that made its memory.

}  // namespace

bool AlwaysShares(const Call& call) {
  const bool is_idle_dropout = call.has(Trait::kDropout) && !call.effects().random;
  return call.is_in_place() || call.is_out() || is_idle_dropout || call.has(Trait::kView) ||
         call.name() == "identity";
}

SweepState::SweepState(const Graph& graph) : graph_(graph), resolver_(graph), notes_(graph) {
  originals_.reserve(graph.size());
  for (Node* node : graph.nodes()) {
    notes_[node] = {.rank = static_cast<uint32_t>(originals_.size()), .is_original = true};
    originals_.push_back(node);
  }
}

EffectAnalysis& SweepState::effects() { return effects_ ? *effects_ : effects_.emplace(graph_); }

bool SweepState::IsAvailable(const Node* node) const {
  return node->is_call() && !node->is_erased() && notes_[node].is_original &&
         !notes_[node].is_taken;
}

const Node* SweepState::PositionProxy(const Node* node) const {
  return notes_[node].position_proxy != nullptr ? notes_[node].position_proxy : node;
}

const Node* SweepState::AliasProxy(const Node* node) const {
  return notes_[node].alias_proxy != nullptr ? notes_[node].alias_proxy : node;
}

Node* SweepState::Current(Node* node) const {
  while (notes_[node].successor != nullptr) node = notes_[node].successor;
  return node;
}

ValueKind SweepState::KindOf(const Node* value) {
  return (kinds_ ? *kinds_ : kinds_.emplace(resolver_))[value];
}

bool SweepState::EitherIsWritten(const Node* a, const Node* b, const Node* point) {
  return effects().IsWrittenAfter(AliasProxy(a), PositionProxy(point)) ||
         effects().IsWrittenAfter(AliasProxy(b), PositionProxy(point));
}

bool SweepState::BothAreSeen(const Node* result, const Node* source) {
  return effects().IsReturned(AliasProxy(result)) &&
         (effects().Escapes(AliasProxy(source)) ||
          visible_sets_.contains(effects().AliasSetOf(AliasProxy(source))));
}

bool SweepState::HasInPlaceViews() {
  if (!has_in_place_views_) {
    has_in_place_views_ = std::ranges::any_of(graph_.nodes(), [&](const Node* node) {
      const Call call = Resolve(node);
      if (!call.effects().writes) return false;
      const bool runs_other_code =
          !call.graph_arguments().empty() || call.has(Trait::kRunsChildren) ||
          (call.module() != nullptr && call.module()->as_graph_module() != nullptr);
      return call.effects().unknown || call.is_out() || call.has(Trait::kInPlaceView) ||
             call.has(Trait::kView) || runs_other_code;
    });
  }
  return *has_in_place_views_;
}

bool SweepState::IsReshapedBefore(const Node* value, const Node* user) {
  return HasInPlaceViews() && effects().IsWrittenBetween(value, value, user);
}

bool SweepState::CallerTellsViewFrom(const Node* view, const Node* source) {
  if (!IsReturnedItself(view, nullptr)) return false;
  const Call call = Resolve(source);
  const bool is_new_object =
      IsFreshlyAllocated(source) || (call.has(Trait::kView) && !call.is_in_place());
  return !is_new_object || IsReturnedItself(source, view);
}

// Follows the calls that may hand on their argument itself, as `contiguous` does and no view does.
bool SweepState::IsReturnedItself(const Node* value, const Node* except) {
  if (!effects().IsReturned(AliasProxy(value))) return false;
  std::vector<const Node*> same = {value};
  for (size_t i = 0; i < same.size(); ++i) {
    const std::vector<Operand> uses = UsesOf(same[i], kMostUses);
    if (uses.size() == kMostUses || i == kMostViews) return true;
    for (const auto& [user, index] : uses) {
      if (user->op() == Op::kOutput) return true;
      const Call call = Resolve(user);
      const bool makes_view = call.has(Trait::kView) && !call.is_in_place();
      if (user != except && !makes_view && !IsFreshlyAllocated(user)) same.push_back(user);
    }
  }
  return false;
}

bool SweepState::IsFreshlyAllocated(const Node* node) {
  if (!notes_[node].is_original) return notes_[node].is_fresh;
  return node->is_call() && !effects().EffectsOf(node).unknown &&
         effects().AliasedInputs(node).empty();
}

const Node* SweepState::SourceOf(const Node* node) {
  if (!notes_[node].is_original || effects().EffectsOf(node).unknown) return nullptr;
  const NodeList sources = effects().AliasedInputs(node);
  return sources.size() == 1 ? Current(sources.front()) : nullptr;
}

// Walks from `value` through the views that it is made from, to the call that allocated it. Every
// other user on the way must come before `point`, and keep no view.
bool SweepState::DiesAt(const Node* value, const Node* point,
                        const std::function<bool(const Node*)>& is_own) {
  const Node* view = nullptr;  // The user of `value` from which the search came.
  for (size_t depth = 0; value != nullptr && depth < kMostViews; ++depth) {
    const std::vector<Operand> uses = UsesOf(value, kMostUses);
    if (uses.size() == kMostUses) return false;
    for (const auto& [user, index] : uses) {
      if (user != view && !is_own(user) && !(user->IsBefore(point) && IsFreshlyAllocated(user)))
        return false;
      if (view != nullptr && user != view && is_own(user)) return false;
    }
    if (IsFreshlyAllocated(value)) return !effects().IsExternal(AliasProxy(value));
    if (Resolve(value).has(Trait::kOverlaps)) return false;
    view = value;
    value = SourceOf(value);
  }
  return false;
}

void SweepState::NoteNew(const Node* node, const Node* point, bool is_fresh) {
  const Node* place = PositionProxy(point);
  notes_[node] = {.position_proxy = place, .is_fresh = is_fresh};
}

void SweepState::NoteReplaced(const Node* old, Node* successor) {
  notes_[old].successor = successor;
  if (notes_[successor].is_original || notes_[successor].alias_proxy != nullptr) return;
  notes_[successor].alias_proxy = old;
  if (kinds_) kinds_->Set(successor, KindOf(old));
}

void SweepState::NoteShared(const Node* result, const Node* source) {
  const bool is_visible = visible_sets_.contains(effects().AliasSetOf(AliasProxy(source)));
  effects().NoteReplacement(AliasProxy(result), AliasProxy(source));
  if (is_visible) NoteVisible(result);
}

void SweepState::NoteVisible(const Node* result) {
  visible_sets_.insert(effects().AliasSetOf(AliasProxy(result)));
}

void SweepState::NoteOverwritten(const Node* value) {
  for (size_t depth = 0; value != nullptr && depth < kMostViews; ++depth) {
    for (const Operand& use : UsesOf(value, kMostUses)) NoteTaken(use.user);
    value = SourceOf(value);
  }
}

}  // namespace fxir::internal
