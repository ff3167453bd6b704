// All that the table says of one target called with one skeleton. Many nodes share a binding.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_BIND_BINDING_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_BIND_BINDING_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "fxir/passes/operators/call.h"
#include "fxir/passes/operators/internal/bind/overloads.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir::internal {

// What a call does with one operand. It reads them all.
struct OperandUse {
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

  absl::InlinedVector<OperandUse, 16> uses;  // One for each operand.
  const Module* module = nullptr;
  std::vector<Tensor> constants;

  std::shared_ptr<const Callee> callee;  // Null if the operator is unknown.
  std::shared_ptr<const Callee> misfit;  // Then what it would be, if only its arguments fitted.
  const Overload* overload = nullptr;    // One of the callee's.
  Traits traits;
  AutocastPolicy autocast;
  std::vector<Slot> args;
  absl::InlinedVector<uint32_t, 1> out_operands;  // Those that are given as `out=`.

  std::string_view name() const { return callee ? std::string_view(callee->name) : ""; }

  bool has(Trait trait) const { return traits[static_cast<size_t>(trait)]; }

  // `input` and `self` find each other.
  std::optional<size_t> FindArg(std::string_view name) const;

  // An argument as it is written, with holes for its nodes. None if there is no such parameter.
  Arg ValueOf(std::string_view name) const;
  void SetValue(std::string_view name, Arg value);

  void WriteNothing();
  void WriteOperands();
  void AliasOperands();
  void MakeEffectsUnknown();
};

// Whether a constant tensor occurs in `value`, at any depth.
bool HoldsTensor(const Arg& value);

// By the first of `callees` that fits; unknown if none does. What a nested graph or the children
// of a layer do is left to the resolver.
Binding Bind(const Callees& callees, const Skeleton& skeleton, const Module* layer);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_BIND_BINDING_H_
