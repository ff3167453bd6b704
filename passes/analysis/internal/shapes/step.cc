// Applying the rules to one call, and what holds for every operator: in-place forms, autocast,
// vmap.

#include "fxir/passes/analysis/internal/shapes/step.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// What autocast runs in float32 on an accelerator. Losses it does on any device.
constexpr std::array<std::string_view, 17> kFullPrecision = {
    "cumsum", "exp",         "expm1", "group_norm", "layer_norm", "log",
    "log1p",  "log_softmax", "norm",  "pow",        "prod",       "reciprocal",
    "rsqrt",  "softmax",     "sum",   "softplus",   "logsumexp"};

Value UnderAutocast(const Site& site, const Value& result) {
  const auto& regions = site.context().modes().autocast;
  if (regions.empty() || !regions.back() || !result.is_tensor() || site.Has("dtype")) return result;
  const Shape shape = Shape::Of(result);
  const bool is_widened =
      site.name().find("_loss") != std::string_view::npos ||
      (shape.device != "cpu" && std::ranges::count(kFullPrecision, site.name()));
  return is_widened ? Value(shape.As(Accumulator(shape.dtype))) : result;
}

// Unless it only changes how its argument is viewed, an in-place call returns that argument.
Value InPlace(const Site& site, const Value& result) {
  if (!site.IsTensor(0) || IsNone(result) || site.step().view_of != nullptr) return result;
  if (result.is_tensor() && result.tensor().sizes != site.Get(0).tensor().sizes) {
    Mismatch("a result of ", result.ToString(), " cannot be written to ", site.Tensor());
  }
  return site.View(site.Get(0));
}

Value IntoOut(const Site& site, const Value& result) {
  const std::optional<Arg> out = site.call().node()->kwarg("out");
  if (!out || !out->is_node() || !result.is_tensor()) return result;
  site.step().view_of = out->as_node();
  return Shape::Of(result).As(Shape::Of(site.context().ValueOfInput(out->as_node())).dtype);
}

void ApplyBuiltInRule(Site& site) {
  const Call& call = site.call();
  const Rule rule = FindRule(call.name());
  if (rule == nullptr) {
    const bool has_hooks = call.module() != nullptr && call.module()->has_custom_call();
    throw Undetermined{has_hooks ? "its layer has hooks or a forward of its own"
                                 : Cat("there is no rule for '", site.step().op, "'")};
  }
  const Value result = rule(site);
  site.step().value = call.is_in_place() ? InPlace(site, result)
                      : call.is_out()    ? IntoOut(site, result)
                                         : UnderAutocast(site, result);
}

// Runs `apply`, and leaves the step unpriced if it cannot tell.
void Attempt(Site& site, void (*apply)(Site&)) {
  Step& step = site.step();
  try {
    apply(site);
  } catch (Undetermined& undetermined) {
    step.MakeUnknown(std::move(undetermined.reason));
  } catch (const Error& error) {
    if (!error.node().empty()) throw;  // From a nested graph.
    const std::string name = step.node->name();
    throw Error(error.code(),
                Cat("cannot infer the shape of '", name, "' (", step.op, "): ", error.what()),
                name);
  }
}

// Refuses inputs that a user's rule is not to see.
void RequirePlainInputs(const Site& site) {
  for (const Node* input : site.call().node()->inputs()) {
    const Value value = site.context().ValueOfInput(input);
    if (!IsComplete(value)) throw Undetermined{};
    if (HasTensor(value) && IsSymbolic(value)) throw Undetermined{"its sizes depend on data"};
  }
}

template <typename Result>
Result AskUser(const std::function<Result(const CallShapes&)>& rule, const Site& site) {
  RequirePlainInputs(site);
  const Node* node = site.call().node();
  const auto snapshot = [&] { return std::tuple(node->is_erased(), node->args(), node->kwargs()); };
  const auto before = snapshot();
  Result result = rule(site.ForUser(site.step().value));
  if (snapshot() != before) throw Error(ErrorCode::kInvalidArgument, "its rule edited it");
  return result;
}

void ApplyUserShapeRule(Site& site) {
  site.step().value = AskUser(*site.call().shape_rule(), site);
}

Int BytesTouched(const Site& site) {
  Int bytes = BytesOf(site.step().value);
  for (size_t i = 0; i < site.call().num_args(); ++i) bytes += BytesOf(site.Get(i));
  if (site.call().module() != nullptr && !site.Takes("weight")) {
    site.call().module()->ForEachModule([&](const std::string&, const Module& part) {
      for (const auto& [name, weight] : part.parameters())
        bytes += BytesOf(ValueOf(weight, nullptr));
    });
  }
  return bytes;
}

// The call is timed as one kernel, of the family that most of its work is in.
void ApplyUserCostRule(Site& site) {
  Step& step = site.step();
  Work work = AskUser(*site.call().cost_rule(), site);
  if (std::min({work.matmul_macs, work.conv_macs, work.attention_macs, work.other_flops,
                work.bytes_moved}) < 0) {
    throw Error(ErrorCode::kInvalidArgument, "its cost rule gave a negative count");
  }
  if (work.bytes_moved == 0) work.bytes_moved = BytesTouched(site).get();
  Kernel kernel{Family::kMatmul, DType::kFloat32, work.macs(), work.bytes_moved};
  if (step.value.is_tensor()) kernel.dtype = step.value.tensor().dtype;
  if (work.conv_macs > work.matmul_macs) kernel.family = Family::kConv;
  if (work.attention_macs > work.macs() / 2) kernel.family = Family::kAttention;
  if (work.macs() == 0) {
    kernel.family = Family::kPointwise;
    kernel.operations = work.other_flops;
  }
  step.work = work;
  step.kernels = {kernel};
  step.nested.clear();
  step.is_priced = true;
}

// Within vmap, each call does its work for every member of the batch.
void ScaleToBatch(Site& site) {
  const Int batch = Product(site.context().modes().vmap_sizes);
  site.step().work = Scaled(site.step().work, batch);
  for (Kernel& kernel : site.step().kernels) {
    kernel.operations *= batch;
    kernel.bytes *= batch;
  }
}

}  // namespace

void Step::MakeUnknown(std::string why) {
  Step blank(node);
  blank.op = std::move(op);
  blank.is_priced = false;
  blank.reason = std::move(why);
  *this = std::move(blank);
}

Work Scaled(Work work, Int times) {
  for (int64_t* count : {&work.matmul_macs, &work.conv_macs, &work.attention_macs,
                         &work.other_flops, &work.bytes_moved}) {
    *count = (times * *count).get();
  }
  return work;
}

Step StepOfCall(const Call& call, Context& context) {
  Step step(call.node());
  step.op = OperatorName(call);
  Site site(call, context, step);
  Attempt(site, ApplyBuiltInRule);
  if (call.shape_rule() != nullptr) Attempt(site, ApplyUserShapeRule);
  if (!context.modes().vmap_sizes.empty()) Attempt(site, ScaleToBatch);
  return step;
}

void PriceByUserRule(const Call& call, Context& context, Step& step) {
  if (call.cost_rule() == nullptr) return;
  const Value value = step.value;
  Site site(call, context, step);
  Attempt(site, ApplyUserCostRule);
  step.value = value;
}

Value AttributeValue(const Node* node) {
  const GraphModule* owner = node->graph().owner();
  const Arg* attribute = owner != nullptr ? owner->FindAttribute(node->target()) : nullptr;
  if (attribute == nullptr || attribute->has_opaque() || attribute->kind() == Arg::Kind::kObject) {
    return {};
  }
  return ValueOf(*attribute, nullptr);
}

}  // namespace fxir::internal::inference
