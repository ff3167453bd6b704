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

// Turns a match, and the row behind it, into roles and effects.
class Binder {
 public:
  Binder(Binding& binding, const Overload& overload)
      : binding_(binding), callee_(*binding.callee), row_(*callee_.row), overload_(overload) {}

  void Run() {
    binding_.result = overload_.signature.result;
    if (binding_.module != nullptr) CompleteLayerArguments(binding_);
    ApplyMarks();
    ApplyForm();
    ApplyRow();
    std::erase_if(binding_.args, [&](const Slot& slot) { return IsHidden(slot); });
    RefineEffects(binding_);
    if (callee_.has_unknown_effects || row_.has_unknown_effects) binding_.MakeEffectsUnknown();
  }

 private:
  void ApplyMarks() {
    for (const Slot& slot : binding_.args) {
      binding_.has_sequence |= slot.value.is_container();
      const Parameter* parameter = slot.parameter;
      if (IsOut(slot)) {
        binding_.is_out = true;
        Write(slot);
        Alias(slot);
      } else if (parameter != nullptr) {
        if (parameter->is_written) Write(slot);
        if (parameter->is_aliased) Alias(slot);
      }
      const bool takes_tensor =
          parameter && parameter->type == Type::kTensor && !parameter->is_list;
      if (takes_tensor && slot.value.is_node() && !callee_.is_python_operator) {
        binding_.roles[slot.first_operand].is_tensor = true;
      }
    }
  }

  void ApplyForm() {
    const bool has_flag = !row_.in_place_flag.empty() && binding_.FindArg(row_.in_place_flag);
    binding_.is_in_place = callee_.is_in_place || (has_flag && Holds(row_.in_place_flag));
    if (!binding_.is_in_place || binding_.args.empty()) return;
    Write(binding_.args.front());
    Alias(binding_.args.front());
    // Python's `torch._foreach_add_` returns its list, though the schema returns nothing.
    if (overload_.signature.returns_nothing) binding_.result = Structure::kAnything;
  }

  void ApplyRow() {
    for (const Row::Write& write : row_.writes) {
      if (Holds(write.condition)) ForEachNamed(write.parameters, &Binder::Write);
    }
    for (const std::string& parameters : row_.aliases) ForEachNamed(parameters, &Binder::Alias);
    Effects& effects = binding_.effects;
    effects.random = row_.random_condition ? Holds(*row_.random_condition) : overload_.is_random;
    effects.changes_modes = row_.changes_modes;
    effects.checks =
        row_.checks || overload_.checks ||
        (overload_.signature.returns_nothing && !effects.writes && !effects.changes_modes);
  }

  // `out=`, or the `values=` and `indices=` of one of ATen's `out` overloads.
  bool IsOut(const Slot& slot) const {
    if (slot.parameter == nullptr) return slot.name == "out" && !slot.value.is_none();
    const bool is_aten = callee_.name.find("::") == std::string::npos;
    return is_aten && slot.parameter->is_written && slot.parameter->is_keyword_only;
  }

  bool IsHidden(const Slot& slot) const {
    if (slot.name == row_.in_place_flag) return !slot.value.is_node();
    return IsOut(slot) || (slot.parameter == nullptr && slot.is_default);
  }

  // A parameter that this overload lacks does not keep the condition from holding.
  bool Holds(std::string_view condition) const {
    return std::ranges::none_of(SplitList(condition), [&](std::string_view name) {
      const bool only_none_fails = name.ends_with('?');
      const std::optional<size_t> index = binding_.FindArg(name.substr(0, name.find('?')));
      if (!index) return false;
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

  std::span<Role> RolesOf(const Slot& slot) {
    return {binding_.roles.data() + slot.first_operand, slot.value.node_count()};
  }

  // Also where the table does not show the tensor: it is exotic, or a constructor will make it.
  bool HoldsState(const Slot& slot) const {
    const Arg& value = slot.value;
    if (value.is_none()) return binding_.module != nullptr && !binding_.module->is_snapshot();
    return value.has_opaque() || value.kind() == Arg::Kind::kObject || HoldsTensor(value);
  }

  void Write(const Slot& slot) {
    for (Role& role : RolesOf(slot)) role.is_written = true;
    binding_.writes_state |= HoldsState(slot);
    binding_.effects.writes |= binding_.writes_state || slot.value.node_count() > 0;
  }

  void Alias(const Slot& slot) {
    for (Role& role : RolesOf(slot)) role.is_aliased = true;
    binding_.aliases_state |= HoldsState(slot);
  }

  Binding& binding_;
  const Callee& callee_;
  const Row& row_;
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

void Binding::WriteOperands() {
  for (Role& role : roles) role.is_written = true;
  effects.writes = true;
}

void Binding::AliasOperands() {
  for (Role& role : roles) role.is_aliased = true;
}

void Binding::MakeEffectsUnknown() {
  effects = {
      .writes = true, .random = true, .checks = true, .changes_modes = true, .unknown = true};
  std::ranges::fill(roles, Role{.is_written = true, .is_aliased = true});
  result = Structure::kAnything;
  overloading = Overloading::kNone;
  calls_operands = false;
}

Binding Bind(const Callees& callees, const Skeleton& skeleton, const Module* layer) {
  Binding binding;
  binding.module = layer;
  binding.roles.resize(skeleton.num_holes);
  for (const Arg& item : skeleton.items) CollectTensors(item, binding.constants);
  binding.has_state = layer != nullptr || !binding.constants.empty();
  for (const std::shared_ptr<const Callee>& callee : callees) {
    std::optional<FittedCall> match = TryMatch(*callee, skeleton, layer);
    if (!match) continue;
    binding.callee = callee;
    binding.overload = match->overload;
    binding.traits = callee->row->traits | match->overload->traits;
    binding.has_wrong_kind = match->has_wrong_kind;
    binding.args = std::move(match->slots);
    Binder(binding, *match->overload).Run();
    // Memory that hides in an opaque constant cannot be told from any other.
    const bool touches_state = binding.writes_state || binding.aliases_state;
    if (touches_state && !binding.has_state) binding.MakeEffectsUnknown();
    return binding;
  }
  binding.MakeEffectsUnknown();
  return binding;
}

}  // namespace fxir::internal
