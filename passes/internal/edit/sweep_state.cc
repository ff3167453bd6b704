// Every answer errs towards leaving the graph alone.

#include "fxir/passes/internal/edit/sweep_state.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "fxir/ir/internal/uses.h"

namespace fxir::internal {
namespace {

constexpr size_t kMostUses = 64;   // Of a value that DiesAt looks into.
constexpr size_t kMostViews = 16;  // Between such a value and the call that made its memory.

bool IsViewName(std::string_view name) {
  return IsAnyOf(
      name, {"alias",     "as_strided", "detach",  "diagonal",  "expand", "expand_as", "identity",
             "movedim",   "narrow",     "permute", "select",    "slice",  "squeeze",   "t",
             "transpose", "unflatten",  "unfold",  "unsqueeze", "view",   "view_as"});
}

// A write to such a view hits one element through several of its own.
bool RepeatsElements(const Call& call) {
  return IsAnyOf(call.name(), {"as_strided", "broadcast_to", "expand", "expand_as", "unfold"});
}

}  // namespace

bool AlwaysShares(const Call& call) {
  const bool is_idle_dropout = call.name() == "dropout" && call.arg("train") == Arg(false);
  return call.is_in_place() || call.is_out() || is_idle_dropout || IsViewName(call.name());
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

const Node* SweepState::PlaceOf(const Node* node) const {
  return notes_[node].place != nullptr ? notes_[node].place : node;
}

const Node* SweepState::MemoryOf(const Node* node) const {
  return notes_[node].memory != nullptr ? notes_[node].memory : node;
}

Node* SweepState::Current(Node* node) const {
  while (notes_[node].successor != nullptr) node = notes_[node].successor;
  return node;
}

void SweepState::FindKinds() {
  if (std::exchange(kinds_are_found_, true)) return;
  for (const Node* node : graph_.nodes()) {
    notes_[node].is_number = ComputesNumber(node);
    notes_[node].is_sequence = ComputesSequence(node);
  }
}

bool SweepState::IsNumber(const Node* value) {
  FindKinds();
  return notes_[value].is_number;
}

bool SweepState::IsSequence(const Node* value) {
  FindKinds();
  return notes_[value].is_sequence;
}

bool SweepState::ComputesSequence(const Node* node) {
  const Value& value = node->value();
  if (value.is_known())
    return value.is_sequence() || (value.is_scalar() && value.scalar().is_sequence());
  if (node->op() == Op::kPlaceholder) return node->target().str().starts_with('*');
  const Call call = Resolve(node);
  const auto is_sequence = [&](const Arg& arg) {
    return arg.is_node() ? notes_[arg.as_node()].is_sequence : arg.is_sequence();
  };
  if (call.name() == "getattr") return call.arg("name") == Arg("shape");
  if (call.name() == "getitem") {
    return is_sequence(call.arg(0)) && call.arg(1).kind() == Arg::Kind::kSlice;
  }
  if (BindingOf(node).overloading == Overloading::kJoin)
    return std::ranges::any_of(node->args(), is_sequence);
  if (IsAnyOf(call.name(), {"size", "stride"})) return call.arg("dim").is_none();
  return BindingOf(node).result == Structure::kTensors;
}

bool SweepState::ComputesNumber(const Node* node) {
  if (node->value().is_known()) {
    const std::span<const Value> items = node->value().items();
    return items.empty() ? node->value().is_scalar() : items.front().is_scalar();
  }
  if (node->op() == Op::kPlaceholder) {
    return IsAnyOf(node->meta().type.text.view(), {"int", "float", "bool"});
  }
  const Call call = Resolve(node);
  if (call.name() == "getattr" && node->num_args() >= 2) {
    return node->arg(1) == Arg("shape") || node->arg(1) == Arg("ndim");
  }
  if (call.is_python_operator() || call.name() == "getitem") {
    return std::ranges::all_of(node->inputs(),
                               [&](const Node* input) { return notes_[input].is_number; });
  }
  return IsAnyOf(call.name(), {"size", "sym_size", "dim", "numel", "sym_numel", "stride", "item",
                               "len", "shape"});
}

bool SweepState::EitherIsWritten(const Node* a, const Node* b, const Node* point) {
  return effects().IsWrittenAfter(MemoryOf(a), PlaceOf(point)) ||
         effects().IsWrittenAfter(MemoryOf(b), PlaceOf(point));
}

bool SweepState::BothAreSeen(const Node* result, const Node* source) {
  return effects().IsReturned(MemoryOf(result)) &&
         (effects().Escapes(MemoryOf(source)) ||
          visible_sets_.contains(effects().AliasSetOf(MemoryOf(source))));
}

bool SweepState::HasInPlaceViews() {
  if (!has_in_place_views_) {
    has_in_place_views_ = std::ranges::any_of(graph_.nodes(), [&](const Node* node) {
      const Call call = Resolve(node);
      if (!call.effects().writes) return false;
      return call.effects().unknown || call.is_out() || IsViewName(call.name()) ||
             IsAnyOf(call.name(),
                     {"call_graph", "requires_grad", "resize", "resize_as", "set", "setattr"});
    });
  }
  return *has_in_place_views_;
}

bool SweepState::IsFresh(const Node* node) {
  if (!notes_[node].is_original) return notes_[node].is_fresh;
  return node->is_call() && !effects().EffectsOf(node).unknown &&
         effects().AliasedInputs(node).empty();
}

const Node* SweepState::SourceOf(const Node* node) {
  if (!notes_[node].is_original || effects().EffectsOf(node).unknown) return nullptr;
  const NodeList sources = effects().AliasedInputs(node);
  return sources.size() == 1 ? Current(sources.front()) : nullptr;
}

bool SweepState::DiesAt(const Node* value, const Node* point,
                        const std::function<bool(const Node*)>& is_own) {
  const Node* view = nullptr;  // The user of `value` from which the search came.
  for (size_t depth = 0; value != nullptr && depth < kMostViews; ++depth) {
    const std::vector<Operand> uses = UsesOf(value, kMostUses);
    if (uses.size() == kMostUses) return false;
    for (const auto& [user, index] : uses) {
      if (user != view && !is_own(user) && !(user->IsBefore(point) && IsFresh(user))) return false;
      if (view != nullptr && user != view && is_own(user)) return false;
    }
    if (IsFresh(value)) return !effects().IsExternal(MemoryOf(value));
    if (RepeatsElements(Resolve(value))) return false;
    view = value;
    value = SourceOf(value);
  }
  return false;
}

void SweepState::NoteNew(const Node* node, const Node* point, bool is_fresh) {
  const Node* place = PlaceOf(point);
  notes_[node] = {.place = place, .is_fresh = is_fresh};
}

void SweepState::NoteReplaced(const Node* old, Node* successor) {
  notes_[old].successor = successor;
  if (notes_[successor].is_original || notes_[successor].memory != nullptr) return;
  notes_[successor].memory = old;
  notes_[successor].is_number = notes_[old].is_number;
  notes_[successor].is_sequence = notes_[old].is_sequence;
}

void SweepState::NoteShared(const Node* result, const Node* source) {
  const bool is_visible = visible_sets_.contains(effects().AliasSetOf(MemoryOf(source)));
  effects().NoteReplacement(MemoryOf(result), MemoryOf(source));
  if (is_visible) NoteVisible(result);
}

void SweepState::NoteVisible(const Node* result) {
  visible_sets_.insert(effects().AliasSetOf(MemoryOf(result)));
}

void SweepState::NoteOverwritten(const Node* value) {
  for (size_t depth = 0; value != nullptr && depth < kMostViews; ++depth) {
    for (const Operand& use : UsesOf(value, kMostUses)) NoteTaken(use.user);
    value = SourceOf(value);
  }
}

}  // namespace fxir::internal
