// The few facts about operators that depend on a call in ways that a row cannot say.

#include <algorithm>
#include <string_view>
#include <utility>

#include "fxir/passes/operators/internal/bind/binding.h"

namespace fxir::internal {
namespace {

Arg ValueOf(const Binding& binding, std::string_view name) {
  const std::optional<size_t> index = binding.FindArg(name);
  return index ? binding.args[*index].value : Arg();
}

void SetValue(Binding& binding, std::string_view name, Arg value) {
  if (const std::optional<size_t> index = binding.FindArg(name))
    binding.args[*index].value = std::move(value);
}

bool HasArgOfKind(const Binding& binding, Arg::Kind kind) {
  return std::ranges::any_of(binding.args,
                             [&](const Slot& slot) { return slot.value.kind() == kind; });
}

void KeepFromWriting(Binding& binding) {
  for (Role& role : binding.roles) role.is_written = false;
  binding.effects.writes = binding.writes_state = false;
}

Overloading OverloadingOfOperator(const Binding& binding) {
  const std::string_view name = binding.name();
  if (!IsAnyOf(name, {"add", "mul", "bitwise_or"}) || HasArgOfKind(binding, Arg::Kind::kFloat)) {
    return Overloading::kArithmetic;
  }
  const bool adds_a_number = name == "add" && binding.roles.size() < 2 && !binding.has_sequence;
  return adds_a_number ? Overloading::kArithmetic : Overloading::kJoin;
}

void RefineAttribute(Binding& binding) {
  const Arg attribute = ValueOf(binding, "name");
  const std::string_view name = attribute.is_string() ? attribute.text() : "";
  if (name.starts_with("is_") || IsAnyOf(name, {"shape", "dtype", "device", "ndim", "layout",
                                                "requires_grad", "itemsize", "nbytes"})) {
    binding.result = Structure::kImmutable;
    binding.traits.set(static_cast<size_t>(Trait::kReadsMetadata));
    for (Role& role : binding.roles) role.is_aliased = false;
  } else {
    binding.traits[static_cast<size_t>(Trait::kView)] = IsAnyOf(name, {"T", "mT", "H", "mH"});
    binding.overloading = Overloading::kItem;
  }
}

void RefinePython(Binding& binding) {
  const std::string_view name = binding.name();
  if (name == "getitem") {
    const Arg index = ValueOf(binding, "index");
    binding.overloading = index.is_int() ? Overloading::kItem : Overloading::kPart;
  } else if (name == "getattr") {
    RefineAttribute(binding);
  } else if (name == "setitem") {
    binding.overloading = Overloading::kStore;
  } else if (IsAnyOf(name, {"is", "is_not", "is_set_to"})) {
    // It sees whether two values are one object, which merging them would change.
    if (binding.roles.size() > 1) binding.MakeEffectsUnknown();
  } else if (name.starts_with("python.") || name == "sym_ite") {
    if (binding.result == Structure::kAnything) binding.overloading = Overloading::kPick;
  } else if (binding.callee->is_python_operator && binding.result != Structure::kImmutable) {
    binding.overloading = OverloadingOfOperator(binding);
  }
}

// A Transformer layer calls whatever function its `activation` is.
bool HasKnownActivation(const Module& layer) {
  const Arg activation = layer.settings().Get("activation");
  if (activation.is_none() || activation.is_string()) return true;
  return activation.kind() == Arg::Kind::kFunction &&
         IsAnyOf(activation.reference().str(),
                 {"torch.nn.functional.relu", "torch.nn.functional.gelu",
                  "torch.nn.functional.silu", "torch._C._nn.gelu", "torch.relu"});
}

}  // namespace

void CompleteLayerArguments(Binding& binding) {
  const bool tracks_statistics = ValueOf(binding, "track_running_stats") != Arg(false);
  if (binding.name() == "batch_norm") {
    // Without running statistics a layer uses the batch's, in either mode.
    const bool has_none = binding.module->is_snapshot() || !tracks_statistics;
    if (has_none && ValueOf(binding, "running_mean").is_none()) SetValue(binding, "training", true);
  } else if (binding.name() == "instance_norm" && !tracks_statistics) {
    SetValue(binding, "use_input_stats", true);
  } else if (const Arg padding = binding.module->settings().Get("padding");
             binding.name() == "pad" && padding.is_int()) {
    const std::string& type = binding.module->type().str();
    const size_t sides = type.ends_with("3d") ? 6 : type.ends_with("2d") ? 4 : 2;
    SetValue(binding, "pad", List(std::vector<Arg>(sides, padding)));
  }
}

void RefineEffects(Binding& binding) {
  const std::string_view name = binding.name();
  const Module* layer = binding.module;
  RefinePython(binding);
  binding.calls_operands = !binding.callee->row->graph_arguments.empty();
  if (binding.FindArg("return_indices")) binding.result = Structure::kTensors;

  if (binding.has(Trait::kDropout) && !binding.effects.random) KeepFromWriting(binding);
  if (layer == nullptr) return;

  if (name == "instance_norm" && ValueOf(binding, "running_mean").is_none() &&
      layer->settings().Get("track_running_stats") != Arg(true)) {
    KeepFromWriting(binding);
  }
  if (name.starts_with("Transformer") && !HasKnownActivation(*layer)) binding.MakeEffectsUnknown();
}

}  // namespace fxir::internal
