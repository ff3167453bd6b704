// Choosing and applying the rule that prices one call.

#include "fxir/passes/analysis/internal/cost/work_rule.h"

#include <algorithm>
#include <utility>

#include "fxir/passes/analysis/internal/shapes/opaque_calls.h"

namespace fxir::internal::inference {
namespace {

Int BytesTouched(const WorkContext& context) {
  Int bytes = BytesOf(context.result());
  const Call& call = context.call();
  for (size_t i = 0; i < call.num_args(); ++i) bytes += BytesOf(context.Get(i));
  if (call.module() != nullptr && !context.Takes("weight")) {
    call.module()->ForEachModule([&](const std::string&, const Module& part) {
      for (const auto& [name, weight] : part.parameters()) bytes += BytesOf(ValueOf(weight));
    });
  }
  return bytes;
}

void AskUser(const WorkContext& context) {
  const Value& result = context.result();
  Work work = context.Ask(*context.call().cost_rule(), /*needs_numbers=*/true, result);
  if (std::min({work.matmul_macs, work.conv_macs, work.attention_macs, work.other_flops,
                work.bytes_moved}) < 0) {
    throw Error(ErrorCode::kInvalidArgument, "its cost rule gave a negative count");
  }
  if (work.bytes_moved == 0) work.bytes_moved = BytesTouched(context).get();
  context.Add(
      {primitive::Counted{work, result.is_tensor() ? result.tensor().dtype : DType::kFloat32}});
}

// Views, and Python's work on numbers and tuples.
bool IsFree(const Step& step) {
  const Call& call = step.call;
  if (call.has(Trait::kView) || call.has(Trait::kInPlaceView)) return true;
  if (step.outcome.failure) return false;
  if (step.outcome.base) return !call.effects().writes || (!call.is_in_place() && !call.is_out());
  return step.value.is_known() && !HasTensor(step.value) &&
         std::ranges::none_of(step.operands, HasTensor) && call.module() == nullptr;
}

void ApplyWorkRule(const Step& step, WorkContext& context) {
  const Call& call = step.call;
  if (call.cost_rule() != nullptr) return AskUser(context);
  if (IsFree(step)) return;
  const std::optional<std::string>& failure = step.outcome.failure;
  if (failure && !step.value.is_known()) throw Undetermined{*failure};
  const Definition* definition =
      call.is_known() ? Resolver::BindingOf(call).callee->definition.get() : nullptr;
  if (definition != nullptr && definition->work) return definition->work(context);
  if (call.has(Trait::kPointwise)) return context.Write(context.Output(), context.AllTensors(), 1);
  if (call.has(Trait::kReduction)) return context.Reduce(context.Tensor(), context.Output());
  if (failure) throw Undetermined{*failure};
  // What is left reads a tensor's metadata, checks something, or only runs its graphs.
  const bool has_own_rule = definition != nullptr && !definition->user_shape;
  if (!step.nested.empty() || !step.outcome.item_bases.empty()) return;
  if (has_own_rule && !HasTensor(step.value) && !call.effects().writes) return;
  throw Undetermined{Cat("there is no cost rule for '", OperatorName(call), "'")};
}

Price PriceOfRecordedCalls(const Arg& calls) {
  Price price;
  const std::shared_ptr<GraphModule> replay = GraphOfCalls(calls);
  const Run run = InferForCost(*replay, {}).run;
  for (const Step& step : run.steps) {
    if (!step.node()->is_call()) continue;
    const Price inner = PriceOf(step, run);
    price.primitives.insert(price.primitives.end(), inner.primitives.begin(),
                            inner.primitives.end());
    if (step.view_of == nullptr && step.node()->next() != nullptr) {
      price.scratch_bytes =
          std::max(price.scratch_bytes, BytesOf(step.value) + inner.scratch_bytes);
    }
    if (inner.failure && !price.failure) {
      price.failure =
          Cat("it calls '", OperatorName(step.call), "', which is not counted: ", *inner.failure);
    }
  }
  return price;
}

Price PriceOfOpaqueCall(const Step& step) {
  const Arg* calls = FindRecordedCalls(step);
  if (calls == nullptr)
    return {.failure = "its arguments are no longer those of the example inputs"};
  Price unreadable{.failure = "the calls that are recorded for it cannot be read"};
  try {
    return PriceOfRecordedCalls(*calls);
  } catch (const Error&) {
    return unreadable;
  } catch (const Undetermined&) {
    return unreadable;
  }
}

}  // namespace

Shape WorkContext::Output(size_t item) const {
  const std::span<const Value> items = result().items();
  return Shape::Of(item < items.size() ? items[item] : result());
}

const Step* WorkContext::MakerOf(Param param) const {
  const std::optional<size_t> operand = OperandOf(param);
  price_.depends_on_node = true;
  const bool is_in_graph = run_.steps.size() > 1;
  return operand && is_in_graph ? &run_.StepOf(step_.node()->operand(*operand)) : nullptr;
}

void WorkContext::Hold(const Dim& scratch_bytes) const {
  price_.scratch_bytes = std::max(price_.scratch_bytes, Concrete(scratch_bytes));
}

void WorkContext::Write(const Shape& result, std::vector<Shape> operands, const Dim& flops) const {
  Add({primitive::Elementwise{result, std::move(operands), flops}});
}

void WorkContext::Gather(const Shape& result, const Dim& index_bytes, const Dim& flops) const {
  Add({primitive::Copy{primitive::Copy::Kind::kGather, result, {}, index_bytes, flops}});
}

void WorkContext::Reduce(const Shape& input, const Shape& result, const Dim& flops) const {
  Add({primitive::Reduction{primitive::Reduction::Kind::kWhole, input, result, flops}});
}

void WorkContext::Multiply(primitive::MatrixProduct product, const Dim& times) const {
  Add({std::move(product), Concrete(times)});
}

Shape WorkContext::Linear(const Shape& input, const Dim& columns, DType dtype,
                          bool has_bias) const {
  const Sizes rows = Part(input.sizes, 0, -1);
  const Dim m = Product(rows);
  const Dim k = input.size(-1);
  Multiply({1, m, k, columns, dtype, {{input, {m, k}}}, has_bias ? columns * ItemSize(dtype) : 0});
  return input.With(Join(rows, {columns}), dtype);
}

Inference InferForCost(const GraphModule& module, const ShapeOptions& options) {
  Inputs inputs = ResolveInputs(module, options);
  inputs.assumes_usual_kernels = true;
  return Infer(module, inputs);
}

bool HasPrice(const Node* node) {
  const Run run = InferStep(node, /*uses_hints=*/true);
  Price price;
  WorkContext context(run.steps[0], run, price);
  return !run.steps[0].outcome.failure &&
         !Attempt(context.call(), "cost", [&] { ApplyWorkRule(run.steps[0], context); });
}

Price PriceOf(const Step& step, const Run& run) {
  Price price;
  WorkContext context(step, run, price);
  const auto add_up = [&] {
    const Int batch = Concrete(Product(step.modes->vmap_sizes));
    for (Primitive& primitive : price.primitives) {
      primitive.batch = batch;
      price.work += Scaled(WorkOfOne(primitive), primitive.times * batch);
    }
  };
  std::optional<std::string> failure = Attempt(step.call, "cost", [&] {
    ApplyWorkRule(step, context);
    add_up();
  });
  if (failure && HasRecordedCalls(step.node())) {
    price = PriceOfOpaqueCall(step);
    failure = Attempt(step.call, "cost", add_up);
  }
  if (failure) return {.failure = std::move(failure)};
  price.depends_on_node |= step.call.cost_rule() != nullptr || HasRecordedCalls(step.node());
  return price;
}

}  // namespace fxir::internal::inference
