// Runs inference without the records, and then goes over its runs once: to index them by graph, to
// find the uses of graphs that it did not follow, and to trace which dtypes the caller can change.

#include "fxir/passes/analysis/internal/shapes/proved.h"

#include <algorithm>
#include <utility>

#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {
namespace {

using inference::Run;
using inference::Step;

bool ReshapesExternalTensors(const Run& run) {
  return run.reshapes_inputs || std::ranges::any_of(run.steps, [](const Step& step) {
           return std::ranges::any_of(step.nested, ReshapesExternalTensors);
         });
}

// Whether it is or has a dtype of the kind that `.half()` and autocast replace, or may have one.
bool HasRealDType(const Value& value) {
  const auto is_real = [](DType dtype) { return IsFloating(dtype) || IsComplex(dtype); };
  if (value.is_tensor()) return is_real(value.tensor().dtype);
  if (inference::IsKind(value, Arg::Kind::kDType)) return is_real(value.scalar().as_dtype());
  return !value.is_known() || std::ranges::any_of(value.items(), HasRealDType);
}

// For a call that runs no graph. With no floating operand, its dtype would be the default one.
bool GivesFixedDType(const Step& step, bool has_fixed_operands) {
  const Binding& binding = Resolver::BindingOf(step.call);
  // Of several results, any may be narrow.
  const DType dtype = step.value.is_tensor() ? step.value.tensor().dtype : DType::kFloat16;
  if (!AutocastKeeps(binding.autocast, dtype)) return false;
  return binding.ValueOf("dtype").kind() == Arg::Kind::kDType ||
         (has_fixed_operands && !binding.has_state &&
          std::ranges::any_of(step.operands, HasRealDType));
}

}  // namespace

// Where autocast only widens, it leaves a result in float32 or float64 as it is.
bool AutocastKeeps(const AutocastPolicy& policy, DType dtype) {
  const bool is_wide = dtype == DType::kFloat32 || dtype == DType::kFloat64;
  const auto keeps = [is_wide](Autocast cast) {
    return cast == Autocast::kNone ||
           (is_wide && cast != Autocast::kLower && cast != Autocast::kUnknown);
  };
  return keeps(policy.on_cpu) && keeps(policy.on_gpu);
}

Value Evaluation::Input() const {
  const std::vector<Slot>& args = Resolver::BindingOf(step.call).args;
  return !args.empty() && args[0].value.is_node() ? step.operands[args[0].first_operand] : Value();
}

ProvedValues::ProvedValues(const GraphModule& root, std::span<const InputContract> contracts)
    : root_(root), is_inferred_(true) {
  InferFrom(contracts);
}

ProvedValues ProvedValues::ForExamples(const GraphModule& root) {
  ProvedValues values(root);
  values.uses_examples_ = true;
  return values;
}

bool ProvedValues::Always(const Node* node, absl::FunctionRef<bool(const Evaluation&)> test) {
  if (!std::exchange(is_inferred_, true)) {
    try {
      uses_examples_ ? Infer(inference::ResolveInputs(root_, {}))
                     : InferFrom(ContractsInForce(root_));
    } catch (const Error&) {
      runs_.clear();
    }
  }
  const auto found = runs_.find(&node->graph());
  if (found == runs_.end() || excluded_.contains(node->graph().owner())) return false;
  return std::ranges::all_of(found->second, [&](const GraphRun& each) {
    const Step& step = each.run->StepOf(node);
    return step.node() == node && test({step, each.has_fixed_operands[node], !each.is_in_loop,
                                        each.has_fixed_result[node]});
  });
}

// A weight that is reshaped in place starts the next call with other sizes. That is rare, so the
// written weights are only looked for once the first walk has seen such a call.
void ProvedValues::InferFrom(std::span<const InputContract> contracts) {
  inference::Inputs inputs{.trusts_records = false};
  for (const InputContract& contract : contracts) inputs.values.push_back(PromisedValue(contract));
  Infer(inputs);
  if (!ReshapesExternalTensors(*outermost_)) return;
  const WrittenWeights written(root_);
  inputs.unknown_weights = &written;
  Infer(inputs);
}

void ProvedValues::Infer(const inference::Inputs& inputs) {
  runs_.clear();
  outermost_ = std::make_unique<const Run>(inference::Infer(root_, inputs).run);
  Add(*outermost_, /*has_fixed_inputs=*/true, /*is_in_loop=*/false);
}

bool ProvedValues::Add(const Run& run, bool has_fixed_inputs, bool is_in_loop) {
  NodeMap<bool> is_fixed(*run.graph);
  NodeMap<bool> has_fixed_operands(*run.graph);
  for (const Step& step : run.steps) {
    const Node* node = step.node();
    FindUnfollowedUses(step);
    const bool from_operands = has_fixed_operands[node] =
        std::ranges::all_of(node->inputs(), [&](const Node* input) { return is_fixed[input]; });
    bool is_kept = node->op() == Op::kPlaceholder ? has_fixed_inputs
                   : node->op() == Op::kGetAttr   ? SubmoduleOf(node) != nullptr
                   : !step.nested.empty()         ? true
                                                  : GivesFixedDType(step, from_operands);
    for (const Run& nested : step.nested) {
      // A loop feeds its results back, and returns its arguments if it never runs.
      const bool is_loop = !nested.times.Is(1);
      is_kept &= Add(nested, from_operands && !is_loop, is_in_loop || is_loop) && !is_loop;
    }
    is_fixed[node] = is_kept || !HasRealDType(step.value);
  }
  const Node* output = run.graph->output_node();
  const bool has_fixed_result = output != nullptr && has_fixed_operands[output];
  runs_[run.graph].push_back(
      {&run, is_in_loop, std::move(has_fixed_operands), std::move(is_fixed)});
  return has_fixed_result;
}

// Each time that a step names a module, it must have a run of that very graph to show for it.
void ProvedValues::FindUnfollowedUses(const Step& step) {
  absl::InlinedVector<const Graph*, 2> followed;
  for (const Run& nested : step.nested) followed.push_back(nested.graph);
  const auto account_for = [&](const Module* module) {
    if (module == nullptr) return;
    const GraphModule* nested = module->as_graph_module();
    const auto run = std::ranges::find(followed, nested != nullptr ? &nested->graph() : nullptr);
    if (run == followed.end()) return Exclude(*module);
    followed.erase(run);
  };
  const Node* node = step.node();
  if (node->op() == Op::kCallModule) account_for(SubmoduleOf(node));
  for (size_t i = 0; i < node->num_operands(); ++i) {
    if (node->operand(i)->op() == Op::kGetAttr) account_for(SubmoduleOf(node->operand(i)));
  }
}

// Whatever a module runs is below it in the table.
void ProvedValues::Exclude(const Module& module) {
  if (excluded_.contains(&module)) return;
  module.ForEachModule([&](const std::string&, const Module& each) { excluded_.insert(&each); });
}

}  // namespace fxir::internal
