#include "fxir/passes/transforms/internal/constants.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/alias/written_values.h"
#include "fxir/passes/analysis/internal/state/held_tensors.h"
#include "fxir/passes/internal/edit/call_site.h"
#include "fxir/passes/operators/internal/evaluation/context.h"

namespace fxir::internal {
namespace {

using evaluation::Decline;
using inference::Undetermined;

bool IsInStateDict(const GraphModule& module, const std::string& path) {
  const auto [parent, name] = SplitLastName(path);
  return module.FindParameter(path) != nullptr ||
         (module.FindBuffer(path) != nullptr && module.FindSubmodule(parent)->IsPersistent(name));
}

// Tensors with data and plain numbers, in tuples and lists.
bool IsPlainResult(const Arg& result) {
  if (result.is_sequence()) return std::ranges::all_of(result, IsPlainResult);
  if (result.kind() == Arg::Kind::kTensor) return result.as_tensor().has_data();
  return result.is_none() || result.is_bool() || result.is_int() || result.is_float();
}

// By its elements and not its storage, since a kernel visits all of an expanded tensor.
void CheckSize(const Value& value, size_t most) {
  for (const Value& item : value.items()) CheckSize(item, most);
  if (!value.is_tensor()) return;
  const inference::Shape shape = inference::Shape::Of(value);
  const Dim bytes = shape.numel() * ItemSize(shape.dtype);
  if (bytes.is_int() && inference::Concrete(bytes) > most) Decline("it is too large to compute");
}

void CheckOutline(const Node* node, const Arg& outline) {
  const Value recorded = RecordedValue(node->meta());
  if (recorded.is_tensor() && outline.kind() == Arg::Kind::kTensor &&
      recorded.tensor().dtype != outline.as_tensor().dtype()) {
    Decline("it was captured with another default dtype, or under autocast");
  }
  ForEachTensor(outline, [](const Tensor& tensor) {
    if (tensor.layout().device == "meta") Decline("a tensor on the meta device has no data");
  });
}

}  // namespace

Constants::Constants(const Graph& graph, FoldingContext& context, std::span<const Arg> inputs)
    : context_(context),
      resolver_(graph, context.resolver_context()),
      effects_(graph),
      entries_(graph) {
  const NodeMap<bool> is_written = FindWrittenValues(graph, effects_);
  for (const Node* node : graph.nodes()) {
    for (size_t i = 0; i < node->num_operands(); ++i) ++entries_[node->operand(i)].waiting_uses;
  }
  auto input = inputs.begin();
  for (const Node* node : graph.nodes()) {
    Entry& entry = entries_[node];
    if (node->op() == Op::kPlaceholder && input != inputs.end()) {
      entry.outline = entry.value = *input++;
      entry.is_outline_whole = true;
    } else if (!is_written[node]) {
      node->is_call() ? OutlineCall(node) : OutlineRead(node);
    }
  }
}

// ---- Outlining.

// Whether all that the node takes from the module table is constant.
bool Constants::AcceptWeights(const Node* node) {
  const std::vector<Tensor> weights = WeightsReadBy(node);
  const auto is_fixed = [&](const Tensor& weight) { return context_.IsFixed(weight); };
  if (!std::ranges::all_of(weights, is_fixed)) return false;
  // Whoever supplies the data later would not supply what was folded from it.
  if (std::ranges::all_of(weights, &Tensor::has_data)) return true;
  entries_[node].obstacle = "the weight has no data";
  return false;
}

void Constants::OutlineRead(const Node* node) {
  Entry& entry = entries_[node];
  const Module* module = SubmoduleOf(node);
  if (module != nullptr && module->as_graph_module() != nullptr) {
    entry.outline = Arg();  // Only a region takes it, and finds the graph by the node.
  } else if (const Tensor* weight = TensorOf(const_cast<Node*>(node))) {
    if (AcceptWeights(node)) entry.outline = *weight;
    entry.is_from_saved_state = IsInStateDict(*graph().owner(), PathOf(node));
  }
  entry.value = entry.outline;
  entry.is_outline_whole = true;
}

void Constants::OutlineCall(const Node* node) {
  Entry& entry = entries_[node];
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const Entry& operand = entries_[node->operand(i)];
    if (!operand.outline) return;
    entry.is_from_saved_state |= operand.is_from_saved_state;
  }
  const Call call = resolver_.CallOf(node);
  if (!call.effects().is_pure() && call.effects() != Effects{.checks = true}) return;
  const bool runs_graph = FindCallee(node, Regions::kInline) != nullptr;
  if (Resolver::BindingOf(call).has_state && !runs_graph) {
    // Writes to a tensor that is written into the arguments are not followed.
    if (call.module() == nullptr || !AcceptWeights(node)) return;
    entry.is_from_saved_state = true;
  }
  if (!runs_graph && !call.graph_arguments().empty()) {
    entry.obstacle = "control flow is not followed";
    return;
  }
  Attempt(node, [&] { Outline(call); });
}

void Constants::Outline(const Call& call) {
  const Node* node = call.node();
  Entry& entry = entries_[node];
  std::vector<Arg> operands;
  bool are_whole = true;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    operands.push_back(*entries_[node->operand(i)].outline);
    are_whole &= entries_[node->operand(i)].is_outline_whole;
  }
  evaluation::Context context(call, operands);
  if (call.effects().checks && !context.has_rule() && !FindCallee(node, Regions::kInline)) return;
  if (IsCastByAutocast(call, operands)) Decline("autocast may change its dtype");

  std::optional<Arg> outline;
  if (context.needs_no_data()) {
    try {
      outline = context.Compute();
      entry.is_outline_whole = are_whole || !HoldsTensor(*outline);
    } catch (const Undetermined&) {
      if (context_.options().evaluator == nullptr) throw;
    }
  } else if (!call.effects().checks) {
    outline = context.Outline();
  }
  if (!outline || !context.needs_no_data()) {
    CheckSize(context.value(), context_.max_working_bytes());
    for (const Arg& each : operands)
      CheckSize(inference::ValueOf(each), context_.max_working_bytes());
  }
  if (!outline) {
    entry.outline = Arg();  // For now, so that Compute takes it for a constant.
    outline = Compute(node);
    if (!outline) return;
    entry.is_outline_whole = true;
  }
  CheckOutline(node, *outline);
  if (entry.is_outline_whole) entry.value = outline;
  entry.outline = std::move(outline);
}

bool Constants::IsCastByAutocast(const Call& call, std::span<const Arg> operands) {
  const Binding& binding = Resolver::BindingOf(call);
  if (!call.is_known() || FindCallee(call.node(), Regions::kInline) != nullptr) return false;
  // A custom operator may have a policy of its own, or call one that has.
  const bool is_custom = call.name().find("::") != std::string_view::npos;
  bool is_cast = false;
  const auto check = [&](const Tensor& tensor) {
    if (!IsFloating(tensor.dtype()) || tensor.dtype() == DType::kFloat64) return;
    const std::string& device = tensor.layout().device;
    const Autocast cast = device == "cpu" ? binding.autocast.on_cpu : binding.autocast.on_gpu;
    const bool only_widens = cast == Autocast::kFloat32 || cast == Autocast::kWidest;
    const bool is_kept =
        cast == Autocast::kNone || (only_widens && tensor.dtype() == DType::kFloat32);
    is_cast |= (is_custom || !is_kept) && context_.MayBeUnderAutocast(call.node(), device);
  };
  for (const Arg& operand : operands) ForEachTensor(operand, check);
  for (const Tensor& weight : WeightsReadBy(call.node())) check(weight);
  return is_cast;
}

// ---- Computing.

// A call that cannot be computed is no constant. If its arguments are wrong, it is left to raise
// when the model runs.
template <typename Step>
void Constants::Attempt(const Node* node, Step step) {
  Entry& entry = entries_[node];
  try {
    return step();
  } catch (Undetermined& undetermined) {
    entry.obstacle = undetermined.reason.empty() ? "its arguments are not understood"
                                                 : std::move(undetermined.reason);
  } catch (const evaluation::NotConstant&) {
    entry.obstacle.clear();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kIo) throw;
    entry.obstacle = error.what();
  }
  entry.outline = entry.value = std::nullopt;
}

// Depth first, without recursion: a chain of constants may be as long as the graph.
std::optional<Arg> Constants::Compute(const Node* node) {
  const auto is_open = [&](const Node* each) {
    return entries_[each].outline && !entries_[each].value;
  };
  std::vector<const Node*> stack = {node};
  while (!stack.empty()) {
    const Node* top = stack.back();
    const size_t height = stack.size();
    for (size_t i = top->num_operands(); is_open(top) && i-- > 0;) {
      if (is_open(top->operand(i))) stack.push_back(top->operand(i));
    }
    if (stack.size() > height) continue;
    CheckInterrupt();
    if (is_open(top)) Run(top);
    stack.pop_back();
  }
  return entries_[node].value;
}

void Constants::Run(const Node* node) {
  Entry& entry = entries_[node];
  const auto has_value = [&](const Node* input) { return entries_[input].value.has_value(); };
  if (!std::ranges::all_of(node->inputs(), has_value)) return entry.outline.reset();
  Attempt(node, [&] { entry.value = Evaluate(resolver_.CallOf(node)); });
  if (!entry.value || std::exchange(entry.has_run, true)) return;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    Entry& operand = entries_[node->operand(i)];
    if (--operand.waiting_uses == 0 && !operand.is_outline_whole) operand.value.reset();
  }
}

Arg Constants::Evaluate(const Call& call) {
  const Node* node = call.node();
  if (FindCallee(node, Regions::kInline) != nullptr) return EvaluateGraph(node);
  std::vector<Arg> operands;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    operands.push_back(*entries_[node->operand(i)].value);
  }
  evaluation::Context context(call, operands);
  try {
    return context.Compute();
  } catch (const Undetermined&) {
    // What is given no tensor and is no known factory may read a file, or the state of the machine.
    const bool is_closed =
        std::ranges::any_of(operands, HoldsTensor) || inference::HasTensor(context.value());
    Evaluator* evaluator = context_.options().evaluator.get();
    if (evaluator == nullptr || call.effects().checks || !is_closed) throw;
  }
  const std::optional<Arg> result = context_.options().evaluator->Evaluate(
      call, [&](Node* input) { return entries_[input].value.value(); });
  if (!result || !IsPlainResult(*result)) Decline("neither fxir nor the evaluator can compute it");
  const std::optional<Arg> outline = context.Outline();
  if (outline &&
      !inference::SameShapes(inference::ValueOf(*outline), inference::ValueOf(*result))) {
    Decline("the evaluator gives another shape or dtype than fxir infers");
  }
  return *result;
}

Arg Constants::EvaluateGraph(const Node* node) {
  std::optional<CallSite> site = FindCallSite(node, Regions::kInline);
  if (!site || !context_.MayRun(site->callee->graph())) Decline("its graph is not followed");
  for (Arg& operand : site->operands) {
    operand = operand.MapNodes([&](Node* input) { return *entries_[input].value; });
  }
  const Graph& nested = site->callee->graph();
  Constants inner(nested, context_, site->operands);
  const auto value_of = [&](const Node* each) {
    std::optional<Arg> value = inner.Compute(each);
    if (!value) Decline(Cat("'", each->name(), "' in its graph cannot be computed"));
    return *std::move(value);
  };
  for (const Node* each : nested.nodes()) {
    if (!inner.effects().EffectsOf(each).is_pure()) value_of(each);
    entries_[node].is_from_saved_state |= inner.IsFromSavedState(each);
  }
  const Node* output = nested.output_node();
  return output->num_args() > 0 ? output->arg(0).MapNodes(value_of) : Arg();
}

}  // namespace fxir::internal
