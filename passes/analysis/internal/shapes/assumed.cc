// Runs inference from the contract, and merges what the runs of each graph say.

#include "fxir/passes/analysis/internal/shapes/assumed.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/effects.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {
namespace {

using namespace inference;  // NOLINT(google-build-using-namespace)

// On the device of the recorded example.
Value InputValue(const GraphModule& root, const Node* input, const InputContract& contract) {
  if (const Tensor* weight = root.WeightOf(input)) return Value::Of(*weight);
  Value value = PromisedValue(contract);
  if (!value.is_tensor()) return value;
  TensorType type = value.tensor();
  if (const Value recorded = RecordedValue(input); recorded.is_tensor()) {
    type.device = recorded.tensor().device;
  }
  return type;
}

bool SameAutocast(const Modes& a, const Modes& b) {
  return std::ranges::equal(a.autocast, b.autocast, [](const auto& x, const auto& y) {
    return x.device_type == y.device_type && x.dtype == y.dtype;
  });
}

// The nodes that may hold a tensor whose sizes or strides a later call changes. Within its alias
// set, only a view is sure to be another tensor, and only if the call is not given that view.
std::vector<const Node*> ReshapedLater(const Run& run) {
  std::vector<const Node*> found;
  std::optional<EffectAnalysis> effects;
  absl::flat_hash_set<size_t> reshaped_sets;
  NodeMap<bool> may_be_given;
  for (const Step& step : std::views::reverse(run.steps)) {
    const Node* node = step.node();
    const auto& uses = Resolver::BindingOf(step.call).uses;
    const bool is_view = step.call.has(Trait::kView) && !step.call.is_in_place();
    if (effects &&
        (may_be_given[node] || (!is_view && reshaped_sets.contains(effects->AliasSetOf(node))))) {
      found.push_back(node);
      if (node->is_call() && !uses.empty() && uses[0].is_aliased)
        may_be_given[node->operand(0)] = true;
    }
    const bool may_reshape = step.call.is_out() || step.call.has(Trait::kInPlaceView) ||
                             std::ranges::any_of(step.nested, &Run::reshapes_inputs);
    for (size_t i = 0; may_reshape && i < node->num_operands(); ++i) {
      // Where the strides are unknown, equal sizes say nothing: `t_` may turn a square.
      const bool is_kept = step.value.is_known() && step.operands[i] == step.value &&
                           (step.call.is_out() || HasAllStrides(step.value));
      if (!uses[i].is_written || is_kept) continue;
      if (!effects) effects.emplace(*run.graph);
      reshaped_sets.insert(effects->AliasSetOf(node->operand(i)));
      may_be_given[node->operand(i)] = true;
    }
  }
  return found;
}

}  // namespace

AssumedValues::AssumedValues(const GraphModule& root)
    : AssumedValues(root, ContractsInForce(root)) {}

AssumedValues::AssumedValues(const GraphModule& root, std::span<const InputContract> contracts) {
  for (const InputContract& contract : contracts) {
    ForEachSymbol(contract.value(),
                  [&](const Symbol& symbol) { symbols_.renamed.emplace(symbol.name, symbol); });
  }
  Inputs inputs{.substitution = symbols_};
  for (const Node* input : root.graph().FindNodes(Op::kPlaceholder)) {
    inputs.values.push_back(InputValue(root, input, contracts[inputs.values.size()]));
    const Value recorded = Substituted(RecordedValue(input), symbols_);
    has_recorded_inputs_ &= !HasTensor(recorded) || SameShapes(inputs.values.back(), recorded);
  }
  outermost_ = std::make_unique<const Run>(Infer(root, inputs).run);
  Add(*outermost_, /*is_in_loop=*/false);
  for (const Graph* graph : excluded_) graphs_.erase(graph);
}

Value AssumedValues::Of(const Node* node) const { return EntryOf(node).value; }

const AssumedValues::Entry& AssumedValues::EntryOf(const Node* node) const {
  static const Entry* const kNothing = new Entry();
  const auto found = graphs_.find(&node->graph());
  return found != graphs_.end() ? found->second[node] : *kNothing;
}

void AssumedValues::Add(const Run& run, bool is_in_loop) {
  const auto [found, is_first] = graphs_.try_emplace(run.graph, *run.graph);
  NodeMap<Entry>& entries = found->second;
  for (const Step& step : run.steps) {
    const Node* node = step.node();
    // Of a loop, inference sees only the first round.
    const bool has_other_layouts = is_in_loop && node->op() != Op::kGetAttr;
    const Value value = has_other_layouts ? WithoutStrides(step.value) : step.value;
    Entry& entry = entries[node];
    if (is_first) {
      entry = {value, step.modes};
    } else if (entry.value != value) {
      entry.value = SameShapes(entry.value, value) ? WithoutStrides(value) : Value();
    }
    entry.step = is_first && !is_in_loop ? &step : nullptr;
    if (entry.modes != nullptr && !SameAutocast(*entry.modes, *step.modes)) entry.modes = nullptr;
  }
  for (const Node* node : ReshapedLater(run)) entries[node].is_reshaped_later = true;
  for (const Step& step : run.steps) {
    for (const Run& nested : step.nested) Add(nested, is_in_loop || !nested.times.Is(1));
    if (step.node()->is_call() && step.nested.empty()) AddUnfollowed(step);
  }
}

// The graphs that an operator without a rule is handed were captured for that one call. So their
// recorded inputs hold as long as the outermost ones do.
void AssumedValues::AddUnfollowed(const Step& step) {
  if (step.call.module() != nullptr) return Exclude(*step.call.module());
  for (const GraphModule* called : GraphsCalledBy(step.node())) {
    const bool is_sure = has_recorded_inputs_ && step.call.is_known() &&
                         step.modes->autocast.empty() && !graphs_.contains(&called->graph());
    if (!is_sure) {
      Exclude(*called);
      continue;
    }
    Inputs inputs{.substitution = symbols_};
    for (const Node* input : called->graph().FindNodes(Op::kPlaceholder)) {
      inputs.values.push_back(WithoutStrides(Substituted(RecordedValue(input), symbols_)));
    }
    Add(Infer(*called, inputs).run, /*is_in_loop=*/true);
  }
}

void AssumedValues::Exclude(const Module& module) {
  if (module.children().empty() && module.as_graph_module() == nullptr) return;
  module.ForEachModule([&](const std::string&, const Module& each) {
    if (const GraphModule* nested = each.as_graph_module()) excluded_.insert(&nested->graph());
  });
}

}  // namespace fxir::internal
