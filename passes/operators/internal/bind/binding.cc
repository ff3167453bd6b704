#include "fxir/passes/operators/internal/bind/binding.h"

#include <algorithm>
#include <span>
#include <utility>

#include "fxir/ir/error.h"

namespace fxir::internal {
namespace {

void CollectTensors(const Arg& value, std::vector<Tensor>& tensors) {
  if (value.kind() == Arg::Kind::kTensor) tensors.push_back(value.as_tensor());
  for (const Arg& item : value) CollectTensors(item, tensors);
}

bool IsFalse(const Arg& value) {
  return value.is_none() || value == Arg(false) || value == Arg(0) || value == Arg(0.0);
}

// Turns a match, and the definition behind it, into uses and effects.
class Binder {
 public:
  Binder(Binding& binding, const Overload& overload)
      : binding_(binding),
        callee_(*binding.callee),
        definition_(*callee_.definition),
        overload_(overload) {}

  void Run() {
    binding_.result = overload_.signature.result;
    if (binding_.module != nullptr && definition_.complete_arguments)
      definition_.complete_arguments(binding_);
    ApplyMarks();
    ApplyForm();
    ApplyDefinition();
    std::erase_if(binding_.args, [&](const Slot& slot) { return IsHidden(slot); });
    ApplyTraits();
    if (definition_.refine_effects) definition_.refine_effects(binding_);
    if (callee_.has_unknown_effects || definition_.has_unknown_effects)
      binding_.MakeEffectsUnknown();
  }

 private:
  void ApplyMarks() {
    for (const Slot& slot : binding_.args) {
      binding_.has_sequence |= slot.value.is_container();
      const Parameter* parameter = slot.parameter;
      if (IsOut(slot)) {
        binding_.is_out = true;
        for (uint32_t i = 0; i < slot.value.node_count(); ++i)
          binding_.out_operands.push_back(slot.first_operand + i);
        Write(slot);
        Alias(slot);
      } else if (parameter != nullptr) {
        if (parameter->is_written) Write(slot);
        if (parameter->is_aliased) Alias(slot);
      }
      const bool takes_tensor =
          parameter && parameter->type == Type::kTensor && !parameter->is_list;
      if (takes_tensor && slot.value.is_node() && !callee_.is_python_operator) {
        binding_.uses[slot.first_operand].is_tensor = true;
      }
    }
  }

  void ApplyForm() {
    const bool has_flag =
        !definition_.in_place_flag.empty() && binding_.FindArg(definition_.in_place_flag);
    binding_.is_in_place = callee_.is_in_place || (has_flag && Holds(definition_.in_place_flag));
    if (!binding_.is_in_place || binding_.args.empty()) return;
    Write(binding_.args.front());
    Alias(binding_.args.front());
    // Python's `torch._foreach_add_` returns its list, though the schema returns nothing.
    if (overload_.signature.returns_nothing) binding_.result = Structure::kAnything;
  }

  void ApplyDefinition() {
    for (const Definition::Write& write : definition_.writes) {
      if (Holds(write.condition)) ForEachNamed(write.parameters, &Binder::Write);
    }
    for (const std::string& parameters : definition_.aliases)
      ForEachNamed(parameters, &Binder::Alias);
    Effects& effects = binding_.effects;
    effects.random =
        definition_.random_condition ? Holds(*definition_.random_condition) : overload_.is_random;
    effects.changes_modes = definition_.changes_modes;
    effects.checks =
        definition_.checks || overload_.checks ||
        (overload_.signature.returns_nothing && !effects.writes && !effects.changes_modes);
  }

  void ApplyTraits() {
    binding_.autocast = definition_.autocast.value_or(overload_.autocast);
    binding_.calls_operands = !definition_.graph_arguments.empty();
    if (callee_.is_python_operator && binding_.result != Structure::kImmutable) {
      binding_.overloading = Overloading::kArithmetic;
    }
    if (binding_.has(Trait::kDropout) && !binding_.effects.random) binding_.WriteNothing();
    if (binding_.has(Trait::kView) && !binding_.args.empty()) Alias(binding_.args.front());
  }

  // `out=`, or the `values=` and `indices=` of one of ATen's `out` overloads.
  bool IsOut(const Slot& slot) const {
    if (slot.parameter == nullptr) return slot.name == "out" && !slot.value.is_none();
    const bool is_aten = callee_.name.find("::") == std::string::npos;
    return is_aten && slot.parameter->is_written && slot.parameter->is_keyword_only;
  }

  bool IsHidden(const Slot& slot) const {
    if (slot.name == definition_.in_place_flag) return !slot.value.is_node();
    return IsOut(slot) || (slot.parameter == nullptr && slot.is_default);
  }

  // A parameter that this overload lacks does not keep the condition from holding, unless it is
  // marked `?`: such a one is left out where it is None.
  bool Holds(std::string_view condition) const {
    return std::ranges::none_of(SplitList(condition), [&](std::string_view name) {
      const bool only_none_fails = name.ends_with('?');
      const std::optional<size_t> index = binding_.FindArg(name.substr(0, name.find('?')));
      if (!index) return only_none_fails;
      const Arg& value = binding_.args[*index].value;
      return only_none_fails ? value.is_none() : IsFalse(value);
    });
  }

  void ForEachNamed(std::string_view names, void (Binder::*apply)(const Slot&)) {
    for (std::string_view name : SplitList(names)) {
      if (name == "*") {
        for (const Slot& slot : binding_.args) (this->*apply)(slot);
      } else if (const std::optional<size_t> index = binding_.FindArg(name)) {
        (this->*apply)(binding_.args[*index]);
      }
    }
  }

  std::span<OperandUse> UsesOf(const Slot& slot) {
    return {binding_.uses.data() + slot.first_operand, slot.value.node_count()};
  }

  // Also where the table does not show the tensor: it is exotic, or a constructor will make it.
  bool HoldsState(const Slot& slot) const {
    const Arg& value = slot.value;
    if (value.is_none()) return binding_.module != nullptr && !binding_.module->is_snapshot();
    return value.has_opaque() || value.kind() == Arg::Kind::kObject || HoldsTensor(value);
  }

  void Write(const Slot& slot) {
    for (OperandUse& use : UsesOf(slot)) use.is_written = true;
    binding_.writes_state |= HoldsState(slot);
    binding_.effects.writes |= binding_.writes_state || slot.value.node_count() > 0;
  }

  void Alias(const Slot& slot) {
    for (OperandUse& use : UsesOf(slot)) use.is_aliased = true;
    binding_.aliases_state |= HoldsState(slot);
  }

  Binding& binding_;
  const Callee& callee_;
  const Definition& definition_;
  const Overload& overload_;
};

std::optional<FittedCall> TryMatch(const Callee& callee, const Skeleton& skeleton,
                                   const Module* layer) {
  try {
    return MatchArguments(callee, skeleton, layer);
  } catch (const Error&) {
    return std::nullopt;  // Gathering varargs passed a limit, or a device has no such name.
  }
}

}  // namespace

bool HoldsTensor(const Arg& value) {
  return value.kind() == Arg::Kind::kTensor || std::ranges::any_of(value, HoldsTensor);
}

std::optional<size_t> Binding::FindArg(std::string_view name) const {
  for (size_t i = 0; i < args.size(); ++i) {
    if (args[i].name == name) return i;
  }
  return name == "input" ? FindArg("self") : std::nullopt;
}

Arg Binding::ValueOf(std::string_view name) const {
  const std::optional<size_t> index = FindArg(name);
  return index ? args[*index].value : Arg();
}

void Binding::SetValue(std::string_view name, Arg value) {
  if (const std::optional<size_t> index = FindArg(name)) args[*index].value = std::move(value);
}

void Binding::WriteNothing() {
  for (OperandUse& use : uses) use.is_written = false;
  effects.writes = writes_state = false;
}

void Binding::WriteOperands() {
  for (OperandUse& use : uses) use.is_written = true;
  effects.writes = true;
}

void Binding::AliasOperands() {
  for (OperandUse& use : uses) use.is_aliased = true;
}

void Binding::MakeEffectsUnknown() {
  effects = {
      .writes = true, .random = true, .checks = true, .changes_modes = true, .unknown = true};
  std::ranges::fill(uses, OperandUse{.is_written = true, .is_aliased = true});
  result = Structure::kAnything;
  overloading = Overloading::kNone;
  calls_operands = false;
}

Binding Bind(const Callees& callees, const Skeleton& skeleton, const Module* layer) {
  Binding binding;
  binding.module = layer;
  binding.uses.resize(skeleton.num_holes);
  for (const Arg& item : skeleton.items) CollectTensors(item, binding.constants);
  binding.has_state = layer != nullptr || !binding.constants.empty();
  for (const std::shared_ptr<const Callee>& callee : callees) {
    std::optional<FittedCall> match = TryMatch(*callee, skeleton, layer);
    if (!match) continue;
    binding.callee = callee;
    binding.overload = match->overload;
    binding.traits = callee->definition->traits | match->overload->traits;
    binding.has_wrong_kind = match->has_wrong_kind;
    binding.args = std::move(match->slots);
    Binder(binding, *match->overload).Run();
    // Memory that hides in an opaque constant cannot be told from any other.
    const bool touches_state = binding.writes_state || binding.aliases_state;
    if (touches_state && !binding.has_state) binding.MakeEffectsUnknown();
    return binding;
  }
  if (!callees.empty()) binding.misfit = callees.back();
  binding.MakeEffectsUnknown();
  return binding;
}

}  // namespace fxir::internal
