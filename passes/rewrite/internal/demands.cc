// Reads each demand off the signatures of the operator that the replacement calls.

#include "fxir/passes/rewrite/internal/demands.h"

#include <algorithm>

namespace fxir::internal {
namespace {

bool IsNumeric(Type type) {
  return type == Type::kScalar || type == Type::kInt || type == Type::kFloat;
}

// Whether some overload of the callee has a parameter that `fits` in the place of `parameter`.
bool AnyOverload(const Callee& callee, size_t place, const auto& fits) {
  return std::ranges::any_of(callee.overloads, [&](const Overload& overload) {
    const std::vector<Parameter>& parameters = overload.signature.parameters;
    return place < parameters.size() && fits(parameters[place]);
  });
}

// A node could have been anything when the overload was chosen, so each of them counts.
Demand DemandOfParameter(const Call& call, const Binding& binding, size_t place) {
  const Callee& callee = *binding.callee;
  const auto any = [&](const auto& fits) {
    return AnyOverload(callee, place,
                       [&](const Parameter& p) { return p.type == Type::kAny || fits(p); });
  };
  Demand demand{call.node(), call.arg(place)};
  demand.takes_tensor = any([](const Parameter& p) { return p.type == Type::kTensor; });
  demand.takes_number = call.has(Trait::kWrapsNumbers) ||
                        any([](const Parameter& p) { return p.type != Type::kTensor; });
  demand.takes_sequence = any([](const Parameter& p) { return p.is_list; });
  demand.takes_none = any([](const Parameter& p) { return p.is_optional; });
  demand.needs_some_tensor = place == 0 && call.arg_name(0) == "self";
  return demand;
}

bool IsArithmetic(const Binding& binding) {
  return binding.overloading == Overloading::kArithmetic ||
         binding.overloading == Overloading::kJoin;
}

void AddDemands(const Node* node, SweepState& body, std::vector<Demand>& demands) {
  const Call call = body.Resolve(node);
  const Binding& binding = body.BindingOf(node);
  if (node->op() != Op::kCallFunction && node->num_args() > 0 &&
      (node->op() == Op::kCallMethod || call.FindArg("self") == 0)) {
    demands.push_back({node, node->arg(0), true, false, false, false});
  }
  for (size_t i = 0; i < call.num_args(); ++i) {
    const Slot& slot = binding.args[i];
    if (IsArithmetic(binding)) {
      const bool compares = call.name() == "eq" || call.name() == "ne";  // `x == None` is legal.
      demands.push_back({.call = node, .argument = call.arg(i), .takes_none = compares || i > 1});
      demands.back().takes_number = call.name() != "matmul";
    } else if (!call.is_python_operator() && slot.parameter != nullptr && !slot.is_default &&
               !slot.parameter->is_list &&
               (slot.parameter->type == Type::kTensor || IsNumeric(slot.parameter->type))) {
      demands.push_back(DemandOfParameter(call, binding, i));
    }
  }
}

}  // namespace

std::vector<Demand> DemandsOf(SweepState& body) {
  std::vector<Demand> demands;
  for (const Node* node : body.originals()) {
    if (node->is_call()) AddDemands(node, body, demands);
  }
  return demands;
}

std::vector<const Node*> ArithmeticOf(SweepState& body) {
  std::vector<const Node*> nodes;
  for (const Node* node : body.originals()) {
    if (node->is_call() && IsArithmetic(body.BindingOf(node))) nodes.push_back(node);
  }
  return nodes;
}

bool Meets(const Arg& value, const Demand& demand, SweepState& sweep) {
  if (value.is_none()) return demand.takes_none;
  if (value.is_sequence()) return demand.takes_sequence;
  if (value.is_int() || value.is_float() || value.is_bool()) return demand.takes_number;
  if (!value.is_node()) return true;
  const Node* node = value.as_node();
  if (sweep.KindOf(node).is_sequence) return demand.takes_sequence;
  if (sweep.KindOf(node).is_number) return demand.takes_number;
  // A tensor of no dimensions passes for a number.
  return demand.takes_tensor || !node->value().is_tensor() || node->value().tensor().sizes.empty();
}

}  // namespace fxir::internal
