// A model repeats its blocks, so most calls can take the outcome of an earlier one with this key.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CALL_KEY_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CALL_KEY_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "fxir/ir/internal/hash.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

// All that a built-in rule can see of a call.
struct CallKey {
  const Binding* binding;
  std::shared_ptr<const Modes> modes;
  absl::InlinedVector<Value, 2> operands;

  friend bool operator==(const CallKey&, const CallKey&) = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CallKey& key) {
    size_t mixed = 0;
    for (const Value& operand : key.operands) mixed = Mix(mixed, operand.Hash());
    return Hash::combine(std::move(hash), key.binding, mixed);
  }
};

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_CALL_KEY_H_
