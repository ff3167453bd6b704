#include "fxir/passes/internal/lowering/general_rules.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/operators/internal/decompositions/common.h"
#include "fxir/passes/operators/internal/decompositions/normalization.h"
#include "fxir/passes/operators/internal/decompositions/size_nodes.h"
#include "fxir/passes/operators/internal/schema/generated.h"

namespace fxir::internal::lowering {
namespace {

using Kind = Arg::Kind;

// Of lists or tuples that are written out.
std::optional<Arg> Joined(const Term& a, const Term& b) {
  if (!inference::IsSequence(a.value()) || !inference::IsSequence(b.value())) return std::nullopt;
  std::vector<Term> items = a.items();
  for (const Term& item : b.items()) items.push_back(item);
  return a.value().kind() == Value::Kind::kList ? ListOf(items) : TupleOf(items);
}

// A layer that is only described by its constructor's arguments may lack weights that it will have.
void RequireWeights(const Call& call) {
  const Module* layer = call.module();
  if (layer == nullptr || layer->is_snapshot()) return;
  for (const Slot& slot : Resolver::BindingOf(call).args) {
    const bool takes_tensor = slot.parameter != nullptr && slot.parameter->type == Type::kTensor;
    if (takes_tensor && slot.value.is_none() && !layer->Contains(slot.name)) {
      GiveUp("its layer has no '", slot.name, "' yet");
    }
  }
}

// Through torch.ops, such a result comes as a plain int, which `x.to(6)` would take for a device.
bool ReturnsEnum(const Call& call) {
  if (Resolver::BindingOf(call).result == Structure::kTensor) return false;
  return std::ranges::any_of(FindGeneratedSchemas(call.name()), [](const GeneratedSchema& schema) {
    return schema.signature.ends_with("-> ScalarType") || schema.signature.ends_with("-> QScheme");
  });
}

}  // namespace

bool IsExact(const Call& call) {
  const Binding& binding = Resolver::BindingOf(call);
  return call.is_known() && binding.callee->is_exact && !call.overload().empty() &&
         binding.args.size() == binding.overload->signature.parameters.size();
}

bool IsArithmeticOnNumbers(const Context& call) {
  const Node* node = call.call().node();
  const auto is_number = [](const Value& value) { return inference::AsNumber(value).has_value(); };
  return node->op() == Op::kCallFunction && !call.call().is_in_place() &&
         (call.call().is_python_operator() || IsSizeFunction(node->target()) ||
          node->target() == "torch.sym_ite") &&
         is_number(call.Get(0)) && std::ranges::all_of(call.operands(), is_number);
}

std::optional<Arg> AsArgument(const Value& value) {
  if (value.is_scalar()) {
    const Kind kind = value.scalar().kind();
    const bool is_plain = kind <= Kind::kMemoryFormat || kind == Kind::kSymbolic;
    return is_plain ? std::optional(value.scalar()) : std::nullopt;
  }
  if (!value.is_sequence()) return std::nullopt;
  std::vector<Arg> items;
  for (const Value& item : value.items()) {
    std::optional<Arg> arg = AsArgument(item);
    if (!arg) return std::nullopt;
    items.push_back(*std::move(arg));
  }
  return Arg::Container(value.kind() == Value::Kind::kList ? Kind::kList : Kind::kTuple, items);
}

std::optional<Arg> KnownResult(Context& call) {
  const Value value = call.result_value();
  // The value of `torch.finfo(dtype)` is that dtype, though the result is not.
  const bool is_stand_in = inference::IsKind(value, Kind::kDType) &&
                           !call.call().has(Trait::kReadsMetadata) &&
                           !call.call().is_python_operator();
  const std::optional<Arg> result = is_stand_in ? std::nullopt : AsArgument(value);
  if (!result) return std::nullopt;
  if (result->kind() == Kind::kSymbolic && (IsExact(call.call()) || IsArithmeticOnNumbers(call))) {
    return std::nullopt;
  }
  try {
    return call.Materialize(*result);
  } catch (const inference::Undetermined&) {
    return std::nullopt;  // It is the first to have a number that depends on data.
  }
}

std::optional<Arg> Respelled(Context& call) {
  RequireWeights(call.call());
  if (ReturnsEnum(call.call())) GiveUp("ATen's overload would return its result as a number");
  if (LacksBatch(call)) return std::nullopt;
  if (!call.call().is_python_operator() || call[0].is_tensor()) return call.Respell();
  const Term first = call[0];
  const Term second = call[1];
  if (Resolver::BindingOf(call.call()).overloading == Overloading::kJoin) {
    if (std::optional<Arg> joined = Joined(first, second)) return joined;
  }
  if (!second.is_tensor() || !first.value().is_scalar()) return std::nullopt;
  if (call.call().has(Trait::kCommutative)) return call.Emit(call.name(), {second, first});
  // As in torch. The tensor's dtype may not hold the number.
  if (call.name() == "div") return second.Emit("reciprocal") * first;
  if (const std::optional<Term> exact = call.Respell()) return *exact;
  return call.Emit(call.name(), {AsTensor(second, first, ResultType({first, second})), second});
}

std::optional<Arg> WithExplicitCasts(Context& call, std::shared_ptr<const inference::Modes> modes) {
  const Node* node = call.call().node();
  inference::Step step(call.call());
  step.modes = std::move(modes);
  std::vector<Value> cast(call.operands().begin(), call.operands().end());
  if (!std::ranges::all_of(cast, inference::IsComplete)) GiveUp();
  inference::CastOperands(step, cast);
  if (std::ranges::equal(cast, call.operands())) return std::nullopt;

  size_t next = 0;
  const auto cast_operand = [&](Node* operand) -> Arg {
    const Value& value = cast[next++];
    if (value.is_tensor()) return Cast(call.Of(operand), value.tensor().dtype);
    if (value != call.Of(operand).value()) GiveUp("autocast casts a list that it is given");
    return operand;
  };
  const std::vector<Term> args = call.Of(node->args().MapNodes(cast_operand)).items();
  const std::vector<Kwarg> kwargs = node->kwargs();
  std::vector<Keyword> keywords;
  for (const auto& [key, value] : kwargs) {
    keywords.push_back({key, call.Of(value.MapNodes(cast_operand))});
  }
  return call.EmitFunction(node->target(), args, keywords);
}

void WrapInAutocast(Node* node, const inference::Modes& modes) {
  Graph& graph = node->graph();
  std::vector<Node*> entered;
  for (const auto& [device_type, dtype] : modes.autocast) {
    const InsertionScope scope = graph.InsertingBefore(node);
    entered.push_back(
        graph.CallFunction("torch.amp.autocast_mode._enter_autocast",
                           {device_type, dtype ? Arg(*dtype) : Arg(), dtype.has_value(), nullptr}));
  }
  const InsertionScope scope = graph.InsertingAfter(node);
  for (Node* region : entered) {
    graph.CallFunction("torch.amp.autocast_mode._exit_autocast", {region});
  }
}

void RequireSameShapes(const Value& actual, const Value& expected) {
  if (!actual.is_known() || !inference::HasTensor(expected)) return;
  bool fits = actual.is_tensor() == expected.is_tensor() &&
              actual.items().size() == expected.items().size();
  if (fits && actual.is_tensor() && !inference::SameShapes(actual, expected)) {
    fits = actual.tensor().dtype == expected.tensor().dtype &&
           !inference::Conflict(Shape::Of(actual).sizes, Shape::Of(expected).sizes);
  }
  if (!fits) {
    GiveUp("its decomposition gives ", actual.ToString(), " in place of ", expected.ToString());
  }
  for (size_t i = 0; i < actual.items().size(); ++i) {
    RequireSameShapes(actual.items()[i], expected.items()[i]);
  }
}

}  // namespace fxir::internal::lowering
