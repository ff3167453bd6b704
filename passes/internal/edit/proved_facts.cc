// A recorded value proves nothing here. It only supplies sizes that a shape rule can be run on, to
// learn what the operator does to a dtype.

#include "fxir/passes/internal/edit/proved_facts.h"

#include <algorithm>
#include <memory>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/uses.h"
#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/analysis/internal/shapes/shape_rule.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir::internal {
namespace {

constexpr size_t kMostTraced = 64;  // Nodes, for one question.
constexpr size_t kMostUses = 32;    // Of one value, among which an assert is looked for.

// For a rule that runs outside any walk, and so can name no new size and run no graph.
class LoneCall final : public inference::Environment {
 public:
  inference::Assumptions& assumptions() override { return assumptions_; }
  bool assumes_usual_kernels() const override { return false; }
  void SetModes(inference::Modes /*modes*/) override {}
  Expr NewSymbol(Symbol /*symbol*/) override { throw inference::Undetermined{}; }
  inference::Run RunNested(std::string_view /*path*/,
                           const std::vector<Value>& /*inputs*/) override {
    throw inference::Undetermined{};
  }

 private:
  inference::Assumptions assumptions_;
};

// None unless it names one dtype or one device. "cuda" is whichever is current.
Arg Definite(const Arg& arg, Property property) {
  if (property == Property::kDType) return arg.kind() == Arg::Kind::kDType ? arg : Arg();
  if (!arg.is_string() && arg.kind() != Arg::Kind::kDevice) return {};
  const std::string_view name = arg.text();
  const bool is_one = name == "cpu" || name == "meta" || name.find(':') != name.npos;
  return is_one ? Arg::Device(name) : Arg();
}

}  // namespace

Value ApplyRule(const Call& call, std::span<const Value> operands) {
  inference::Step step(call);
  step.operands.assign(operands.begin(), operands.end());
  step.modes = std::make_shared<const inference::Modes>();
  LoneCall environment;
  try {
    inference::ApplyShapeRule(step, environment);
  } catch (const Error&) {
    return {};
  }
  return step.outcome.value;
}

bool ProvedFacts::MayChange(const Node* value, const Node* user) {
  if (!sweep_.HasInPlaceViews()) return false;
  const Node* memory = sweep_.AliasProxy(value);
  const EffectAnalysis& effects = sweep_.effects();
  return !effects.Covers(memory) ||
         effects.IsWrittenBetween(memory, sweep_.PositionProxy(value), sweep_.PositionProxy(user));
}

// ---- Sizes.

Value ProvedFacts::SizesOf(const Node* value, const Node* user) {
  if (MayChange(value, user)) return {};
  // A node that is newer than the inference has the sizes of the one that it replaced.
  for (const Node* node : {value, sweep_.AliasProxy(value)}) {
    Value first;
    const auto agrees = [&first](const Evaluation& each) {
      if (!first.is_known()) first = each.result();
      return inference::IsComplete(each.result()) && inference::SameShapes(first, each.result());
    };
    if (values_.Always(node, agrees)) return inference::WithoutStrides(first);
  }
  return {};
}

std::optional<size_t> ProvedFacts::RankOf(const Node* value, const Node* user) {
  if (MayChange(value, user)) return std::nullopt;
  for (const Node* node : {value, sweep_.AliasProxy(value)}) {
    std::optional<size_t> rank;
    const auto agrees = [&rank](const Evaluation& each) {
      if (!each.result().is_tensor()) return false;
      const size_t own = each.result().tensor().sizes.size();
      return std::exchange(rank, own).value_or(own) == own;
    };
    if (values_.Always(node, agrees)) return rank;
  }
  return std::nullopt;
}

// ---- Dtypes and devices.

Arg ProvedFacts::PropertyOf(const Node* value, Property property, const Node* user) {
  size_t budget = kMostTraced;
  return Trace(value, property, user, budget);
}

Arg ProvedFacts::Trace(const Node* value, Property property, const Node* user, size_t& budget) {
  if (budget == 0 || MayChange(value, user)) return {};
  --budget;
  if (Arg named = Named(value, property); !named.is_none()) return named;
  if (Arg asserted = Asserted(value, property, user); !asserted.is_none()) return asserted;

  Arg common;
  for (const Node* source : SourcesOf(value, property).operands) {
    const Arg own = Trace(source, property, user, budget);
    const bool is_ruled_on = property == Property::kDevice ||
                             sweep_.Resolve(value).has(Trait::kCast) ||
                             own == Arg(source->value().tensor().dtype);
    common = is_ruled_on && (common.is_none() || own == common) ? own : Arg();
    if (common.is_none()) break;
  }
  return common.is_none() && property == Property::kDType ? FixedDType(value) : common;
}

Arg ProvedFacts::Asserted(const Node* value, Property property, const Node* user) {
  for (const Operand& use : UsesOf(value, kMostUses)) {
    if (AssertedTensor(sweep_, use.user) != value || !use.user->IsBefore(user)) continue;
    Arg asserted = Definite(sweep_.Resolve(use.user).arg(NameOf(property)), property);
    if (!asserted.is_none()) return asserted;
  }
  return {};
}

Arg ProvedFacts::Named(const Node* node, Property property) {
  const Call call = sweep_.Resolve(node);
  Arg named = Definite(call.arg(NameOf(property)), property);
  if (named.is_none() || call.has(Trait::kCast)) return named;
  const Binding& binding = Resolver::BindingOf(call);
  if (binding.result != Structure::kTensor || call.effects().unknown) return {};
  if (property == Property::kDevice) return named;
  return !call.is_out() && AutocastKeeps(binding.autocast, named.as_dtype()) ? named : Arg();
}

Arg ProvedFacts::FixedDType(const Node* value) {
  Arg dtype;
  const auto agrees = [&dtype](const Evaluation& each) {
    if (!each.has_fixed_result || !each.result().is_tensor()) return false;
    const Arg before = std::exchange(dtype, each.result().tensor().dtype);
    return before.is_none() || before == dtype;
  };
  return values_.Always(value, agrees) ? dtype : Arg();
}

ProvedFacts::Sources ProvedFacts::SourcesOf(const Node* node, Property property) {
  const Call call = sweep_.Resolve(node);
  if (call.has(Trait::kCast)) {
    const std::optional<Cast> cast = ReadCast(sweep_, node);
    if (!cast || !(*cast)[property].is_none()) return {};
    if (cast->other == nullptr) return {{cast->input}, true};
    return sweep_.KindOf(cast->other).is_tensor ? Sources{{cast->other}, true} : Sources();
  }
  // Only a built-in operator is known to do nothing unusual.
  const Binding& binding = Resolver::BindingOf(call);
  if (!call.is_known() || !binding.callee->definition->shape || call.effects().unknown ||
      binding.calls_operands || call.is_out() || !call.arg(NameOf(property)).is_none()) {
    return {};
  }
  Sources sources;
  for (Node* input : node->inputs()) {
    const ValueKind kind = sweep_.KindOf(input);
    if (kind.is_number) continue;
    if (!kind.is_tensor) return {};
    sources.operands.push_back(input);
  }
  if (sources.operands.empty()) return {};
  if (property == Property::kDevice) {
    // A pointwise call also takes a lone number from the CPU, in any place.
    if (!call.has(Trait::kPointwise)) sources.operands.resize(1);
    sources.is_exact = true;
    return sources;
  }

  const Value& first = sources.operands.front()->value();
  const auto is_alike = [&first](const Node* operand) {
    return operand->value().is_tensor() && operand->value().tensor().dtype == first.tensor().dtype;
  };
  if (binding.has_state || !std::ranges::all_of(sources.operands, is_alike)) return {};
  const DType dtype = first.tensor().dtype;
  // From integers, the result might have the default dtype.
  if (!IsFloating(dtype) || !AutocastKeeps(binding.autocast, dtype) ||
      DTypeByRule(node, dtype) != dtype) {
    return {};
  }
  // A few operators give float64 whatever they are given.
  const bool is_plain = call.has(Trait::kPointwise) || call.has(Trait::kReduction) ||
                        call.has(Trait::kView) || call.has(Trait::kReshape);
  sources.is_exact =
      is_plain && !inference::MayBeCast(binding.autocast) && dtype != DType::kFloat64;
  return sources;
}

std::optional<DType> ProvedFacts::DTypeByRule(const Node* node, DType given) {
  const std::pair key(&sweep_.BindingOf(node), given);
  if (const auto found = by_rule_.find(key); found != by_rule_.end()) return found->second;
  std::vector<Value> operands;
  for (size_t i = 0; i < node->num_operands(); ++i) {
    operands.push_back(inference::Substituted(node->operand(i)->value(), {}));
  }
  const Value result = ApplyRule(sweep_.Resolve(node), operands);
  if (!result.is_tensor()) return std::nullopt;
  return by_rule_[key] = result.tensor().dtype;
}

Node* ProvedFacts::InputOfIdleCast(const Node* node) {
  const std::optional<Cast> cast = ReadCast(sweep_, node);
  // `_to_copy` makes a new tensor in any case.
  if (!cast || !sweep_.BindingOf(node).uses.front().is_aliased) return nullptr;
  for (const Property property : kProperties) {
    if (cast->other == nullptr && (*cast)[property].is_none()) continue;
    Arg wanted = Definite((*cast)[property], property);
    if (cast->other != nullptr) {
      wanted = PropertyOf(cast->other, property, node);
    } else if ((*cast)[property].is_node()) {
      const std::optional<Query> query = ReadQuery(sweep_, (*cast)[property].as_node());
      if (query && query->what == NameOf(property)) {
        wanted = PropertyOf(query->tensor, property, node);
      }
    }
    if (wanted.is_none() || wanted != PropertyOf(cast->input, property, node)) return nullptr;
  }
  return cast->input;
}

}  // namespace fxir::internal
