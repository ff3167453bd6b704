// The recursion follows one call's expansions, and is bounded by kMaxDepth.

#include "fxir/passes/internal/lowering/expander.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/internal/lowering/general_rules.h"
#include "fxir/passes/internal/lowering/user_rule.h"
#include "fxir/passes/operators/internal/decompositions/common.h"

namespace fxir::internal::lowering {
namespace {

using inference::IsComplete;
using inference::Undetermined;

constexpr size_t kMaxDepth = 96;
// How often an operator may come up in its own expansion, as `matmul` does for a vector.
constexpr std::ptrdiff_t kMaxRepeats = 6;

bool HasSymbolOfData(const Value& value) {
  bool has_one = false;
  inference::ForEachSymbol(value, [&](const Symbol& symbol) { has_one |= !symbol.hint; });
  return has_one;
}

bool HasSameLayout(const Value& a, const Value& b) {
  return a.is_tensor() && b.is_tensor() && b.tensor().strides && inference::HasStridesOf(a, b) &&
         a.tensor().offset == b.tensor().offset;
}

bool IsCast(Autocast cast) { return cast != Autocast::kNone && cast != Autocast::kUnknown; }

}  // namespace

Value Expander::ValueOf(const Arg& arg) const {
  return inference::ValueOf(arg, [&](const Node* node) { return emitter_.ValueOf(node); });
}

void Expander::Prepare(Node* node, const Modes& modes) {
  Substitute(node);
  if (node->is_call()) Refresh(node, modes);
}

void Expander::Substitute(Node* node) {
  // Giving a long list whole to each node that takes one item would be quadratic.
  if (TakesItem(node)) {
    const std::optional<Arg>& list = nodes_[node->operand(0)].stand_in;
    const int64_t index = node->arg(1).as_int();
    if (list && list->is_sequence() && index >= 0 && std::cmp_less(index, list->size())) {
      return node->SetArgs({List{(*list)[index]}, 0});
    }
  }
  absl::InlinedVector<Node*, 4> replaced;
  bool takes_constant = false;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const std::optional<Arg>& stand_in = nodes_[node->operand(i)].stand_in;
    if (!stand_in) continue;
    replaced.push_back(node->operand(i));
    takes_constant |= !stand_in->is_node();
  }
  if (takes_constant || replaced.size() > 4) {
    std::vector<Kwarg> kwargs = node->kwargs();
    for (Kwarg& kwarg : kwargs) kwarg.value = Resolved(kwarg.value);
    node->SetArgs(Resolved(node->args()));
    node->SetKwargs(kwargs);
    return;
  }
  for (Node* old : replaced) node->ReplaceInputWith(old, nodes_[old].stand_in->as_node());
}

Arg Expander::Resolved(const Arg& arg) const {
  return arg.MapNodes([&](Node* node) { return nodes_[node].stand_in.value_or(node); });
}

// A rule's answer comes first. What was known before, which may be a record, stands in where the
// rule has none, and names the sizes that depend on data.
void Expander::Refresh(Node* node, const Modes& modes) {
  Emitter::State& state = emitter_.state();
  const Value expected = state.ValueOf(node);
  bool is_as_expected = true;
  bool has_other_layout = false;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    is_as_expected &= !nodes_[node->operand(i)].has_other_sizes;
    has_other_layout |= nodes_[node->operand(i)].has_other_layout;
  }
  inference::Outcome outcome;
  state.set_modes(modes);
  try {
    outcome = state.Infer(node);
  } catch (const Error&) {
    is_as_expected = false;
  }
  const bool makes_symbol = state.made_symbol();
  // A plain number or size in a record may be just the example's.
  const bool takes_expected =
      is_as_expected && expected.is_known() &&
      (makes_symbol ? HasSymbolOfData(expected)
                    : !IsComplete(outcome.value) &&
                          (inference::HasTensor(expected) || inference::IsSymbolic(expected)));
  Value value = !takes_expected    ? std::move(outcome.value)
                : has_other_layout ? inference::WithoutStrides(expected)
                                   : expected;
  NodeState& own = nodes_[node];
  own.makes_symbol = makes_symbol;
  own.is_proved_view = outcome.base.has_value();
  own.is_its_operand = outcome.is_base_itself && outcome.base == 0;
  own.has_other_sizes = expected.is_known() && !inference::SameShapes(value, expected);
  own.has_other_layout = has_other_layout && !HasSameLayout(value, expected);
  state.SetValue(node, std::move(value));
}

bool Expander::IsKept(const Call& call) const {
  const auto& keeps = call.overload().empty() ? options_.keeps_unspelled : options_.keeps;
  return keeps && keeps(call);
}

bool Expander::IsFinal(const Call& call) const {
  return IsExact(call) && (call.has(Trait::kCore) || IsKept(call));
}

std::optional<Arg> Expander::Apply(Node* node,
                                   const std::function<std::optional<Arg>(Context&)>& rule,
                                   std::vector<Node*>& made) {
  Context call(emitter_, node);
  std::optional<Arg> result;
  try {
    result = rule(call);
    if (!result || *result == Arg(node)) return result;
    result = call.Materialize(*result);
  } catch (const Error& error) {
    GiveUp(error.what());
  }
  RequireSameShapes(ValueOf(*result), emitter_.ValueOf(node));
  has_unproved_copy_ |= emitter_.state().copies_without_proof;
  made = call.Commit();
  return result;
}

// A view that the old strides allowed.
std::optional<Arg> Expander::ViewOfCopy(Context& call) {
  const Term x = call[0];
  if (x.dtype() != call.result().dtype) return std::nullopt;
  const Sizes& sizes = call.result().sizes;
  if (inference::Reshape(x.shape(), sizes).is_view == true) return std::nullopt;
  return Reshape(x, sizes);
}

// The first of these that applies. Throws Undetermined if the call is to be left.
Expander::Step Expander::TakeStep(Node* node, const Modes& modes) {
  const Call call = emitter_.CallOf(node);
  const Binding& binding = Resolver::BindingOf(call);
  if (!call.is_known()) {
    GiveUp(call.module() != nullptr && call.module()->has_custom_call()
               ? "its layer has hooks or a forward of its own"
           : binding.misfit != nullptr ? "its arguments fit none of its signatures"
                                       : "nothing is known of it");
  }
  const Definition& definition = *binding.callee->definition;
  const bool is_exact = IsExact(call);
  const bool is_kept = IsKept(call);
  Step step;
  const auto attempt = [&](const std::function<std::optional<Arg>(Context&)>& rule) {
    step.result = Apply(node, rule, step.made);
    return step.result.has_value();
  };

  // What is written in Python, or is a composite in ATen, leaves autocast to the calls within it.
  const AutocastPolicy policy = binding.autocast;
  const bool is_composite =
      policy.on_cpu == Autocast::kUnknown || policy.on_gpu == Autocast::kUnknown;
  if (IsAutocastOn(modes.get()) && (!is_exact || is_composite)) step.modes = modes;
  emitter_.state().set_modes(step.modes);
  if (IsAutocastOn(modes.get()) && !step.modes &&
      (IsCast(policy.on_cpu) || IsCast(policy.on_gpu)) &&
      attempt([&](Context& each) { return WithExplicitCasts(each, modes); })) {
    return step;
  }

  const std::ptrdiff_t repeats = std::ranges::count(ancestors_, call.name());
  if (ancestors_.size() > kMaxDepth || (repeats > kMaxRepeats && call.module() == nullptr)) {
    GiveUp("its decomposition does not end");
  }
  if (definition.user_decomposition && !is_kept && repeats == 0 &&
      attempt([&](Context& each) { return ApplyUserRule(definition.user_decomposition, each); })) {
    return step;
  }
  if (call.effects().unknown) GiveUp("it may do anything");

  const Value value = emitter_.ValueOf(node);
  const bool is_pure = call.effects().is_pure() || call.is_in_place();
  if (is_pure && IsComplete(value) && !inference::HasTensor(value) && attempt(KnownResult)) {
    return step;
  }
  if (IsFinal(call)) {
    if (call.name() == "view" && nodes_[node->operand(0)].has_other_layout) {
      attempt([&](Context& each) { return ViewOfCopy(each); });
    }
    return step;
  }
  if (is_kept && call.overload().empty()) return step;
  if (!is_exact && !std::ranges::all_of(node->inputs(), [&](const Node* input) {
        return emitter_.ValueOf(input).is_known() || !call.graph_arguments().empty();
      })) {
    GiveUp();
  }
  attempt([&](Context& each) -> std::optional<Arg> {
    if (IsArithmeticOnNumbers(each)) return node;
    // ATen's may return more, as its `adaptive_max_pool2d` does indices.
    std::optional<Arg> exact = is_exact ? std::nullopt : Respelled(each);
    if (exact &&
        (!definition.decomposition || !value.is_tensor() || !ValueOf(*exact).is_sequence()))
      return exact;
    if (definition.decomposition) return definition.decomposition(each);
    const bool is_of_programs = call.effects().checks || !call.graph_arguments().empty();
    if (is_of_programs) return node;
    GiveUp(is_exact || call.overload().empty() ? "it has no decomposition"
                                               : "no overload of ATen takes its arguments");
  });
  if (step.result == Arg(node)) step.result.reset();
  return step;
}

std::optional<Arg> Expander::Expand(Node* node, const Modes& modes) {
  const uint32_t first_new = node->graph().id_bound();
  Step step;
  try {
    step = TakeStep(node, modes);
  } catch (Undetermined& undetermined) {
    std::string& reason = undetermined.reason;
    Leave(node, reason.empty() ? "the shapes of its inputs are not known" : std::move(reason),
          modes);
    return std::nullopt;
  }
  if (!step.result) {
    Leave(node, "", modes);
    return std::nullopt;
  }

  EraseUnused(step.made, *step.result);
  const Value expected = emitter_.ValueOf(node);
  const bool keeps_layout = KeepsLayout(node, step.made);
  // Inference has named the sizes that depend on data, and later calls go by those names.
  if (step.result->is_node() && step.result->as_node()->id() >= first_new &&
      nodes_[node].makes_symbol) {
    emitter_.SetValue(step.result->as_node(), inference::WithoutStrides(expected));
  }
  emitter_.state().sizes().Withdraw(node);
  ancestors_.push_back(emitter_.CallOf(node).name());
  for (Node* each : step.made) {
    Prepare(each, step.modes);
    if (each->is_call()) nodes_[each].stand_in = Expand(each, step.modes);
  }
  ancestors_.pop_back();
  Arg result = Resolved(*step.result);
  NoteLayouts(node, result, expected, first_new, !keeps_layout);
  return result;
}

void Expander::Leave(Node* node, std::string reason, const Modes& modes) {
  const Call call = emitter_.CallOf(node);
  const AutocastPolicy policy = Resolver::BindingOf(call).autocast;
  const bool has_no_casts = IsExact(call) && !IsCast(policy.on_cpu) && !IsCast(policy.on_gpu);
  const bool is_composite =
      policy.on_cpu == Autocast::kUnknown || policy.on_gpu == Autocast::kUnknown;
  const bool is_done = reason.empty() ? IsExact(call) || !IsKept(call) : has_no_casts;
  if (IsAutocastOn(modes.get()) && (is_composite || !is_done)) nodes_[node].needed_autocast = modes;
  nodes_[node].reason = std::move(reason);

  ProtectNegativeBase(node);
  if (NeedsNodeFirst(node) && node->num_args() > 0 && !node->arg(0).is_node()) {
    const InsertionScope scope = node->graph().InsertingBefore(node);
    node->UpdateArg(0, node->graph().CallFunction("operator.getitem", {Tuple{node->arg(0)}, 0}));
  }
}

void Expander::EraseUnused(std::vector<Node*>& made, const Arg& result) {
  std::vector<const Node*> results;
  ForEachNode(result, [&](Node* node) { results.push_back(node); });
  std::ranges::sort(results);
  for (Node* node : std::views::reverse(made)) {
    if (!node->has_users() && !std::ranges::binary_search(results, node) &&
        emitter_.CallOf(node).effects().is_pure()) {
      node->graph().EraseNode(node);
    }
  }
  std::erase_if(made, [](const Node* node) { return node->is_erased(); });
}

// Without a proof of the strides: another spelling of one call lays its result out as that does,
// and so do views in place of a view, and elementwise calls in place of an elementwise one.
bool Expander::KeepsLayout(const Node* node, const std::vector<Node*>& made) {
  const Call call = emitter_.CallOf(node);
  size_t num_calls = 0;
  bool are_elementwise = call.has(Trait::kPointwise);
  for (const Node* each : made) {
    const Value value = emitter_.ValueOf(each);
    const bool is_small = value.is_tensor() ? value.tensor().sizes.empty() : value.is_scalar();
    if (!each->is_call() || is_small || TakesItem(each)) continue;
    const Call part = emitter_.CallOf(each);
    ++num_calls;
    are_elementwise &= part.has(Trait::kPointwise) || part.has(Trait::kCast);
  }
  return num_calls <= 1 || call.has(Trait::kView) || are_elementwise;
}

void Expander::NoteLayouts(const Node* node, const Arg& result, const Value& expected,
                           uint32_t first_new, bool may_differ) {
  if (result.is_sequence()) {
    for (size_t i = 0; i < result.size(); ++i) {
      const Value item = i < expected.items().size() ? expected.items()[i] : Value();
      NoteLayouts(node, result[i], item, first_new, may_differ);
    }
  }
  if (!result.is_node() || result.as_node()->id() < first_new) return;
  const NodeState& old = nodes_[node];
  const bool was_other = old.has_other_layout;
  const bool had_other_sizes = old.has_other_sizes;
  const Value value = emitter_.ValueOf(result.as_node());
  NodeState& own = nodes_[result.as_node()];
  own.has_other_layout =
      was_other || ((own.has_other_layout || may_differ) && !HasSameLayout(value, expected));
  own.has_other_sizes = had_other_sizes || !inference::SameShapes(value, expected);
}

}  // namespace fxir::internal::lowering
