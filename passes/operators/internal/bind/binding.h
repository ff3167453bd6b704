// All that the table says of one target called with one skeleton. Many nodes share a binding.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_BIND_BINDING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_BIND_BINDING_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "fxir/passes/operators/call.h"
#include "fxir/passes/operators/internal/bind/overloads.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir::internal {

inline bool IsAnyOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// What a call does with one operand. It reads them all.
struct Role {
  bool is_written : 1 = false;
  bool is_aliased : 1 = false;
  bool is_tensor : 1 = false;  // The call would fail on a container.
};

// Python's operators also work on containers, so what they alias depends on their operands.
enum class Overloading : uint8_t {
  kNone,
  kArithmetic,  // `a - b`
  kJoin,        // `a + b`, `a * n`: of sequences, the result holds their items.
  kItem,        // `a[i]`, `a.name`
  kPart,        // `a[i:j]`
  kPick,        // `min(a, b)`, `tuple(a)`
  kStore,       // `a[i] = b`
};

struct Binding {
  Effects effects;
  Structure result = Structure::kAnything;
  Overloading overloading = Overloading::kNone;
  bool is_in_place = false;
  bool is_out = false;
  bool has_wrong_kind = false;  // As for FittedCall.
  bool has_sequence = false;    // `t + (a, b)`
  bool calls_operands = false;  // Higher-order: the effects are yet to be added.

  // Its state is its layer and the tensors among its constants.
  bool has_state = false;
  bool writes_state = false;
  bool aliases_state = false;

  absl::InlinedVector<Role, 16> roles;  // One for each operand.
  const Module* module = nullptr;
  std::vector<Tensor> constants;

  std::shared_ptr<const Callee> callee;  // Null if the operator is unknown.
  const Overload* overload = nullptr;    // One of the callee's.
  Traits traits;
  std::vector<Slot> args;

  std::string_view name() const { return callee ? std::string_view(callee->name) : ""; }

  bool has(Trait trait) const { return traits[static_cast<size_t>(trait)]; }

  // `input` and `self` find each other.
  std::optional<size_t> FindArg(std::string_view name) const;

  void WriteOperands();
  void AliasOperands();
  void MakeEffectsUnknown();
};

// Whether a constant tensor occurs in `value`, at any depth.
bool HoldsTensor(const Arg& value);

// By the first of `callees` that fits; unknown if none does. What a nested graph or the children
// of a layer do is left to the resolver.
Binding Bind(const Callees& callees, const Skeleton& skeleton, const Module* layer);

// What a row cannot say, before and after the row's effects are applied. In special_cases.cc.
void CompleteLayerArguments(Binding& binding);
void RefineEffects(Binding& binding);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_BIND_BINDING_H_
